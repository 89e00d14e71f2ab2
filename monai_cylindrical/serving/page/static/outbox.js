// Edits on their way to the server. Each stays in the browser's storage until the server has it on disk.

import { Gone, post, Refusal } from "./api.js";
import { refuse } from "./messages.js";

/** @import {Edit, Saved} from "./types.js" */
/** @typedef {{token: string, scan: string, fingerprint: string, edit: Edit}} Letter The token gives a repeat away. */

const RETRY_MS = 1000;

export class Outbox {
  /** @type {Letter[]} */
  waiting = [];
  /** Why the first of them has not been saved. */
  trouble = "";
  prefix = "";
  sent = 0;
  sending = Promise.resolve();

  /** @param {() => void} onChange @param {(scan: string, saved: Saved | null) => void} onAnswer null for a refusal. */
  constructor(onChange, onAnswer) {
    this.onChange = onChange;
    this.onAnswer = onAnswer;
    addEventListener("beforeunload", (event) => {
      if (this.waiting.some(({ token }) => !localStorage.getItem(this.prefix + token))) event.preventDefault();
    });
  }

  /** Send what an earlier visit to this project left unsent. @param {string} project */
  resume(project) {
    this.prefix = `unsent/${project}/`;
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    for (const key of keys.sort()) this.queue(JSON.parse(localStorage[key]));
  }

  /** @param {string} scan @param {string} fingerprint @param {Edit} edit */
  send(scan, fingerprint, edit) {
    const token = `${Date.now()}-${String(this.sent++).padStart(8, "0")}-${Math.random().toString(36).slice(2)}`;
    try {
      localStorage.setItem(this.prefix + token, JSON.stringify({ token, scan, fingerprint, edit }));
    } catch {
      // The storage is full. The edit is still sent, and the browser asks before the page is left without it.
    }
    this.queue({ token, scan, fingerprint, edit });
  }

  /** Wait until the server has every edit. Whatever reads the labels there must do so first. */
  async flushed() {
    if (this.trouble) throw new Error(`Your last changes are not saved yet. ${this.trouble}`);
    await this.sending;
  }

  /** @param {Letter} letter */
  queue(letter) {
    this.waiting.push(letter);
    this.sending = this.sending.then(() => this.deliver(letter));
    this.onChange();
  }

  /** @param {Letter} letter */
  async deliver({ token, scan, fingerprint, edit }) {
    /** @type {Saved | null} */
    let saved = null;
    let keep = false;
    while (!saved) {
      try {
        saved = await post("edit", { scan, fingerprint, token }, edit);
      } catch (error) {
        if (error instanceof Refusal) {
          keep = error instanceof Gone;
          refuse(`A change ${keep ? "waits in this browser" : "was not saved"}: ${error.message}`);
          break;
        }
        this.trouble = /** @type {Error} */ (error).message;
        this.onChange();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    if (!keep) localStorage.removeItem(this.prefix + token);
    this.waiting.shift();
    this.trouble = "";
    this.onAnswer(scan, saved);
    this.onChange();
  }
}
