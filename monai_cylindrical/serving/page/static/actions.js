// The steps of the loop: segment, click, look for doubt, finish a scan and go to the next.

import { get, post } from "./api.js";
import { askForEdit, commit, inTurn, propose } from "./editing.js";
import { ERASED } from "./layers.js";
import { confirmed, refuse, tell } from "./messages.js";
import { ORIENTATIONS } from "./plane.js";
import { openScan, refresh } from "./project.js";
import { writeRuns } from "./runs.js";
import { activeSlice, changed, needOrgan, needScan, servedModel, set, state } from "./state.js";
import { toggleWhole } from "./stroke.js";

/** @import {Orientation} from "./plane.js" */
/** @import {OpenScan} from "./state.js" */
/** @import {Doubt, Voxel} from "./types.js" */

export async function segment() {
  const scan = needScan();
  if (state.project.review) throw new Error("A review keeps the result that is in the folder. Correct it with clicks.");
  if (scan.layers.done)
    throw new Error("This scan is done, so its label stays as it is. Reopen it to segment it again.");
  await inTurn("Segmenting…", async () => {
    await propose(scan, "segment");
    scan.doubt = null;
    await loadDoubt(scan);
  });
  set({ showsLabels: true });
  if (!state.project.classes.some(({ id }) => scan.layers.modelCounts[id])) {
    tell("The model finds nothing in this scan. Outline a few slices of it, and train again.");
  } else if (scan.undo.length === 1) {
    lookAt(scan, state.label);
  }
  await refresh();
}

/** @param {OpenScan} scan @param {Voxel} voxel @param {boolean} adds */
export function clickAt(scan, voxel, adds) {
  return inTurn("Correcting…", async () => {
    const label = adds ? needOrgan().id : 0;
    const { layers } = scan;
    const offset = scan.planes.axial.offsetOf(voxel);
    const own = layers.painted[offset];
    if (own && own !== (label || ERASED))
      throw new Error("Clicks never change what you painted. Use the brush or the eraser.");
    if (adds && voxel.some((index, axis) => layers.isWhole([label, axis, index]))) {
      throw new Error(`You painted all of the ${needOrgan().name} in this slice. Add to it with the brush.`);
    }
    const others = layers.clicks.filter(([, ...place]) => String(place) !== String(voxel));
    await propose(scan, "clicks", { clicks: [...others, [label, ...voxel]] });
    set({ showsLabels: true });
  });
}

export function confirmSlice() {
  const { scan, plane, index } = activeSlice();
  commit(scan, toggleWhole(scan.layers, plane, index, needOrgan().id));
}

/** @param {OpenScan} scan */
async function loadDoubt(scan) {
  if (scan.doubt) return scan.doubt;
  /** @type {Doubt} */
  const doubt = await get("doubt", { scan: scan.id });
  const values = writeRuns(new Uint8Array(doubt.shape[0] * doubt.shape[1] * doubt.shape[2]), doubt.runs);
  scan.doubt = { ...doubt, values, fetched: performance.now() };
  return scan.doubt;
}

/** @type {WeakSet<OpenScan>} */
const prepared = new WeakSet();

/** Clicks and doubt need the server to have segmented the scan, so it is asked to as soon as either is in sight. */
export function prepare() {
  const { scan, tool } = state;
  const wanted = state.showsDoubt || tool === "add" || tool === "remove";
  if (!wanted || !scan?.volume.complete || prepared.has(scan) || !servedModel()) return;
  prepared.add(scan);
  inTurn("Asking the model…", () => loadDoubt(scan)).catch(refuse);
}

export async function toggleDoubt() {
  const scan = needScan();
  if (!state.showsDoubt) await inTurn("Looking for doubt…", () => loadDoubt(scan));
  set({ showsDoubt: !state.showsDoubt });
}

/** Go round the slices from which the model would learn most, leaving out those that are painted. */
export async function nextSlice(fromFirst = false) {
  const scan = needScan();
  const { axis, slices } = await inTurn("Looking for doubt…", () => loadDoubt(scan));
  const left = slices.filter((index) => !scan.layers.isWhole([state.label, axis, index]));
  if (!left.length) {
    tell(slices.length ? "You have painted each slice that the model asks for." : "The model sees no class here.");
    return;
  }
  scan.cursor[axis] = left[fromFirst ? 0 : (left.indexOf(scan.cursor[axis]) + 1) % left.length];
  tell("The model is in doubt here. Correct the slice if need be, and confirm it with A, even if it holds none.");
  const orientations = /** @type {Orientation[]} */ (Object.keys(ORIENTATIONS));
  set({ main: orientations.find((each) => scan.planes[each].axis === axis) });
}

/** @param {1 | -1} way */
export function nextPaintedSlice(way) {
  const { scan, plane, index } = activeSlice();
  const beyond = scan.layers.wholeSlices(needOrgan().id, plane.axis).filter((other) => (other - index) * way > 0);
  scan.cursor[plane.axis] = beyond.at(way > 0 ? 0 : -1) ?? index;
  changed();
}

export async function nextScan() {
  /** @type {{id?: string}} */
  const { id } = await inTurn("Choosing a scan…", () => post("next", { scan: state.chosen }));
  if (id === undefined || id === state.chosen) {
    tell(state.project.review ? "No other flagged result is left." : "No other scan is left to do.");
    return;
  }
  await openScan(id);
  if (state.scan?.id !== id || state.project.review || !servedModel()) return;
  await segment();
  await nextSlice(true);
}

export async function toggleDone() {
  const scan = needScan();
  const { layers } = scan;
  /** @param {number} label */
  const inSlices = (label) => [0, 1, 2].some((axis) => layers.wholeSlices(label, axis).length);
  const unfinished = state.project.classes.filter(
    ({ id }) => !layers.modelCounts[id] && (inSlices(id) || !(state.project.review || layers.painted.includes(id))),
  );
  if (!layers.done && unfinished.length) {
    const question = `The model has found no ${unfinished.map(({ name }) => name).join(" and no ")} here. In a scan that is \
done, all that is not shown counts as background, in every slice. A few painted slices are trained on without this.`;
    if (!(await confirmed(question, "Nothing is missing: mark as done"))) return;
  }
  await inTurn("Saving…", () => askForEdit(scan, "done", { done: !layers.done }));
  await refresh();
}

/** Put the cross in the middle of a class. @param {OpenScan} scan @param {number} label */
export function lookAt(scan, label) {
  const [width, height, depth] = scan.header.shape;
  const inPlane = Math.max(1, Math.round(width / 128));
  /** @type {Voxel[]} */
  const voxels = [];
  for (let k = 0; k < depth; k++) {
    for (let j = 0; j < height; j += inPlane) {
      for (let i = 0; i < width; i += inPlane) {
        if (scan.layers.shownAt(i + width * (j + height * k)) === label) voxels.push([i, j, k]);
      }
    }
  }
  if (!voxels.length) return;
  const mean = [0, 1, 2].map((axis) => voxels.reduce((sum, voxel) => sum + voxel[axis], 0) / voxels.length);
  const away = (/** @type {Voxel} */ [i, j, k]) => Math.hypot(i - mean[0], j - mean[1], k - mean[2]);
  scan.cursor = voxels.reduce((best, voxel) => (away(voxel) < away(best) ? voxel : best));
  changed();
}
