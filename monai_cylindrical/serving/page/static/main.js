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
const FIRST_TRIES = 5;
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

/** The scan in the address, or one with work to do. A file that turns out to be refused is passed over. */
async function openFirst() {
  const { scans } = state.project;
  const candidates = [
    ...scans.filter(({ id }) => `#${encodeURIComponent(id)}` === location.hash),
    ...scans.filter((row) => row.flags.length && row.state !== "done"),
    ...scans.filter((row) => row.state === "started"),
    ...scans.filter((row) => row.state === "new"),
    ...scans,
  ];
  if (!scans.length) set({ placeholder: "This folder holds no scans." });
  for (const { id } of [...new Set(candidates)].slice(0, FIRST_TRIES)) {
    await openScan(id);
    if (state.scan || state.chosen !== id) return;
  }
}

function begin() {
  const { key, title, review } = state.project;
  document.title = `${title} · monai-cylindrical`;
  outbox.resume(key);
  openFirst();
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
