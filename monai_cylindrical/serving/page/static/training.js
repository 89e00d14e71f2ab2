// The panel of the model: training it, its figures, and going back to an earlier one.

import { segment } from "./actions.js";
import { post } from "./api.js";
import { byId, fill, find, make } from "./dom.js";
import { inTurn } from "./editing.js";
import { confirmed, refuse, tell } from "./messages.js";
import { refresh } from "./project.js";
import { servedModel, state } from "./state.js";

/** @import {Organ} from "./types.js" */

export async function toggleTraining() {
  await (state.project.training.state === "running" ? post("stop") : train());
  await refresh();
}

async function train() {
  const seconds = Number(find("#seconds", HTMLSelectElement).value);
  await inTurn("Starting to train…", refresh);
  const { loss } = state.project;
  const question = `${loss} What is segmented now stays, and so does the present model, under Earlier models.`;
  if (loss && !(await confirmed(question, "Train all the same"))) return;
  await inTurn("Starting to train…", () => post("train", {}, { seconds, accepts_loss: Boolean(loss) }));
}

/** @param {string} model */
async function goBack(model) {
  await post("serve", { model });
  await refresh();
  tell("That model is in use again. Segment to see its result.");
}

let wasRunning = false;

/** A first result replaces nothing, so it is shown unasked. */
function announce() {
  const { scan, project } = state;
  /** @param {Organ} organ */
  const isShown = ({ id, name }) => servedModel()?.classes.includes(name) && scan?.layers.modelCounts[id];
  if (project.training.state === "failed") refuse(project.training.summary);
  else if (!project.training.served) tell(project.training.summary);
  else if (project.review) tell("The new model is in use for clicks. Export the bundle to segment with it.");
  else if (scan && !scan.layers.done && !project.classes.some(isShown)) {
    segment().catch(refuse);
  } else tell("The new model is in use. Segment to see its result.");
}

export function drawTraining() {
  const { training, models } = state.project;
  const running = training.state === "running";
  if (wasRunning && !running) announce();
  wasRunning = running;

  const served = servedModel();
  fill(byId("train-text"), running, () => [new Text(running ? "Stop" : "Train")]);
  Object.assign(find("#progress", HTMLProgressElement), { hidden: !running, value: training.percent });
  find("#seconds", HTMLSelectElement).disabled = running;
  const summary = running
    ? `Training, ${Math.round(training.percent)} %. You can go on working.`
    : training.served
      ? ""
      : training.summary || (served ? "" : "No model yet. Outline three slices, then train.");
  fill(byId("training"), summary, () => [new Text(summary)]);
  byId("training").classList.toggle("bad", training.state === "failed");

  // The figures of the model that a project begins with are of other scans than these.
  const scored = state.project.trained && served && Object.keys(served.dice).length ? served : null;
  const names = state.project.classes.map(({ name }) => name);
  fill(byId("figures"), [scored, names], () => {
    if (!scored) return [];
    const rows = names.map((name) => {
      const dice = Object.hasOwn(scored.dice, name) ? scored.dice[name] : null;
      const bar = dice === null ? make("span") : make("progress", { value: dice });
      const missing = scored.classes.includes(name) ? "not scored" : "not learnt";
      return make("div", {}, make("span", { title: name }, name), bar, make("b", {}, dice?.toFixed(2) ?? missing));
    });
    return [make("p", { className: "quiet" }, `Dice on ${scored.scored_on}`), ...rows];
  });

  byId("history").hidden = models.length < 2;
  fill(byId("models"), models, () =>
    models.map(({ id, served, saved, dice, scored_on }) => {
      const when = new Date(saved).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
      const figures = Object.entries(dice).map(([name, value]) => `${name} ${value.toFixed(2)}`);
      const words = figures.length ? `${figures.join(", ")} on ${scored_on}` : "not scored on your scans";
      const use = make(
        "button",
        { disabled: served, onclick: () => goBack(id).catch(refuse) },
        served ? "In use" : "Use",
      );
      return make("li", {}, make("span", {}, when, make("small", { title: words }, words)), use);
    }),
  );
}
