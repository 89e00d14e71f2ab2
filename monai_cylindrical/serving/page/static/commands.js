// Everything that a key or a button does. The list of keys, and the buttons' tips, are made from this table.

import { confirmSlice, nextPaintedSlice, nextScan, nextSlice, segment, toggleDone, toggleDoubt } from "./actions.js";
import { request } from "./api.js";
import { byId, find, make } from "./dom.js";
import { inTurn, travel } from "./editing.js";
import { clearMessages, refuse } from "./messages.js";
import { clamp } from "./plane.js";
import { activeSlice, changed, needScan, servedModel, set, state } from "./state.js";
import { toggleTraining } from "./training.js";

/** @import {Tool} from "./state.js" */
/** @import {View} from "./view.js" */

/**
 * @typedef {object} Command
 * @property {string} key
 * @property {string} words
 * @property {() => unknown} run
 * @property {boolean} [repeats] While its key is held.
 * @property {() => boolean} [pressed]
 * @property {() => boolean} [disabled]
 */

const BRUSH_MM = find("#brush", HTMLInputElement);
const KEY_NAMES = new Map([
  ["Ctrl+Shift+Z", "Ctrl+Y"],
  ["ArrowUp", "↑"],
  ["ArrowDown", "↓"],
]);

/** @param {View[]} views @returns {Record<string, Command>} */
function commandsFor(views) {
  /** @param {Tool} tool @param {string} key @param {string} words @returns {Command} */
  const tool = (tool, key, words) => ({ key, words, run: () => set({ tool }), pressed: () => state.tool === tool });
  /** @param {1 | -1} way */
  const step = (way) => {
    const { scan, plane, index } = activeSlice();
    scan.cursor[plane.axis] = clamp(index + (plane.through.reversed ? -way : way), 0, plane.depth - 1);
  };
  /** @param {number} way */
  const resize = (way) => {
    const brushMm = state.brushMm + way * Math.ceil(state.brushMm / 6);
    set({ brushMm: clamp(brushMm, Number(BRUSH_MM.min), Number(BRUSH_MM.max)) });
  };
  const noModel = () => !servedModel();
  const nextWindow = () => {
    const scan = needScan();
    const { windows } = scan.header;
    scan.window = windows[(windows.findIndex(({ name }) => name === scan.window.name) + 1) % windows.length];
  };
  const nextView = () => {
    const main = views.findIndex(({ orientation }) => orientation === state.main);
    set({ main: views[(main + 1) % views.length].orientation, hovered: null });
  };
  return {
    move: tool("move", "V", "Move the cross"),
    outline: tool("outline", "O", "Outline: draw around the organ"),
    brush: tool("brush", "B", "Brush"),
    eraser: tool("eraser", "E", "Eraser, for the chosen class"),
    add: tool("add", "C", "Click to add a missed part"),
    remove: tool("remove", "X", "Click to remove a wrong part"),
    smaller: { key: "[", words: "Smaller brush", run: () => resize(-1), repeats: true },
    larger: { key: "]", words: "Larger brush", run: () => resize(1), repeats: true },
    undo: { key: "Ctrl+Z", words: "Undo", run: () => travel("undo"), disabled: () => !state.scan?.undo.length },
    redo: { key: "Ctrl+Y", words: "Redo", run: () => travel("redo"), disabled: () => !state.scan?.redo.length },
    confirm: { key: "A", words: "This slice is right, or take that back", run: confirmSlice },
    segment: { key: "S", words: "Segment this scan", run: segment, disabled: noModel },
    train: { key: "T", words: "Train, or stop training", run: toggleTraining },
    doubt: {
      key: "D",
      words: "Show where the model is in doubt",
      run: toggleDoubt,
      disabled: () => noModel() && !state.showsDoubt,
      pressed: () => state.showsDoubt,
    },
    slice: { key: "G", words: "Go to a slice worth painting", run: nextSlice, disabled: noModel },
    next: { key: "N", words: "Go to the next scan", run: nextScan },
    done: { key: "M", words: "Mark the scan as done, or reopen it", run: toggleDone },
    up: { key: "↑", words: "One slice up", run: () => step(-1), repeats: true },
    down: { key: "↓", words: "One slice down", run: () => step(1), repeats: true },
    earlier: { key: ",", words: "The painted slice before", run: () => nextPaintedSlice(-1) },
    later: { key: ".", words: "The painted slice after", run: () => nextPaintedSlice(1) },
    hide: {
      key: "H",
      words: "Hide the labels",
      run: () => set({ showsLabels: !state.showsLabels }),
      pressed: () => !state.showsLabels,
    },
    window: { key: "W", words: "The next window", run: nextWindow },
    fit: { key: "F", words: "Fit the views", run: () => views.map((view) => view.fit()) },
    view: { key: "L", words: "Enlarge the next view", run: nextView },
    help: { key: "?", words: "The loop and the keys", run: () => find("#help", HTMLDialogElement).showModal() },
  };
}

