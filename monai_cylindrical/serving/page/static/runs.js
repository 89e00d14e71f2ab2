// Voxels travel, and are undone, as runs of one value.

/** @import {Runs} from "./types.js" */

/** @param {Iterable<number>} offsets In any order. @param {(offset: number) => number} valueAt @returns {Runs} */
export function toRuns(offsets, valueAt) {
  /** @type {Runs} */
  const runs = [];
  for (const offset of Uint32Array.from(offsets).sort()) extend(runs, offset, valueAt(offset));
  return runs;
}

/** What a volume holds now in the places of some runs. @param {Uint8Array} volume @param {Runs} places */
export function readRuns(volume, places) {
  /** @type {Runs} */
  const runs = [];
  for (let n = 0; n < places.length; n += 3) {
    for (let offset = places[n]; offset < places[n] + places[n + 1]; offset++) extend(runs, offset, volume[offset]);
  }
  return runs;
}

/** @param {Uint8Array} volume @param {Runs} runs */
export function writeRuns(volume, runs) {
  for (let n = 0; n < runs.length; n += 3) volume.fill(runs[n + 2], runs[n], runs[n] + runs[n + 1]);
  return volume;
}

/** @param {Runs} runs @param {number} offset @param {number} value */
function extend(runs, offset, value) {
  const last = runs.length - 3;
  if (last >= 0 && runs[last] + runs[last + 1] === offset && runs[last + 2] === value) runs[last + 1]++;
  else runs.push(offset, 1, value);
}
