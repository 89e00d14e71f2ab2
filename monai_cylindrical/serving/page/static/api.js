// Requests to the server. Addresses are relative, because the page lives under a secret.

/** The server's own words on why it will not do something. Asking again will not help. */
export class Refusal extends Error {}

/** The scan that a request was about is not the one that has its name now. */
export class Gone extends Refusal {}

/** The server is not there, or has failed. Asking again may help. */
export class Unreachable extends Error {}

/** @typedef {Record<string, string | number>} Query */

/** @param {string} path @param {Query} query @param {RequestInit} [options] */
export async function request(path, query, options) {
  const fields = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]));
  const response = await fetch(`page/${path}?${fields}`, { cache: "no-store", ...options }).catch((error) => {
    throw options?.signal?.aborted ? error : new Unreachable("The server does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 403) throw new Unreachable("The server was restarted: open the address that it printed.");
  const { detail } = await response.json().catch(() => ({}));
  const words = typeof detail === "string" ? detail : `The server failed (${response.status}): see its terminal.`;
  if (response.status === 410) throw new Gone(words);
  throw response.status < 500 ? new Refusal(words) : new Unreachable(words);
}

/** @param {string} path @param {Query} [query] */
export async function get(path, query = {}) {
  return (await request(path, query)).json();
}

/** @param {string} path @param {Query} [query] @param {object} [body] */
export async function post(path, query = {}, body = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await request(path, query, options)).json();
}
