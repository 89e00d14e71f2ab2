// The list of the scans, with their state and volumes.

import { byId, counted, fill, find, make, swatch, volumeText } from "./dom.js";
import { openScan } from "./project.js";
import { changed, state } from "./state.js";

/** @import {Row} from "./types.js" */

/** Rows beyond these are reached by the filter, so that a large cohort does not slow the page. */
const MOST_ROWS = 300;

const filter = find("#filter", HTMLInputElement);
filter.oninput = changed;

/** @param {Row} row */
const isFlagged = (row) => row.flags.length > 0 && row.state !== "done";

/** @param {Row} row */
function stateText(row) {
  if (row.state === "done" && state.project.review) return "accepted";
  if (row.state === "done" || row.state === "refused") return row.state;
  if (isFlagged(row)) return "flagged";
  if (row.painted_slices) return counted(row.painted_slices, "slice");
  if (row.state === "started") return row.state;
  return Object.keys(row.volumes_ml).length && !state.project.review ? "segmented" : "";
}

/** @param {Row} row */
function item(row) {
  const volumes = state.project.classes
    .filter(({ id }) => row.volumes_ml[id])
    .map((organ) => make("span", { title: organ.name }, swatch(organ), volumeText(row.volumes_ml[organ.id])));
  const button = make(
    "button",
    { title: [row.id, row.problem ?? "", ...row.flags].join("\n").trim(), onclick: () => openScan(row.id) },
    make("span", { className: "name" }, row.id),
    make("span", { className: `badge ${isFlagged(row) ? "flagged" : row.state}` }, stateText(row)),
    make("span", { className: "volumes quiet" }, ...volumes),
  );
  button.ariaCurrent = String(row.id === state.chosen);
  return make("li", {}, button);
}

/** @type {unknown[]} */
let drawnFrom = [];

export function drawScans() {
  const inputs = [state.project, state.chosen, filter.value];
  if (inputs.every((input, n) => input === drawnFrom[n])) return;
  const moved = state.chosen !== drawnFrom[1];
  drawnFrom = inputs;

  const { scans, classes, review } = state.project;
  const wanted = filter.value.trim().toLowerCase();
  const matching = scans.filter((row) =>
    [row.id, stateText(row), ...row.flags].join(" ").toLowerCase().includes(wanted),
  );
  const rows = matching.filter((row, place) => place < MOST_ROWS || row.id === state.chosen);
  const left = matching.length - rows.length;
  const done = scans.filter((row) => row.state === "done").length;
  byId("tally").textContent = review
    ? `${scans.filter(isFlagged).length} flagged, ${done} accepted`
    : `${done} of ${scans.length} done`;
  fill(byId("scans"), [rows, left, classes, state.chosen], () => [
    ...rows.map(item),
    ...(left ? [make("li", { className: "quiet" }, `${left} more: type in the filter`)] : []),
  ]);
  if (moved) byId("scans").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}
