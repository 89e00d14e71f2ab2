// The panel of the classes: choosing, adding, renaming and removing them.

import { lookAt } from "./actions.js";
import { post } from "./api.js";
import { byId, cssColour, fill, find, make, swatch, volumeText } from "./dom.js";
import { clearMessages, refuse } from "./messages.js";
import { openScan, refresh } from "./project.js";
import { organOf, set, state } from "./state.js";

/** @import {Organ} from "./types.js" */

export function setUpClasses() {
  const field = find("#new-class", HTMLInputElement);
  byId("add-class").onsubmit = (event) => {
    event.preventDefault();
    addClass(field).catch(refuse);
  };
  for (const button of document.querySelectorAll("button[data-begin]")) {
    button.addEventListener("click", () => beginWith(button.getAttribute("data-begin") || null).catch(refuse));
  }
  byId("begin-mr").onclick = () => beginWith(null, "MR").catch(refuse);
}

/** @param {HTMLInputElement} field */
async function addClass(field) {
  const { id } = await post("classes/add", {}, { name: field.value });
  field.value = "";
  field.blur();
  clearMessages();
  await refresh();
  set({ label: id });
}

/** @param {string | null} model @param {"MR"} [modality] */
async function beginWith(model, modality) {
  const [segmented, before] = [Boolean(state.scan?.doubt), state.project.modality];
  await post("begin", {}, { model, modality });
  await refresh();
  if (!model) byId("new-class").focus();
  if (segmented || state.project.modality !== before) await openScan(state.chosen);
}

/** @param {Organ} organ */
function edit({ id, name }) {
  const dialog = find("#class-editor", HTMLDialogElement);
  const field = find("input", HTMLInputElement, dialog);
  field.value = name;
  dialog.returnValue = "";
  dialog.showModal();
  dialog.onclose = () => {
    if (!dialog.returnValue) return;
    post(`classes/${dialog.returnValue}`, { label: id }, { name: field.value }).then(refresh).catch(refuse);
  };
}

/** @param {Organ} organ @param {number} place @param {number | undefined} ml */
function row(organ, place, ml) {
  const onclick = () => {
    if (state.label === organ.id && state.scan) lookAt(state.scan, organ.id);
    set({ label: organ.id });
  };
  const choose = make(
    "button",
    { className: "choose", title: `${organ.name}: click again to go to it`, onclick },
    swatch(organ),
    make("span", { className: "name" }, organ.name),
    make("span", { className: "quiet" }, ml ? volumeText(ml) : ""),
    place < 9 ? make("kbd", {}, String(place + 1)) : "",
  );
  choose.ariaPressed = String(organ.id === state.label);
  const title = `Rename or remove ${organ.name}`;
  return make(
    "li",
    {},
    choose,
    make("button", { className: "more", title, ariaLabel: title, onclick: () => edit(organ) }, "⋯"),
  );
}

export function drawClasses() {
  const { classes, scans, fresh, review, modality } = state.project;
  const volumes = scans.find(({ id }) => id === state.chosen)?.volumes_ml ?? {};
  const organ = organOf();
  document.body.style.setProperty("--organ", organ ? cssColour(organ) : "gray");
  document.body.style.setProperty("--classes", String(classes.length));
  byId("begin").hidden = !fresh || review;
  byId("begin-mr").hidden = modality === "MR" || Boolean(state.scan) || !scans.some(({ problem }) => problem);
  fill(byId("classes"), [classes, state.label, volumes], () =>
    classes.map((organ, place) => row(organ, place, volumes[organ.id])),
  );
}
