// What one drag of a tool does to the person's layer, and whether it makes its slice a whole one.

import { ERASED } from "./layers.js";
import { toRuns } from "./runs.js";

/** @import {Layers} from "./layers.js" */
/** @import {Plane} from "./plane.js" */
/** @import {Edit, WholeSlice} from "./types.js" */

/** An outline around this share of what a slice shows of a class is meant to replace it. */
const REDRAWN = 0.8;

export class Stroke {
  /** @param {Layers} layers @param {Plane} plane @param {number} slice @param {number} label @param {boolean} erases */
  constructor(layers, plane, slice, label, erases) {
    this.layers = layers;
    this.plane = plane;
    this.slice = slice;
    this.label = label;
    this.erases = erases;
    this.corner = plane.corner(slice);
    /** What each voxel that it changed held before. @type {Map<number, number>} */
    this.before = new Map();
    /** Another class that the eraser passed over and left alone. */
    this.passedOver = 0;
    /** How many voxels that showed the class already it has covered. An outline covers each once. */
    this.redrawn = 0;
  }

  /** It shows at once, and becomes an edit in `finish`. @type {import("./shapes.js").Visit} */
  cover = (column, row) => {
    const { layers, label } = this;
    const offset = this.corner + row * this.plane.rowStride + column * this.plane.columnStride;
    const shown = layers.shownAt(offset);
    if (this.erases && shown !== label) {
      this.passedOver ||= this.before.has(offset) ? 0 : shown;
      return;
    }
    this.redrawn += Number(shown === label);
    const value = !this.erases ? label : layers.modelAt(offset) === label ? ERASED : 0;
    if (layers.painted[offset] === value) return;
    this.before.set(offset, layers.painted[offset]);
    layers.painted[offset] = value;
    layers.version++;
  };

  /** Put the layer back as it was. */
  cancel() {
    for (const [offset, value] of this.before) this.layers.painted[offset] = value;
    this.layers.version++;
  }

  /** The edit that it amounts to, not yet applied. @param {boolean} outlined @returns {Edit | null} */
  finish(outlined) {
    const { layers, label } = this;
    if (!this.before.size) return null;
    /** @type {WholeSlice} */
    const slice = [label, this.plane.axis, this.slice];
    const painted = toRuns(this.before.keys(), (offset) => layers.painted[offset]);
    const emptied = this.erases && !this.count((offset) => layers.painted[offset] === label);
    this.cancel();
    if (this.erases) return { painted, not_whole: emptied ? [slice] : [] };
    return { painted, whole: this.paintsAll(outlined) ? [slice] : [] };
  }

  /**
   * A whole slice teaches that its unpainted rest is background, so a stroke that may be a touch-up never makes one.
   * @param {boolean} outlined
   */
  paintsAll(outlined) {
    const { layers, label } = this;
    if (layers.done) return false;
    const shown = this.count((offset) => layers.shownAt(offset) === label);
    return shown ? outlined && this.redrawn >= REDRAWN * shown : !layers.modelCounts[label];
  }

  /** @param {(offset: number) => boolean} test */
  count(test) {
    let count = 0;
    for (const offset of this.plane.offsets(this.slice)) count += Number(test(offset));
    return count;
  }
}

/**
 * Take a class as a slice shows it for the person's own, and the slice as whole. If it is whole, take that back.
 * @param {Layers} layers @param {Plane} plane @param {number} index @param {number} label @returns {Edit}
 */
export function toggleWhole(layers, plane, index, label) {
  /** @type {WholeSlice} */
  const slice = [label, plane.axis, index];
  if (layers.isWhole(slice)) return { not_whole: [slice] };
  const shown = [...plane.offsets(index)].filter((offset) => layers.shownAt(offset) === label);
  return { painted: toRuns(shown, () => label), whole: [slice] };
}
