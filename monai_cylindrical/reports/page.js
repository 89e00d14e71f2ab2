// The cohort page. Names come from users' files, so all text enters the page as text nodes and never as markup.
"use strict";

const ROWS_PER_PAGE = 100;
const OUTLIER = "outlier";
const SHORT_FLAGS = { "cut off by the scan's edge": "cut off", "crosses a gap in the slices": "gap" };
const FEWEST_FOR_OUTLIERS = 8;
const TAG_HEADINGS = {
  patient_id: "Patient",
  study_date: "Date",
  series_description: "Series",
  study_uid: "Study UID",
  series_uid: "Series UID",
};

const FILTERS = ["find", "organ", "flag"];

const byId = (id) => document.getElementById(id);
const cohort = JSON.parse(byId("cohort").textContent);
// `picked` is the scan that the user chose. It is `selected` whenever the filters let it show.
const state = { sort: null, descending: false, page: 0, picked: null, selected: null, shown: [] };

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The data

function readMeasure([organ, volume, mean, median, deviation, diameter, doubt, expected, more]) {
  const { causes = {}, isPartial, pieces = [], count = 1 } = more ?? {};
  const measure = { organ: cohort.organs[organ], volume, mean, median, deviation, diameter, doubt, expected };
  return Object.assign(measure, { causes, flags: Object.keys(causes), isPartial, pieces, count });
}

// Tukey's rule on the logarithms of the volumes, so that a half and a double are equally far off. A volume
// that is cut off says nothing of the organ's size.
function markOutliers(organ) {
  const found = cohort.scans.map((scan) => scan.byOrgan[organ.index]).filter((measure) => measure?.volume > 0);
  const whole = found.filter((measure) => !measure.isPartial);
  const volumes = Float64Array.from(whole, (measure) => measure.volume).sort();
  const quantile = (share) => volumes[Math.round(share * (volumes.length - 1))];
  Object.assign(organ, { low: quantile(0.25), high: quantile(0.75), most: found.reduce((most, each) => Math.max(most, each.volume), 0) || 1 });
  if (whole.length < FEWEST_FOR_OUTLIERS) return;
  const reach = Math.max((organ.high / organ.low) ** 1.5, 1.1);
  for (const measure of whole) {
    if (measure.volume >= organ.low / reach && measure.volume <= organ.high * reach) continue;
    measure.flags.push(OUTLIER);
    measure.causes[OUTLIER] = `the middle half of these scans have ${organ.low.toFixed(0)} to ${organ.high.toFixed(0)} ml`;
  }
}

const chosenOrgan = () => cohort.organs[byId("organ").value];
const measuresOf = (scan, organ) => (organ ? [scan.byOrgan[organ.index]].filter(Boolean) : scan.measures);
const shortFlag = (flag) => SHORT_FLAGS[flag] ?? flag;
const statesOf = (scan) => ["edited", "accepted"].filter((each) => scan[each]);

// A scan's flags, or with an organ chosen, those of that organ: each with the names of the organs that have it.
function flagsOf(scan, organ) {
  const flags = new Map(scan.error ? [[scan.failed ? "failed" : "output failed", []]] : []);
  for (const measure of measuresOf(scan, organ)) {
    for (const flag of measure.flags.map(shortFlag)) flags.set(flag, [...(flags.get(flag) ?? []), measure.organ.name]);
  }
  return flags;
}

function lowestExpected(scan, organ) {
  const known = measuresOf(scan, organ).filter((measure) => measure.expected != null);
  return known.length ? Math.min(...known.map((measure) => measure.expected)) : null;
}

function passesFilters(scan, words, organ, flag) {
  if (!words.every((word) => scan.text.includes(word))) return false;
  if (organ && !scan.failed && !scan.byOrgan[organ.index]) return false;
  if (!flag) return true;
  const flags = flagsOf(scan, organ);
  if (flag === "any flag") return flags.size > 0;
  if (flag === "no flag") return flags.size === 0;
  return flag === "with a note" ? scan.notes.length > 0 : flags.has(flag) || statesOf(scan).includes(flag);
}

