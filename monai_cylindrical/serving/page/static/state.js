// All that the page shows. Change it, and then call `changed`.

/** @import {Layers} from "./layers.js" */
/** @import {Orientation, Plane} from "./plane.js" */
/** @import {Doubt, Edit, GreyWindow, Header, Project, Voxel} from "./types.js" */
/** @import {Volume} from "./volume.js" */

/**
 * @typedef {object} OpenScan
 * @property {string} id
 * @property {Header} header
 * @property {Record<Orientation, Plane>} planes
 * @property {Volume} volume
 * @property {Layers} layers
 * @property {number} revision The server's, as far as the layers have followed it.
 * @property {Voxel} cursor Where the three views cross.
 * @property {GreyWindow} window
 * @property {(Doubt & {values: Uint8Array, fetched: number}) | null} doubt
 * @property {Edit[]} undo
 * @property {Edit[]} redo
 */

/** @typedef {"move" | "brush" | "outline" | "eraser" | "add" | "remove"} Tool */

export const state = {
  /** @type {Project} */
  project: {
    key: "",
    title: "",
    review: false,
    classes: [],
    scans: [],
    modality: "CT",
    fresh: false,
    trained: false,
    loss: "",
    models: [],
    training: { state: "idle", percent: 0, served: false, summary: "" },
  },
  /** The id of the scan that is open, or is being opened. */
  chosen: "",
  /** @type {OpenScan | null} */
  scan: null,
  /** Shown in place of a scan. */
  placeholder: "",
  /** @type {Tool} */
  tool: "outline",
  label: 0,
  brushMm: 10,
  /** The large view. @type {Orientation} */
  main: "axial",
  /** The view that keys act on: the one under the mouse, or else the large one. @type {Orientation | null} */
  hovered: null,
  showsLabels: true,
  showsDoubt: false,
  /** Whether a stroke is under way. */
  drawing: false,
  /** What the server is doing for us. */
  busy: "",
  /** Why the server cannot be asked. */
  offline: "",
};

/** @type {(() => void)[]} */
const listeners = [];
let scheduled = false;

/** @param {() => void} listener Called once in each frame in which something has changed. */
export function onChange(listener) {
  listeners.push(listener);
}

export function changed() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    for (const listener of listeners) listener();
  });
}

/** @param {Partial<typeof state>} changes */
export function set(changes) {
  Object.assign(state, changes);
  changed();
}

export function organOf(label = state.label) {
  return state.project.classes.find(({ id }) => id === label);
}

export function servedModel() {
  return state.project.models.find(({ served }) => served);
}

export function needOrgan() {
  const organ = organOf();
  if (organ) return organ;
  document.getElementById("new-class")?.focus();
  throw new Error("Name a class first, such as “spleen”.");
}

export function needScan() {
  if (!state.scan) throw new Error("Open a scan first.");
  return state.scan;
}

/** The slice that keys act on. */
export function activeSlice() {
  const scan = needScan();
  const plane = scan.planes[state.hovered ?? state.main];
  return { scan, plane, index: scan.cursor[plane.axis] };
}
