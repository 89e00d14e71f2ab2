// Changing the open scan's labels, with undo, and keeping them in step with the server and with other tabs.

import { get, post } from "./api.js";
import { Layers } from "./layers.js";
import { tell } from "./messages.js";
import { Outbox } from "./outbox.js";
import { changed, needScan, set, state } from "./state.js";

/** @import {OpenScan} from "./state.js" */
/** @import {Answer, Click, Edit, Saved, Voxel} from "./types.js" */

const UNDO_STEPS = 200;
const REOPENED = "The scan has changed, so it is no longer marked as done.";
const OUT_OF_STEP = -1;

export const outbox = new Outbox(changed, (id, saved) => {
  if (state.scan?.id === id) follow(state.scan, saved);
});

/** @param {OpenScan} scan @param {Saved | null} saved */
function follow(scan, saved) {
  scan.revision = saved?.before === scan.revision ? saved.revision : OUT_OF_STEP;
}

/** Apply and save a change to the person's layer. @param {OpenScan} scan @param {Edit} edit */
export function commit(scan, edit) {
  if (scan.layers.done) tell(REOPENED);
  remember(scan, paint(scan, edit));
}

/**
 * Let the server change the model's layer.
 * @param {OpenScan} scan @param {"segment" | "clicks"} path @param {{clicks: Click[]}} [body]
 */
export async function propose(scan, path, body) {
  const { done } = scan.layers;
  remember(scan, await askForEdit(scan, path, body));
  if (done) tell(REOPENED);
}

/** @param {"undo" | "redo"} way */
export async function travel(way) {
  const scan = needScan();
  await asking;
  const edit = scan[way].at(-1);
  if (!edit) return;
  const { proposal } = edit;
  const inverse = proposal
    ? await inTurn("Correcting…", () => askForEdit(scan, "proposal", proposal))
    : paint(scan, edit);
  scan[way] = scan[way].filter((other) => other !== edit);
  scan[way === "undo" ? "redo" : "undo"].push(inverse);
}

/** @param {OpenScan} scan @param {Edit} edit @returns {Edit} The edit that takes it back. */
function paint(scan, edit) {
  const inverse = scan.layers.inverse(edit);
  scan.layers.apply(edit);
  outbox.send(scan.id, scan.header.fingerprint, edit);
  return inverse;
}

/** @param {OpenScan} scan @param {Edit} inverse */
function remember(scan, inverse) {
  scan.undo = [...scan.undo, inverse].slice(-UNDO_STEPS);
  scan.redo = [];
}

/** @type {Promise<unknown>} */
let asking = Promise.resolve();

/**
 * Run a task that needs the server to have all edits, after any such task before it.
 * @template Result
 * @param {string} busy What to show meanwhile. @param {() => Promise<Result>} task
 */
export function inTurn(busy, task) {
  const result = asking.then(async () => {
    set({ busy });
    try {
      await outbox.flushed();
      return await task();
    } finally {
      set({ busy: "" });
    }
  });
  asking = result.catch(() => {});
  return result;
}

/**
 * Let the server make an edit. It gives the one that takes it back.
 * @param {OpenScan} scan @param {string} path @param {object} [body]
 */
export async function askForEdit(scan, path, body) {
  /** @type {Answer} */
  const answer = await post(path, { scan: scan.id }, body);
  scan.layers.apply(answer.edit);
  follow(scan, answer);
  return answer.undo;
}

/** @param {string} id @param {Voxel} shape */
export async function fetchLayers(id, shape) {
  /** @type {Answer} */
  const { edit, revision } = await get("layers", { scan: id });
  const layers = new Layers(shape);
  layers.apply(edit);
  return { layers, revision };
}

/** Take up what another tab or viewer has saved, at a moment when none of our own work is under way. */
export async function catchUp() {
  const { scan, project } = state;
  const idle = () => !outbox.waiting.length && !state.drawing && !state.busy;
  if (!scan || !idle() || project.scans.find(({ id }) => id === scan.id)?.revision === scan.revision) return;
  const { version } = scan.layers;
  const fresh = await fetchLayers(scan.id, scan.header.shape);
  if (!idle() || scan.layers.version !== version || fresh.revision === scan.revision) return;
  fresh.layers.version = version + 1;
  // What the model's layer once held no longer fits around what it holds now.
  const [undo, redo] = [scan.undo, scan.redo].map((edits) => edits.filter(({ proposal }) => !proposal));
  Object.assign(scan, fresh, { undo, redo });
  changed();
}
