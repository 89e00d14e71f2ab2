// What the page and the server say to each other. `../routes.py` is the other side.

/**
 * @typedef {[number, number, number]} Voxel Indices in the scan's own order.
 * @typedef {number[]} Runs Triples of start, length and value, in a volume whose first index changes fastest.
 * @typedef {[label: number, axis: number, index: number]} WholeSlice A slice in which all of a class is painted.
 * @typedef {[label: number, i: number, j: number, k: number]} Click The label is 0 for a click that removes.
 */

/**
 * A change to one scan's layers. What it leaves out stays as it is.
 * @typedef {object} Edit
 * @property {Runs} [painted]
 * @property {Runs} [model]
 * @property {WholeSlice[]} [whole]
 * @property {WholeSlice[]} [not_whole]
 * @property {Click[]} [clicks]
 * @property {boolean} [done]
 * @property {object} [proposal] In place of all that: what only the server can put back.
 */

/**
 * @typedef {{before: number, revision: number}} Saved The revisions on either side of an edit.
 * @typedef {Saved & {edit: Edit, undo: Edit}} Answer An edit that the server has worked out and saved.
 * @typedef {{axis: number, reversed: boolean}} Direction
 * @typedef {{name: string, level: number, width: number}} GreyWindow
 */

/**
 * @typedef {object} Header
 * @property {Voxel} shape
 * @property {Direction[]} directions The scan's axes that run to the patient's left, back and feet.
 * @property {number[][]} steps_mm For each of the scan's axes, the way from one voxel to the next.
 * @property {number} tilt_degrees How far its axes are from the patient's.
 * @property {number} slope
 * @property {number} intercept
 * @property {string} unit
 * @property {GreyWindow[]} windows
 * @property {string[]} notes
 * @property {string} fingerprint Of its content and axis order.
 * @property {Voxel} start Where to look first.
 * @property {import("./plane.js").Orientation} main The direction of its own slices.
 */

/**
 * @typedef {object} Doubt
 * @property {Voxel} step The edges of a block, in voxels.
 * @property {Voxel} shape In blocks.
 * @property {Runs} runs From 0 to 255.
 * @property {number} axis
 * @property {number[]} slices Along that axis, the most useful first.
 */

/**
 * @typedef {{id: number, name: string, colour: [number, number, number]}} Organ
 *
 * @typedef {object} Row
 * @property {string} id
 * @property {"new" | "started" | "done" | "refused"} state
 * @property {number} painted_slices
 * @property {string | null} problem
 * @property {number} revision
 * @property {Record<string, number>} volumes_ml By class id.
 * @property {string[]} flags
 *
 * @typedef {object} Training
 * @property {"idle" | "running" | "done" | "stopped" | "failed"} state
 * @property {number} percent
 * @property {boolean} served Whether its model was the better one, and is now in use.
 * @property {string} summary
 *
 * @typedef {object} Model
 * @property {string} id
 * @property {boolean} served
 * @property {string} saved
 * @property {string[]} classes
 * @property {Record<string, number>} dice By class name.
 * @property {string} scored_on
 *
 * @typedef {object} Project
 * @property {string} key
 * @property {string} title
 * @property {boolean} review Whether it is a folder of results.
 * @property {Organ[]} classes
 * @property {Row[]} scans
 * @property {"CT" | "MR"} modality
 * @property {boolean} fresh Whether nothing has been labelled or trained yet.
 * @property {boolean} trained Whether it has a model of its own.
 * @property {string} loss Words for what a training would lose, or none.
 * @property {Model[]} models The newest first.
 * @property {Training} training
 */

export {};
