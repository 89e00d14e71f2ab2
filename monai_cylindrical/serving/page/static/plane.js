// How a view's columns and rows lie in the scan. Nothing is resampled: each pixel of a slice is one voxel.

/** @import {Header, Voxel} from "./types.js" */
/** @typedef {{x: number, y: number}} Point */

const [LEFTWARD, BACKWARD, FOOTWARD] = [0, 1, 2];

/** As radiologists look: from the feet, from the front, and from the patient's left. */
export const ORIENTATIONS = {
  axial: { columns: LEFTWARD, rows: BACKWARD, through: FOOTWARD },
  coronal: { columns: LEFTWARD, rows: FOOTWARD, through: BACKWARD },
  sagittal: { columns: BACKWARD, rows: FOOTWARD, through: LEFTWARD },
};

/** @typedef {keyof typeof ORIENTATIONS} Orientation */

/** The letters at the start and at the end of each direction. */
export const SIDES = ["RL", "AP", "SI"];

export class Plane {
  /** @param {Header} header @param {Orientation} orientation */
  constructor({ shape, directions, steps_mm }, orientation) {
    const { columns, rows, through } = ORIENTATIONS[orientation];
    this.columns = directions[columns];
    this.rows = directions[rows];
    this.through = directions[through];
    this.axis = this.through.axis;
    this.width = shape[this.columns.axis];
    this.height = shape[this.rows.axis];
    this.depth = shape[this.axis];
    this.strides = [1, shape[0], shape[0] * shape[1]];
    const signs = [this.columns, this.rows].map(({ reversed }) => (reversed ? -1 : 1));
    this.columnStride = signs[0] * this.strides[this.columns.axis];
    this.rowStride = signs[1] * this.strides[this.rows.axis];

    // A tilted gantry leaves rows and columns at less than a right angle, which the shear restores.
    const [across, down] = [steps_mm[this.columns.axis], steps_mm[this.rows.axis]];
    const columnMm = Math.hypot(...across);
    const shearMm = (signs[0] * signs[1] * across.reduce((sum, mm, n) => sum + mm * down[n], 0)) / columnMm;
    const rowMm = Math.sqrt(Math.hypot(...down) ** 2 - shearMm ** 2);
    this.mmFromPixel = new DOMMatrix([columnMm, 0, shearMm, rowMm, 0, 0]);
  }

  /** The voxel nearest to a point, whose unit is a pixel of the slice. @param {Point} point @param {number} slice */
  voxelAt({ x, y }, slice) {
    /** @type {Voxel} */
    const voxel = [slice, slice, slice];
    const [column, row] = [clamp(Math.floor(x), 0, this.width - 1), clamp(Math.floor(y), 0, this.height - 1)];
    voxel[this.columns.axis] = this.columns.reversed ? this.width - 1 - column : column;
    voxel[this.rows.axis] = this.rows.reversed ? this.height - 1 - row : row;
    return voxel;
  }

  /** The middle of a voxel's pixel. @param {number[]} voxel @returns {Point} */
  pointOf(voxel) {
    const [x, y] = [voxel[this.columns.axis] + 0.5, voxel[this.rows.axis] + 0.5];
    return { x: this.columns.reversed ? this.width - x : x, y: this.rows.reversed ? this.height - y : y };
  }

  /** @param {Point} point */
  holds({ x, y }) {
    return x >= 0 && y >= 0 && x < this.width && y < this.height;
  }

  /** Where a voxel is in a volume's array. @param {Voxel} voxel */
  offsetOf([i, j, k]) {
    return i + j * this.strides[1] + k * this.strides[2];
  }

  /** Where a slice's top left pixel is in a volume's array. @param {number} slice */
  corner(slice) {
    return this.offsetOf(this.voxelAt({ x: 0, y: 0 }, slice));
  }

  /** The same for all of its pixels. @param {number} slice */
  *offsets(slice) {
    const corner = this.corner(slice);
    for (let row = 0; row < this.height; row++) {
      for (let column = 0; column < this.width; column++) {
        yield corner + row * this.rowStride + column * this.columnStride;
      }
    }
  }
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}
