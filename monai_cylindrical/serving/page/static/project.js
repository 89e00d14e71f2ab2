// Following the project on the server, and opening its scans.

import { get } from "./api.js";
import { catchUp, fetchLayers, outbox } from "./editing.js";
import { Plane } from "./plane.js";
import { changed, organOf, set, state } from "./state.js";
import { Volume } from "./volume.js";

/** @import {OpenScan} from "./state.js" */
/** @import {Header} from "./types.js" */

let [asked, answered] = [0, 0];

export async function refresh() {
  const [turn, revision] = [++asked, state.scan?.revision];
  const project = await get("project");
  if (turn < answered) return;
  answered = turn;
  set({ project, offline: "" });
  if (!organOf()) state.label = state.project.classes[0]?.id ?? 0;
  // An answer that is older than our own last edit would have all of the label fetched for nothing.
  if (state.scan?.revision === revision) await catchUp();
}

let opening = new AbortController();

/** @param {string} id */
export async function openScan(id) {
  opening.abort();
  opening = new AbortController();
  const { signal } = opening;
  const earlierWindow = state.scan?.header.unit ? state.scan.window : null;
  set({ chosen: id, scan: null, placeholder: "Reading the scan…" });
  history.replaceState(null, "", `#${encodeURIComponent(id)}`);
  try {
    /** @type {Header} */
    const header = await get("scan", { scan: id });
    await outbox.flushed();
    /** @type {OpenScan} */
    const scan = {
      id,
      header,
      planes: {
        axial: new Plane(header, "axial"),
        coronal: new Plane(header, "coronal"),
        sagittal: new Plane(header, "sagittal"),
      },
      volume: new Volume(id, header),
      ...(await fetchLayers(id, header.shape)),
      cursor: header.start,
      window: (header.unit && earlierWindow) || header.windows[0],
      doubt: null,
      undo: [],
      redo: [],
    };
    signal.throwIfAborted();
    set({ scan, main: header.main, placeholder: "" });
    await scan.volume.download(() => scan.cursor[2], changed, signal);
  } catch (error) {
    if (!signal.aborted) set({ scan: null, placeholder: /** @type {Error} */ (error).message });
  }
}