// Tables. A column has a heading, a row's value, the decimals of a number, and the flags that colour a cell. Its
// key, or else its heading, names it in `state.sort`.

function measureColumns(measureOf) {
  const column = (heading, name, decimals) => ({ heading, decimals, value: (row) => measureOf(row)?.[name] });
  return [
    { ...column("Volume, ml", "volume", 1), flags: (row) => measureOf(row)?.flags },
    column("Mean HU", "mean", 0),
    column("Median HU", "median", 0),
    column("SD", "deviation", 0),
    column("Longest, mm", "diameter", 0),
    column("Doubt", "doubt", 2),
  ];
}

function scanColumns() {
  const organ = chosenOrgan();
  const ofOrgan = (each) => {
    const [volume, ...others] = measureColumns((scan) => scan.byOrgan[each.index]);
    return [{ ...volume, heading: `${each.name}, ml`, key: `volume of ${each.name}` }, ...others];
  };
  const flagLines = (scan) => [...flagsOf(scan, organ)].map(([flag, names]) => (names.length ? `${flag}: ${names.join(", ")}` : flag));
  const expected = { heading: organ ? "Expected Dice" : "Lowest expected Dice", key: "expected", decimals: 2 };
  return [
    { heading: "Scan", value: (scan) => scan.name },
    { heading: "Flags", style: "flags", value: (scan) => [...statesOf(scan), ...flagLines(scan)].join("\n") || null },
    ...(cohort.hasExpected ? [{ ...expected, value: (scan) => lowestExpected(scan, organ) }] : []),
    ...cohort.tags
      .filter((tag) => !tag.endsWith("_uid"))
      .map((tag) => ({ heading: TAG_HEADINGS[tag], value: (scan) => scan.tags[tag] || null })),
    ...(organ ? ofOrgan(organ) : cohort.organs.map((each) => ofOrgan(each)[0])),
  ];
}

const keyOf = (column) => column.key ?? column.heading;
const styleOf = (column) => column.style ?? (column.decimals === undefined ? "" : "number");
const flagStyle = (flags) => (flags.includes(OUTLIER) ? "outlier" : flags.length ? "flag" : "");

function cell(column, row) {
  const value = column.value(row);
  const flags = column.flags?.(row) ?? [];
  const text = value == null ? "" : typeof value === "number" ? value.toFixed(column.decimals) : value;
  const made = element("td", { className: styleOf(column) }, element("span", { className: flagStyle(flags) }, text));
  made.title = flags.join(", ") || made.textContent;
  return made;
}

// A table in the panel, without the columns that would be empty.
function plainTable(allColumns, rows) {
  const columns = allColumns.filter((column) => rows.some((row) => column.value(row) != null));
  const headings = columns.map((column) => element("th", { className: styleOf(column) }, column.heading));
  const lines = rows.map((row) => element("tr", {}, ...columns.map((column) => cell(column, row))));
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines));
}

function heading(column) {
  const onclick = () => {
    state.descending = state.sort === keyOf(column) && !state.descending;
    state.sort = keyOf(column);
    update();
  };
  const made = element("th", { className: styleOf(column) }, element("button", { onclick }, column.heading));
  if (state.sort === keyOf(column)) made.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
  return made;
}

// Scans without a value come last, whichever way the rest are sorted.
function sorted(scans, column) {
  const words = new Intl.Collator(undefined, { numeric: true });
  const sign = state.descending ? -1 : 1;
  const compare = (a, b) => {
    if (a == null || b == null) return (a == null) - (b == null);
    return sign * (typeof a === "number" ? a - b : words.compare(a, b));
  };
  const keyed = scans.map((scan) => ({ scan, key: column.value(scan) }));
  return keyed.sort((a, b) => compare(a.key, b.key)).map(({ scan }) => scan);
}

