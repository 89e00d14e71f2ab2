// A scan's values. They arrive in slabs, those nearest to the cursor first, so that a slow line shows a slice early.

import { request } from "./api.js";

/** @import {Header} from "./types.js" */

const SLAB_VOXELS = 2 ** 22;
const AT_ONCE = 3;

export class Volume {
  /** @param {string} scan @param {Header} header */
  constructor(scan, header) {
    const [width, height, depth] = header.shape;
    this.scan = scan;
    this.header = header;
    this.values = new Int16Array(width * height * depth);
    this.slabSlices = Math.ceil(SLAB_VOXELS / (width * height));
    /** Which slices along the last axis have come. */
    this.arrived = new Uint8Array(depth);
    this.version = 0;
  }

  get complete() {
    return !this.arrived.includes(0);
  }

  /** @param {() => number} wanted The slice that is looked at. @param {() => void} onSlab @param {AbortSignal} signal */
  async download(wanted, onSlab, signal) {
    const [width, height] = this.header.shape;
    const count = this.slabSlices;
    const firsts = [...this.arrived.keys()].filter((slice) => slice % count === 0);
    const distance = (/** @type {number} */ first) => Math.abs(first + (count - 1) / 2 - wanted());
    const work = async () => {
      while (firsts.length) {
        const [first] = firsts.sort((one, other) => distance(one) - distance(other)).splice(0, 1);
        const response = await request("voxels", { scan: this.scan, first, count }, { signal });
        this.values.set(new Int16Array(await response.arrayBuffer()), first * width * height);
        this.arrived.fill(1, first, first + count);
        this.version++;
        onSlab();
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
  }

  /** In Hounsfield units, or in MR's own. @param {number} offset */
  valueAt(offset) {
    return this.values[offset] * this.header.slope + this.header.intercept;
  }
}
