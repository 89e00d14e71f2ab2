// Puts the page together, and keeps asking the server what is new.

import { prepare } from "./actions.js";
import { drawClasses, setUpClasses } from "./classes.js";
import { setUpCommands } from "./commands.js";
import { byId, find } from "./dom.js";
import { outbox } from "./editing.js";
import { Mouse } from "./mouse.js";
import { clamp } from "./plane.js";
import { openScan, refresh } from "./project.js";
import { drawScans } from "./scans.js";
import { onChange, set, state } from "./state.js";
import { drawStatus } from "./status.js";
import { drawTraining } from "./training.js";
import { View } from "./view.js";

const POLL_MS = 1000;
const POLL_PAUSES = 5;
const WELCOMED = "welcomed";

export const views = [new View("axial"), new View("coronal"), new View("sagittal")];
for (const view of views) {
  new Mouse(view);
  onChange(() => view.draw());
}
setUpClasses();
onChange(prepare);
for (const draw of [setUpCommands(views), drawScans, drawClasses, drawTraining, () => drawStatus(views)])
  onChange(draw);

function begin() {
  const { key, title, scans, review } = state.project;
  document.title = `${title} · monai-cylindrical`;
  outbox.resume(key);
  const first =
    scans.find(({ id }) => `#${encodeURIComponent(id)}` === location.hash) ??
    scans.find((row) => row.flags.length && row.state !== "done") ??
    scans.find((row) => row.state === "started") ??
    scans.find((row) => row.state !== "refused") ??
    scans[0];
  if (first) openScan(first.id);
  else set({ placeholder: "This folder holds no scans." });
  if (review) set({ tool: "move" });

  const welcomed = `${WELCOMED}/${review ? "review" : "labelling"}`;
  byId("welcome").hidden = welcomed in localStorage;
  find("#welcome button", HTMLButtonElement).onclick = () => {
    localStorage.setItem(welcomed, "");
    byId("welcome").hidden = true;
  };
  byId("help-loop").append(...[...byId("welcome").querySelectorAll("ol")].map((list) => list.cloneNode(true)));
}

/** A project of very many scans is asked less often, so that most of the time stays free. */
async function poll() {
  const started = performance.now();
  try {
    if (!document.hidden || !outbox.prefix) await refresh();
    if (!outbox.prefix) begin();
  } catch (error) {
    set({ offline: /** @type {Error} */ (error).message });
  }
  setTimeout(poll, clamp(POLL_PAUSES * (performance.now() - started), POLL_MS, POLL_PAUSES * POLL_MS));
}

poll();