function drawTable() {
  const [columns, table] = [scanColumns(), byId("scans")];
  const first = state.page * ROWS_PER_PAGE;
  const rows = state.shown.slice(first, first + ROWS_PER_PAGE).map((scan) => {
    const row = element("tr", { onclick: () => pick(scan) }, ...columns.map((column) => cell(column, scan)));
    if (scan.error) row.querySelector("span").className = "error";
    if (scan === state.selected) row.setAttribute("aria-current", "true");
    return row;
  });
  const buttons = () => [...table.tHead.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  table.tHead.replaceChildren(element("tr", {}, ...columns.map(heading)));
  table.tBodies[0].replaceChildren(...rows);
  buttons()[focused]?.focus({ preventScroll: true });
  table.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  byId("count").textContent = rows.length ? `${first + 1}–${first + rows.length} of ${state.shown.length}` : "none";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + ROWS_PER_PAGE >= state.shown.length;
}

// The plots: a strip of dots for each organ, on an axis from 0 to its largest volume.

function addPlot(organ) {
  const canvas = element("canvas", { role: "img", ariaLabel: `Volumes of ${organ.name}` });
  const nearest = (event) => {
    const distance = (dot) => Math.hypot(dot.x - event.offsetX, dot.y - event.offsetY);
    const dot = organ.dots.reduce((best, each) => (distance(each) < distance(best) ? each : best), organ.dots[0]);
    return dot && distance(dot) < 12 ? dot : null;
  };
  canvas.onclick = (event) => nearest(event) && pick(nearest(event).scan);
  canvas.onmousemove = (event) => {
    const dot = nearest(event);
    canvas.title = dot ? `${dot.scan.name}: ${dot.measure.volume.toFixed(1)} ml` : "";
  };
  organ.canvas = canvas;
  byId("plots").append(element("figure", {}, element("figcaption", {}, swatch(organ), organ.name), canvas));
}

const swatch = (organ) => element("span", { style: `color: rgb(${organ.colour})` }, "■ ");

function drawPlot(organ) {
  const { canvas } = organ;
  if (!canvas.clientWidth) return;
  const [width, height, margin] = [canvas.clientWidth, 22, 8];
  [canvas.width, canvas.height] = [width * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (volume) => margin + (volume / organ.most) * (width - 3 * margin);

  pen.fillStyle = "#8884";
  pen.fillRect(margin, height, width - 3 * margin, 1);
  pen.fillRect(x(organ.low), 1, x(organ.high) - x(organ.low), height - 1);
  Object.assign(pen, { fillStyle: "#888", font: "10px system-ui", textAlign: "center" });
  const power = 10 ** Math.floor(Math.log10(organ.most / 3));
  const step = power * [5, 2, 1].find((factor) => factor === 1 || power * factor <= organ.most / 3);
  for (let tick = 0; tick * step <= organ.most; tick++) {
    pen.fillText(+(tick * step).toPrecision(3), x(tick * step), height + 11);
  }

  organ.dots = state.shown
    .map((scan) => ({ scan, measure: scan.byOrgan[organ.index] }))
    .filter((dot) => dot.measure)
    .map((dot) => Object.assign(dot, { x: x(dot.measure.volume), y: 5 + dot.scan.jitter * (height - 9) }));
  const crowded = organ.dots.length > 300;
  const looks = { "": [crowded ? "#47c6" : "#47c", crowded ? 1 : 2.5], flag: ["#e9a000", crowded ? 1.5 : 3], outlier: ["#d0289c", 3] };
  for (const [style, [colour, radius]] of Object.entries(looks)) {
    pen.fillStyle = colour;
    for (const dot of organ.dots) {
      if (flagStyle(dot.measure.flags) !== style) continue;
      if (radius < 2) {
        pen.fillRect(dot.x - radius, dot.y - radius, 2 * radius, 2 * radius); // far quicker than a circle
      } else {
        pen.beginPath();
        pen.arc(dot.x, dot.y, radius, 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }
  const selected = organ.dots.find((dot) => dot.scan === state.selected);
  if (selected) {
    Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 2 });
    pen.beginPath();
    pen.arc(selected.x, selected.y, 5, 0, 2 * Math.PI);
    pen.stroke();
  }
}

function drawPlots() {
  for (const organ of cohort.organs) organ.canvas.parentNode.hidden = organ !== (chosenOrgan() ?? organ);
  cohort.organs.forEach(drawPlot);
}

// One scan

const line = (text, className = "") => element("p", { className }, text);

function flagList(scan) {
  const items = scan.measures.flatMap((measure) =>
    measure.flags.map((flag) => {
      const badge = element("span", { className: flagStyle([flag]) }, `${measure.organ.name}: ${shortFlag(flag)}`);
      return element("li", {}, badge, " ", measure.causes[flag]);
    }),
  );
  return element("ul", { id: "flags" }, ...items);
}

// The preview has two views that are two close-ups high, and under them the close-ups in rows.
function closeUp(scan, organ) {
  const [place, inRow] = [scan.closeUps.indexOf(organ?.index), cohort.closeUpsInARow];
  if (place < 0) return "";
  const [column, row] = [place % inRow, inRow / 2 + Math.floor(place / inRow)];
  const style = `width: ${100 * inRow}%; left: ${-100 * column}%; top: ${-100 * row}%`;
  return element("div", { id: "close-up" }, element("img", { src: scan.preview, style, alt: `Close-up of ${organ.name}` }));
}

function preview(scan) {
  const picture = element("img", { src: scan.preview, alt: `Views of ${scan.name} with outlines` });
  picture.onerror = () => picture.replaceWith(line("The preview is missing: keep this page beside the folder previews."));
  return element("a", { href: scan.preview, target: "_blank" }, picture);
}

function measuresTable(scan) {
  const model = cohort.models[scan.model];
  const columns = [
    { heading: "Organ", value: (measure) => element("span", {}, swatch(measure.organ), measure.organ.name) },
    ...measureColumns((measure) => measure),
    { heading: "Expected Dice", decimals: 2, value: (measure) => measure.expected },
    { heading: "Model's Dice", decimals: 2, value: (measure) => model?.dice[measure.organ.index] },
  ];
  return [plainTable(columns, scan.measures), model ? line(`The model's Dice is its mean on ${model.scoredOn}.`, "quiet") : ""];
}

function piecesTable({ organ, pieces, count }) {
  const headings = [["Volume, ml", 1], ["Axial, mm", 0], ["Mean HU", 0], ["Median HU", 0], ["R, mm", 0], ["A, mm", 0], ["S, mm", 0]];
  const columns = headings.map(([heading, decimals], index) => ({ heading, decimals, value: (piece) => piece[index] }));
  const rest = count > pieces.length ? `, the largest ${pieces.length} of them` : "";
  return [element("h3", {}, `${organ.name}: ${count} pieces${rest}`), plainTable(columns, pieces)];
}

function drawDetail() {
  const scan = state.selected;
  if (!scan) return byId("detail").replaceChildren();
  byId("detail").replaceChildren(
    element("h2", {}, scan.name, ...statesOf(scan).map((each) => element("span", { className: "state" }, each))),
    scan.error ? line(scan.error, "error") : "",
    flagList(scan),
    ...scan.notes.map((note) => line(`Note: ${note}`)),
    ...(scan.preview ? [closeUp(scan, chosenOrgan()), preview(scan)] : []),
    ...(scan.measures.length ? measuresTable(scan) : []),
    ...scan.measures.filter((measure) => measure.count > 1).flatMap(piecesTable),
    line(scan.source + (scan.model ? `, model ${scan.model}` : ""), "quiet"),
    ...Object.entries(scan.tags).map(([tag, value]) => line(`${TAG_HEADINGS[tag]}: ${value}`, "quiet")),
  );
  byId("detail").scrollTop = 0;
}

// One's place outlasts a reload, and going to another page and back. Names stand for scans and organs, since a later
// run may have written the page anew.

function savePlace() {
  const place = { ...Object.fromEntries(FILTERS.map((id) => [id, byId(id).value])), organ: chosenOrgan()?.name };
  Object.assign(place, { sort: state.sort, descending: state.descending, scan: state.picked?.name, plots: byId("volumes").open });
  try {
    sessionStorage.setItem(location.pathname, JSON.stringify(place));
  } catch {} // the browser may forbid storage
}

function restorePlace() {
  let place;
  try {
    place = JSON.parse(sessionStorage.getItem(location.pathname));
  } catch {}
  if (!place) return;
  byId("find").value = place.find;
  byId("organ").value = cohort.organs.find((organ) => organ.name === place.organ)?.index ?? "";
  byId("flag").value = [...byId("flag").options].some((option) => option.value === place.flag) ? place.flag : "";
  byId("volumes").open = place.plots;
  Object.assign(state, { sort: place.sort, descending: place.descending });
  state.picked = cohort.scans.find((scan) => scan.name === place.scan);
}

// What the user does

function show(scan) {
  state.selected = scan;
  state.page = Math.max(0, Math.floor(state.shown.indexOf(scan) / ROWS_PER_PAGE));
  drawPlots(); // first, as they take their room from the table
  drawTable();
  drawDetail();
  savePlace();
}

function pick(scan) {
  state.picked = scan;
  show(scan);
}

function update() {
  const words = byId("find").value.toLowerCase().split(/\s+/);
  const [organ, flag] = [chosenOrgan(), byId("flag").value];
  const column = scanColumns().find((each) => keyOf(each) === state.sort);
  state.shown = cohort.scans.filter((scan) => passesFilters(scan, words, organ, flag));
  if (column) state.shown = sorted(state.shown, column);
  show(state.shown.includes(state.picked) ? state.picked : state.shown[0]);
}

// These keys go through the scans even while a filter has the focus. Space or Alt with Down opens that.
function stepWithKeys(event) {
  const at = state.shown.indexOf(state.selected);
  const ends = event.target.tagName === "INPUT" ? {} : { Home: 0, End: state.shown.length - 1 };
  const next = { ArrowDown: at + 1, ArrowUp: at - 1, ...ends }[event.key];
  if (next === undefined || event.altKey) return;
  event.preventDefault();
  if (state.shown[next]) pick(state.shown[next]);
}

function start() {
  cohort.scans.forEach((scan, index) => {
    scan.measures = scan.measures.map(readMeasure);
    scan.byOrgan = Object.fromEntries(scan.measures.map((measure) => [measure.organ.index, measure]));
    scan.text = [scan.name, scan.source, ...Object.values(scan.tags)].join(" ").toLowerCase();
    scan.jitter = (0.5 + index * 0.618) % 1;
  });
  cohort.hasExpected = cohort.scans.some((scan) => lowestExpected(scan) != null);
  cohort.organs.forEach(markOutliers);
  cohort.organs.forEach(addPlot);

  const counts = new Map();
  for (const mark of cohort.scans.flatMap((scan) => [...flagsOf(scan).keys(), ...statesOf(scan)])) {
    counts.set(mark, (counts.get(mark) ?? 0) + 1);
  }
  const total = `${cohort.scans.length} scan${cohort.scans.length === 1 ? "" : "s"}`;
  byId("summary").textContent = [total, ...[...counts].map(([mark, count]) => `${mark}: ${count}`)].join(" · ");
  byId("organ").append(...cohort.organs.map((organ) => new Option(organ.name, organ.index)));
  byId("flag").append(...["any flag", "no flag", ...counts.keys(), "with a note"].map((flag) => new Option(flag)));

  for (const id of FILTERS) byId(id).oninput = update;
  byId("previous").onclick = () => pick(state.shown[(state.page - 1) * ROWS_PER_PAGE]);
  byId("next").onclick = () => pick(state.shown[(state.page + 1) * ROWS_PER_PAGE]);
  document.onkeydown = stepWithKeys;
  window.onresize = drawPlots;
  byId("volumes").ontoggle = () => show(state.selected);
  restorePlace();
  update();
}

start();
