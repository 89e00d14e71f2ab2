// The cohort page. Names come from users' files, so all text enters the page as text nodes and never as markup.
"use strict";

const ROWS_PER_PAGE = 100;
const OUTLIER = "outlier";
const FEWEST_FOR_OUTLIERS = 8;
const TAG_HEADINGS = {
  patient_id: "Patient",
  study_date: "Date",
  series_description: "Series",
  study_uid: "Study UID",
  series_uid: "Series UID",
};

const byId = (id) => document.getElementById(id);
const cohort = JSON.parse(byId("cohort").textContent);
const state = { sort: null, descending: false, page: 0, selected: null, shown: [] };

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The data

function readMeasure([organ, volume, mean, diameter, doubt, ...flags]) {
  return { organ, volume, mean, diameter, doubt, flags };
}

// Tukey's rule on the logarithms of the volumes, so that a half and a double are equally far off.
function markOutliers(organ) {
  const found = cohort.scans.map((scan) => scan.byOrgan[organ.index]).filter((measure) => measure?.volume > 0);
  const volumes = Float64Array.from(found, (measure) => measure.volume).sort();
  const quantile = (share) => volumes[Math.round(share * (volumes.length - 1))];
  Object.assign(organ, { low: quantile(0.25), high: quantile(0.75), most: quantile(1) ?? 1 });
  if (found.length < FEWEST_FOR_OUTLIERS) return;
  const reach = Math.max((organ.high / organ.low) ** 1.5, 1.1);
  for (const measure of found) {
    if (measure.volume < organ.low / reach || measure.volume > organ.high * reach) measure.flags.push(OUTLIER);
  }
}

// A scan's flags, or with an organ chosen, those of that organ.
function flagsOf(scan, organ) {
  const measures = organ ? [scan.byOrgan[organ.index]] : scan.measures;
  const flags = new Set(measures.flatMap((measure) => measure?.flags ?? []));
  return scan.error ? [scan.failed ? "failed" : "output failed", ...flags] : [...flags];
}

const chosenOrgan = () => cohort.organs[byId("organ").value];

function passesFilters(scan, words, organ, flag) {
  if (!words.every((word) => scan.text.includes(word))) return false;
  if (organ && !scan.failed && !scan.byOrgan[organ.index]) return false;
  if (!flag) return true;
  const flags = flagsOf(scan, organ);
  if (flag === "any flag") return flags.length > 0;
  if (flag === "no flag") return flags.length === 0;
  return flag === "with a note" ? scan.notes.length > 0 : flags.includes(flag);
}

// The table. A column has a heading, a scan's value, the decimals of a number, and the flags that colour a cell.

function measureColumns(measureOf) {
  return [
    { heading: "Volume, ml", value: (row) => measureOf(row)?.volume, decimals: 1, flags: (row) => measureOf(row)?.flags },
    { heading: "Mean HU", value: (row) => measureOf(row)?.mean, decimals: 0 },
    { heading: "Longest diameter, mm", value: (row) => measureOf(row)?.diameter, decimals: 0 },
    { heading: "Doubt", value: (row) => measureOf(row)?.doubt, decimals: 3 },
  ];
}

function columns() {
  const organ = chosenOrgan();
  const ofOrgan = (each) => measureColumns((scan) => scan.byOrgan[each.index]);
  const volumes = cohort.organs.map((each) => ({ ...ofOrgan(each)[0], heading: `${each.name}, ml` }));
  return [
    { heading: "Scan", value: (scan) => scan.name },
    ...cohort.tags
      .filter((tag) => !tag.endsWith("_uid"))
      .map((tag) => ({ heading: TAG_HEADINGS[tag], value: (scan) => scan.tags[tag] || null })),
    ...(organ ? ofOrgan(organ) : volumes),
    { heading: "Flags", value: (scan) => flagsOf(scan, organ).join(", ") || null },
  ];
}

const alignment = (column) => (column.decimals === undefined ? "" : "number");
const flagStyle = (flags) => (flags.includes(OUTLIER) ? "outlier" : flags.length ? "flag" : "");

function cell(column, row) {
  const value = column.value(row);
  const flags = column.flags?.(row) ?? [];
  const text = value == null ? "" : typeof value === "number" ? value.toFixed(column.decimals) : value;
  return element("td", { className: `${alignment(column)} ${flagStyle(flags)}`, title: flags.join(", ") || text }, text);
}

function heading(column) {
  const onclick = () => {
    state.descending = state.sort === column.heading && !state.descending;
    state.sort = column.heading;
    update();
  };
  const made = element("th", { className: alignment(column) }, element("button", { onclick }, column.heading));
  if (state.sort === column.heading) made.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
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
  const shownColumns = columns();
  const first = state.page * ROWS_PER_PAGE;
  const rows = state.shown.slice(first, first + ROWS_PER_PAGE).map((scan) => {
    const row = element("tr", { onclick: () => select(scan) }, ...shownColumns.map((column) => cell(column, scan)));
    if (scan.error) row.firstChild.classList.add("error");
    if (scan === state.selected) row.setAttribute("aria-current", "true");
    return row;
  });
  byId("scans").tHead.replaceChildren(element("tr", {}, ...shownColumns.map(heading)));
  byId("scans").tBodies[0].replaceChildren(...rows);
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
  canvas.onclick = (event) => nearest(event) && select(nearest(event).scan);
  canvas.onmousemove = (event) => {
    const dot = nearest(event);
    canvas.title = dot ? `${dot.scan.name}: ${dot.measure.volume.toFixed(1)} ml` : "";
  };
  organ.canvas = canvas;
  byId("plots").append(element("div", {}, swatch(organ), organ.name), canvas);
}