/** @param {KeyboardEvent} event */
function keyName({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const plain = key.length === 1 ? key.toUpperCase() : key;
  // Many keyboards make brackets with Alt, or with Alt Gr, which Windows reports as Ctrl and Alt.
  if (altKey) return "[]".includes(key) ? key : "";
  const name = ctrlKey || metaKey ? `Ctrl+${shiftKey ? "Shift+" : ""}${plain}` : plain;
  return KEY_NAMES.get(name) ?? name;
}

/** @param {() => unknown} action */
async function attempt(action) {
  try {
    clearMessages();
    await action();
  } catch (error) {
    refuse(error);
  }
  changed();
}

/** @param {string} what */
function download(what) {
  return inTurn("Exporting…", async () => {
    const response = await request("export", { what });
    const name = /filename="(.*)"/.exec(response.headers.get("content-disposition") ?? "")?.[1] ?? what;
    const href = URL.createObjectURL(await response.blob());
    make("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

/** @param {View[]} views @returns {() => void} Brings the buttons up to date. */
export function setUpCommands(views) {
  const commands = commandsFor(views);
  const buttons = [...document.querySelectorAll("button")].flatMap((button) => {
    const command = commands[button.dataset.command ?? ""];
    return command ? [{ button, command }] : [];
  });
  for (const { button, command } of buttons) {
    button.title = `${command.words} (${command.key})`;
    button.onclick = () => attempt(command.run);
    if (button.textContent.trim()) button.append(make("kbd", { ariaHidden: "true" }, command.key));
    else button.ariaLabel = command.words;
  }
  byId("keys").prepend(
    ...Object.values(commands).map(({ key, words }) => make("li", {}, make("kbd", {}, key), make("span", {}, words))),
  );
  for (const button of byId("exports").querySelectorAll("button")) {
    button.onclick = () => {
      byId("exports").hidePopover();
      attempt(() => download(button.value));
    };
  }
  BRUSH_MM.oninput = () => set({ brushMm: BRUSH_MM.valueAsNumber });
  const windows = find("#window", HTMLSelectElement);
  windows.onchange = () => {
    if (state.scan) state.scan.window = state.scan.header.windows[windows.selectedIndex] ?? state.scan.window;
    changed();
  };

  // What the mouse has used gives the keyboard back, or Space, which pans, would press it again.
  addEventListener(
    "click",
    ({ target, detail }) => detail && target instanceof Element && target.closest("button")?.blur(),
  );
  addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && target.blur());
  addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("select, input:not([type=range])");
    if (typing || state.drawing || document.querySelector("dialog[open]")) return;
    const name = keyName(event);
    const organ = /^[1-9]$/.test(name) && state.project.classes[Number(name) - 1];
    if (organ) set({ label: organ.id });
    const command = Object.values(commands).find(({ key }) => key === name);
    if (!command) return;
    event.preventDefault();
    if (command.repeats || !event.repeat) attempt(command.run);
  });

  return () => {
    for (const { button, command } of buttons) {
      if (command.pressed) button.ariaPressed = String(command.pressed());
      button.disabled = command.disabled?.() ?? false;
    }
  };
}
