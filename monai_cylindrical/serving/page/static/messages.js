// Telling and asking the person.

import { byId, find, make } from "./dom.js";

const NOTE_MS = 6000;

/** A note that goes away. @param {string} text */
export function tell(text) {
  const note = show(text, "note");
  setTimeout(() => note.remove(), NOTE_MS);
}

/** Why something was not done. It stays until it is closed or replaced. @param {unknown} error */
export function refuse(error) {
  show(error instanceof Error ? error.message : String(error), "refusal");
}

export function clearMessages() {
  byId("messages").replaceChildren();
}

/** @param {string} text @param {string} className */
function show(text, className) {
  const close = make("button", { ariaLabel: "Close", onclick: () => message.remove() }, "×");
  const message = make("div", { className }, make("span", {}, text), close);
  byId("messages").querySelector(`.${className}`)?.remove();
  byId("messages").append(message);
  return message;
}

/** @param {string} question @param {string} yes The button's text. @returns {Promise<boolean>} */
export function confirmed(question, yes) {
  const dialog = find("#question", HTMLDialogElement);
  find("p", HTMLElement, dialog).textContent = question;
  find("[value=yes]", HTMLElement, dialog).textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
