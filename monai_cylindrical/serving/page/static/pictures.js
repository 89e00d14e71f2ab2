// One slice as pictures with a pixel for each voxel: its greys, and its labels.

import { make, pen } from "./dom.js";
import { ERASED } from "./layers.js";
import { state } from "./state.js";

/** @import {Plane} from "./plane.js" */
/** @import {OpenScan} from "./state.js" */

const OPAQUE = 0xff000000;
const [PAINTED_ALPHA, MODEL_ALPHA, ERASED_ALPHA] = [120, 30, 130];
const DOUBT_COLOUR = [255, 225, 0];

/** A pixel as `ImageData` stores it. @param {number[]} colour @param {number} alpha */
const packed = ([red, green, blue], alpha) => (red | (green << 8) | (blue << 16) | (alpha << 24)) >>> 0;

class Picture {
  /** @param {number} width @param {number} height */
  constructor(width, height) {
    this.canvas = make("canvas", { width, height });
    this.image = new ImageData(width, height);
    this.pixels = new Uint32Array(this.image.data.buffer);
    this.key = "";
  }

  /** Make it anew if what it depends on has changed. @param {unknown[]} inputs @param {() => void} paint */
  update(inputs, paint) {
    const key = inputs.join();
    if (key === this.key) return false;
    this.key = key;
    paint();
    pen(this.canvas).putImageData(this.image, 0, 0);
    return true;
  }
}

export class SlicePictures {
  /** @param {OpenScan} scan @param {Plane} plane */
  constructor(scan, plane) {
    this.scan = scan;
    this.plane = plane;
    this.greys = new Picture(plane.width, plane.height);
    this.labels = new Picture(plane.width, plane.height);
    this.doubt = new Picture(plane.width, plane.height);
    /** The class at each pixel, with a rim of background below and to the right. */
    this.shown = new Uint8Array((plane.width + 1) * (plane.height + 1));
    /** Around each class. @type {Map<number, Path2D>} */
    this.borders = new Map();
  }

  /** Whether any of them has changed. */
  update() {
    const { cursor, volume, window, layers, doubt } = this.scan;
    const slice = cursor[this.plane.axis];
    const arrived = this.plane.axis === 2 ? volume.arrived[slice] : volume.version;
    return [
      this.greys.update([slice, arrived, window.level, window.width], () => this.paintGreys(slice)),
      this.labels.update([slice, layers.version, ...state.project.classes.map(({ id }) => id)], () =>
        this.paintLabels(slice),
      ),
      state.showsDoubt && this.doubt.update([slice, doubt?.fetched], () => this.paintDoubt(slice)),
    ].includes(true);
  }

  /** @param {number} slice */
  paintGreys(slice) {
    const { width, height, columnStride, rowStride, strides } = this.plane;
    const { header, window, volume } = this.scan;
    const { values, arrived, complete } = volume;
    const { pixels } = this.greys;
    const gain = (255 * header.slope) / window.width;
    const bias = 255 * ((header.intercept - window.level) / window.width + 0.5) + 0.5;
    const corner = this.plane.corner(slice);
    for (let row = 0, pixel = 0; row < height; row++) {
      for (let column = 0, offset = corner + row * rowStride; column < width; column++, offset += columnStride) {
        const grey = complete || arrived[Math.floor(offset / strides[2])] ? values[offset] * gain + bias : 0;
        pixels[pixel++] = OPAQUE | ((grey < 0 ? 0 : grey > 255 ? 255 : grey | 0) * 0x010101);
      }
    }
  }

  /** The person's voxels are filled, and the model's only tinted. What was erased from the model's is hatched. */
  paintLabels(/** @type {number} */ slice) {
    const { width, height, columnStride, rowStride } = this.plane;
    const { layers } = this.scan;
    const { painted, model } = layers;
    const { shown } = this;
    const pixels = this.labels.pixels.fill(0);
    const [filled, tinted, hatched] = [PAINTED_ALPHA, MODEL_ALPHA, ERASED_ALPHA].map(palette);
    const corner = this.plane.corner(slice);
    shown.fill(0);
    for (let row = 0; row < height; row++) {
      for (let column = 0, offset = corner + row * rowStride; column < width; column++, offset += columnStride) {
        const own = painted[offset];
        if (!own && !model[offset]) continue;
        const label = layers.shownAt(offset);
        shown[row * (width + 1) + column] = label;
        if (own !== ERASED) pixels[row * width + column] = (own ? filled : tinted)[label];
        else if ((row + column) % 4 === 0) pixels[row * width + column] = hatched[layers.modelAt(offset)];
      }
    }
    this.borders = bordersOf(shown, width + 1, height + 1);
  }

  /** @param {number} slice */
  paintDoubt(slice) {
    const { plane } = this;
    const { doubt } = this.scan;
    const pixels = this.doubt.pixels.fill(0);
    if (!doubt) return;
    const strides = [1, doubt.shape[0], doubt.shape[0] * doubt.shape[1]];
    /** @param {number} axis @param {number} x @param {number} y */
    const part = (axis, x, y) => Math.floor(plane.voxelAt({ x, y }, slice)[axis] / doubt.step[axis]) * strides[axis];
    const columns = Array.from({ length: plane.width }, (_, x) => part(plane.columns.axis, x, 0));
    const clear = packed(DOUBT_COLOUR, 0);
    for (let row = 0, pixel = 0; row < plane.height; row++) {
      const line = part(plane.axis, 0, 0) + part(plane.rows.axis, 0, row);
      for (const column of columns) pixels[pixel++] = clear | ((doubt.values[line + column] * 0.7) << 24);
    }
  }
}

/** @param {number} alpha */
function palette(alpha) {
  const colours = new Uint32Array(256);
  for (const { id, colour } of state.project.classes) colours[id] = packed(colour, alpha);
  return colours;
}

/** The edges between pixels that differ. @param {Uint8Array} shown @param {number} width @param {number} height */
function bordersOf(shown, width, height) {
  /** @type {Map<number, Path2D>} */
  const borders = new Map();
  /** @param {number} label @param {number} x @param {number} y @param {number} toX @param {number} toY */
  const edge = (label, x, y, toX, toY) => {
    if (!label) return;
    const path = borders.get(label) ?? new Path2D();
    borders.set(label, path);
    path.moveTo(x, y);
    path.lineTo(toX, toY);
  };
  for (let y = 0, pixel = 0; y < height; y++) {
    for (let x = 0; x < width; x++, pixel++) {
      const here = shown[pixel];
      const left = x ? shown[pixel - 1] : 0;
      const above = y ? shown[pixel - width] : 0;
      if (here !== left) for (const label of [here, left]) edge(label, x, y, x, y + 1);
      if (here !== above) for (const label of [here, above]) edge(label, x, y, x + 1, y);
    }
  }
  return borders;
}
