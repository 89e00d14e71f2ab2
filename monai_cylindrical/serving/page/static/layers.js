// One scan's labels: the person's layer over the model's. `Label.shown` is the same rule on the server.

import { readRuns, writeRuns } from "./runs.js";

/** @import {Click, Edit, Voxel, WholeSlice} from "./types.js" */

/** In the person's layer: no class is here, whatever the model says. */
export const ERASED = 255;

const LABELS = 256;

export class Layers {
  /** @param {Voxel} shape */
  constructor(shape) {
    this.shape = shape;
    this.painted = new Uint8Array(shape[0] * shape[1] * shape[2]);
    this.model = new Uint8Array(this.painted.length);
    /** For each axis, a flag for each slice and class. */
    this.wholeFlags = shape.map((slices) => new Uint8Array(slices * LABELS));
    /** How many voxels of each class the model's layer has. */
    this.modelCounts = new Float64Array(LABELS);
    /** @type {Click[]} */
    this.clicks = [];
    this.done = false;
    /** Rises with each change, so that pictures know when they are out of date. */
    this.version = 0;
  }

  /** @param {WholeSlice} slice */
  isWhole([label, axis, index]) {
    return this.wholeFlags[axis][index * LABELS + label] === 1;
  }

  /** @param {number} label @param {number} axis */
  wholeSlices(label, axis) {
    return [...Array(this.shape[axis]).keys()].filter((index) => this.isWhole([label, axis, index]));
  }

  /** The model's class at a voxel, unless the person has painted all of that class in a slice through it. */
  modelAt(/** @type {number} */ offset) {
    const label = this.model[offset];
    if (!label) return 0;
    const line = Math.floor(offset / this.shape[0]);
    const k = Math.floor(line / this.shape[1]);
    const flags = this.wholeFlags;
    const overruled =
      flags[0][(offset - line * this.shape[0]) * LABELS + label] ||
      flags[1][(line - k * this.shape[1]) * LABELS + label] ||
      flags[2][k * LABELS + label];
    return overruled ? 0 : label;
  }

  /** The class that is shown and exported. @param {number} offset */
  shownAt(offset) {
    const own = this.painted[offset];
    return own === ERASED ? 0 : own || this.modelAt(offset);
  }

  /** The edit that would take this one back, if it were applied now. @param {Edit} edit @returns {Edit} */
  inverse(edit) {
    return {
      painted: edit.painted && readRuns(this.painted, edit.painted),
      whole: edit.not_whole?.filter((slice) => this.isWhole(slice)),
      not_whole: edit.whole?.filter((slice) => !this.isWhole(slice)),
    };
  }

  /** Any change reopens a scan that was done, as on the server. @param {Edit} edit */
  apply({ painted = [], model = [], whole = [], not_whole = [], clicks = this.clicks, done = false }) {
    for (let n = 0; n < model.length; n += 3) {
      for (let offset = model[n]; offset < model[n] + model[n + 1]; offset++) this.modelCounts[this.model[offset]]--;
      this.modelCounts[model[n + 2]] += model[n + 1];
    }
    writeRuns(this.painted, painted);
    writeRuns(this.model, model);
    for (const [label, axis, index] of whole) this.wholeFlags[axis][index * LABELS + label] = 1;
    for (const [label, axis, index] of not_whole) this.wholeFlags[axis][index * LABELS + label] = 0;
    this.clicks = clicks;
    this.done = done;
    this.version++;
  }
}