const swatch = (organ) => element("span", { style: `color: rgb(${organ.colour})` }, "■ ");

function drawPlot(organ) {
  const { canvas } = organ;
  canvas.hidden = canvas.previousSibling.hidden = organ !== (chosenOrgan() ?? organ);
  if (canvas.hidden) return;
  const [width, height, margin] = [canvas.clientWidth, 26, 14];
  [canvas.width, canvas.height] = [width * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (volume) => margin + (volume / organ.most) * (width - 3 * margin);

  pen.fillStyle = "#8884";
  pen.fillRect(margin, height, width - 3 * margin, 1);
  pen.fillRect(x(organ.low), 1, x(organ.high) - x(organ.low), height - 1);
  Object.assign(pen, { fillStyle: "#888", font: "10px system-ui", textAlign: "center" });
  const power = 10 ** Math.floor(Math.log10(organ.most / 4));
  const step = power * [5, 2, 1].find((factor) => factor === 1 || power * factor <= organ.most / 4);
  for (let tick = 0; tick * step <= organ.most; tick++) {
    pen.fillText(tick ? +(tick * step).toPrecision(3) : "0 ml", x(tick * step), height + 11);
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

// One scan

function drawDetail() {
  const scan = state.selected;
  if (!scan) return byId("detail").replaceChildren();
  const line = (text, className = "") => element("p", { className }, text);
  const parts = [element("h2", {}, scan.name), line(scan.source + (scan.model ? `, model ${scan.model}` : ""), "quiet")];
  if (scan.error) parts.push(line(scan.error, "error"));
  if (scan.preview) {
    const picture = element("img", { src: scan.preview, alt: `Views of ${scan.name} with outlines` });
    picture.onerror = () => picture.replaceWith(line("The preview is missing: keep this page beside the folder previews."));
    parts.push(element("a", { href: scan.preview, target: "_blank" }, picture));
  }
  if (scan.measures.length) {
    const own = [...measureColumns((measure) => measure), { heading: "Flags", value: (measure) => measure.flags.join(", ") }];
    const headings = own.map((column) => element("th", { className: alignment(column) }, column.heading));
    const rows = scan.measures.map((measure) => {
      const organ = cohort.organs[measure.organ];
      return element("tr", {}, element("td", {}, swatch(organ), organ.name), ...own.map((column) => cell(column, measure)));
    });
    const head = element("thead", {}, element("tr", {}, element("th", {}, "Organ"), ...headings));
    parts.push(element("table", {}, head, element("tbody", {}, ...rows)));
  }
  parts.push(...scan.notes.map((note) => line(`Note: ${note}`)));
  parts.push(...Object.entries(scan.tags).map(([tag, value]) => line(`${TAG_HEADINGS[tag]}: ${value}`, "quiet")));
  byId("detail").replaceChildren(...parts);
}

// What the user does

function select(scan) {
  state.selected = scan;
  state.page = Math.max(0, Math.floor(state.shown.indexOf(scan) / ROWS_PER_PAGE));
  drawTable();
  drawDetail();
  cohort.organs.forEach(drawPlot);
}

function update() {
  const words = byId("find").value.toLowerCase().split(/\s+/);
  const [organ, flag] = [chosenOrgan(), byId("flag").value];
  const column = columns().find((each) => each.heading === state.sort);
  state.shown = cohort.scans.filter((scan) => passesFilters(scan, words, organ, flag));
  if (column) state.shown = sorted(state.shown, column);
  select(state.shown[0]);
}

function turnPage(by) {
  select(state.shown[(state.page + by) * ROWS_PER_PAGE]);
}

function stepWithArrowKeys(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const next = step && event.target.tagName !== "SELECT" && state.shown[state.shown.indexOf(state.selected) + step];
  if (!next) return;
  event.preventDefault();
  select(next);
  document.querySelector("[aria-current]").scrollIntoView({ block: "nearest" });
}

function start() {
  cohort.scans.forEach((scan, index) => {
    scan.measures = scan.measures.map(readMeasure);
    scan.byOrgan = Object.fromEntries(scan.measures.map((measure) => [measure.organ, measure]));
    scan.text = [scan.name, scan.source, ...Object.values(scan.tags)].join(" ").toLowerCase();
    scan.jitter = (0.5 + index * 0.618) % 1;
  });
  cohort.organs.forEach(markOutliers);
  cohort.organs.forEach(addPlot);

  const counts = new Map();
  for (const flag of cohort.scans.flatMap((scan) => flagsOf(scan))) counts.set(flag, (counts.get(flag) ?? 0) + 1);
  const total = `${cohort.scans.length} scan${cohort.scans.length === 1 ? "" : "s"}`;
  byId("summary").textContent = [total, ...[...counts].map(([flag, count]) => `${flag}: ${count}`)].join(" · ");
  byId("organ").append(...cohort.organs.map((organ) => new Option(organ.name, organ.index)));
  byId("flag").append(...["any flag", "no flag", ...counts.keys(), "with a note"].map((flag) => new Option(flag)));

  byId("find").oninput = byId("organ").onchange = byId("flag").onchange = update;
  byId("previous").onclick = () => turnPage(-1);
  byId("next").onclick = () => turnPage(1);
  document.onkeydown = stepWithArrowKeys;
  window.onresize = () => cohort.organs.forEach(drawPlot);
  update();
}

start();
