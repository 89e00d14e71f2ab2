// The words around the views: what is open, what this slice teaches, and whether all is saved.

import { byId, counted, fill, find, make } from "./dom.js";
import { outbox } from "./editing.js";
import { activeSlice, organOf, state } from "./state.js";

/** @import {View} from "./view.js" */

const TILT_WORTH_TELLING = 1; // degrees

/** @param {string} id @param {string} text */
function say(id, text) {
  fill(byId(id), text, () => [new Text(text)]);
}

/** @param {View[]} views */
export function drawStatus(views) {
  const { scan, project } = state;
  say("project", project.title);
  say("scan-name", state.chosen);
  say("placeholder", state.placeholder);
  say("busy", state.busy || (scan && !scan.volume.complete ? "Loading the other slices…" : ""));
  say("done-text", scan?.layers.done ? "Reopen" : project.review ? "Accept" : "Mark as done");
  say("next-text", project.review ? "Next flagged" : "Next scan");
  say("brush-text", `${state.brushMm} mm`);
  find("#brush", HTMLInputElement).value = String(state.brushMm);
  document.body.classList.toggle("review", project.review);
  byId("views").dataset.tool = state.tool;
  byId("views").classList.toggle("empty", !scan);
  drawSaving();
  drawNotes();
  drawMeaning();
  drawWindows();
  const pointer = views.find(({ orientation }) => orientation === state.hovered)?.pointer;
  say("probe", scan && pointer ? probe(pointer) : "");
}

function drawSaving() {
  const unsent = outbox.waiting.length;
  const trouble = outbox.trouble || state.offline;
  say("saving", trouble ? (unsent ? "Not saved" : "No server") : unsent ? "Saving…" : "Saved");
  byId("saving").className = trouble ? "bad" : unsent ? "" : "good";
  const kept = unsent ? ` This browser keeps ${counted(unsent, "change")}, to save when the server is back.` : "";
  say("trouble", trouble && trouble + kept);
}

function drawNotes() {
  const { scan, project } = state;
  const flags = project.scans.find(({ id }) => id === state.chosen)?.flags ?? [];
  const tilt = Math.round(scan?.header.tilt_degrees ?? 0);
  const notes = [...(scan?.header.notes ?? [])];
  if (tilt >= TILT_WORTH_TELLING) notes.push(`The views follow the scan's own slices, which are tilted by ${tilt}°.`);
  fill(byId("notes"), [flags, notes], () => [
    ...flags.map((flag) => make("p", { className: "flagged" }, flag)),
    ...notes.map((note) => make("p", { className: "quiet" }, note)),
  ]);
}

function drawMeaning() {
  const organ = organOf();
  byId("meaning").classList.toggle("absent", !state.scan || !organ);
  if (!state.scan || !organ) {
    say("meaning-text", state.scan ? "Name a class on the right, and then draw around it here." : "");
    byId("meaning").classList.remove("whole");
    return;
  }
  const { scan, plane, index } = activeSlice();
  const whole = scan.layers.isWhole([organ.id, plane.axis, index]);
  const { name } = organ;
  const [title, meaning] = scan.layers.done
    ? ["Done.", "All that is shown is taught as it is, in every slice."]
    : whole
      ? ["Painted slice.", `Training takes all the rest of it as not ${name}, so paint every part.`]
      : scan.layers.modelCounts[organ.id]
        ? ["The model's slice.", "A stroke or a click here teaches only what it changes."]
        : ["Not a painted slice.", `Outline all of the ${name} in it, or leave it alone.`];
  fill(byId("meaning-text"), [title, meaning], () => [make("b", {}, title), new Text(` ${meaning}`)]);
  byId("meaning").classList.toggle("whole", whole);
  say("confirm-text", whole ? "Only a touch-up" : "This slice is right");
}

function drawWindows() {
  const { scan } = state;
  if (!scan) return;
  const { windows } = scan.header;
  const own = `${Math.round(scan.window.level)} ± ${Math.round(scan.window.width / 2)}`;
  const names = [...windows.map(({ name }) => name), ...(scan.window.name ? [] : [own])];
  const select = find("#window", HTMLSelectElement);
  fill(select, [names, scan.window], () =>
    names.map((name) => new Option(name, name, false, name === (scan.window.name || own))),
  );
}

/** @param {import("./plane.js").Point} pointer */
function probe(pointer) {
  const { scan, plane, index } = activeSlice();
  if (!plane.holds(pointer)) return "";
  const voxel = plane.voxelAt(pointer, index);
  const offset = plane.offsetOf(voxel);
  const organ = organOf(scan.layers.shownAt(offset));
  const value = scan.volume.arrived[voxel[2]]
    ? `${scan.volume.valueAt(offset).toFixed(scan.header.unit ? 0 : 2)} ${scan.header.unit}`
    : "";
  const whose = organ && `${organ.name} (${scan.layers.painted[offset] ? "yours" : "the model's"})`;
  return [whose, value.trim(), `voxel ${voxel.join(", ")}`].filter(Boolean).join("\n");
}
