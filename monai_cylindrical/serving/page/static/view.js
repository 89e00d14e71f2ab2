// One of the three views: a slice at its zoom, with the marks over it and the rail of slices under it.

import { byId, cssColour, fill, find, make, pen } from "./dom.js";
import { SlicePictures } from "./pictures.js";
import { clamp, ORIENTATIONS, SIDES } from "./plane.js";
import { changed, organOf, set, state } from "./state.js";

/** @import {Orientation, Plane, Point} from "./plane.js" */
/** @import {OpenScan} from "./state.js" */

const MOST_ZOOM = 30;
const FILLED = 0.96;
const CROSS_GAP = 14;
const RULERS_MM = [1, 2, 5, 10, 20, 50, 100, 200];

export class View {
  zoom = 1;
  /** From the middle of the slice to the middle of the view. */
  panMm = { x: 0, y: 0 };
  /** Where the mouse is, in the slice's pixels. @type {Point | null} */
  pointer = null;
  /** The outline that is being drawn. @type {Point[]} */
  line = [];
  /** @type {SlicePictures | null} */
  pictures = null;
  size = { width: 1, height: 1 };
  drawnWith = "";
  markedWith = "";

  /** @param {Orientation} orientation */
  constructor(orientation) {
    this.orientation = orientation;
    const template = find("#view", HTMLTemplateElement).content.cloneNode(true);
    this.element = find(".view", HTMLElement, /** @type {DocumentFragment} */ (template));
    this.element.id = orientation;
    this.canvas = find(".slice", HTMLCanvasElement, this.element);
    this.marks = find(".marks", HTMLCanvasElement, this.element);
    this.slider = find("input", HTMLInputElement, this.element);
    this.slider.ariaLabel = `${orientation} slice`;
    this.slider.oninput = () => this.goTo(this.slider.valueAsNumber);
    this.part("name").textContent = orientation;
    this.part("enlarge").onclick = () => set({ main: orientation });
    const { columns, rows } = ORIENTATIONS[orientation];
    ["left", "right", "top", "bottom"].forEach((side, n) => {
      this.part(side).textContent = (SIDES[columns] + SIDES[rows])[n];
    });
    byId("views").append(this.element);
    new ResizeObserver(([{ contentRect }]) => {
      this.size = { width: contentRect.width, height: contentRect.height };
      this.draw();
    }).observe(this.canvas);
  }

  /** @param {string} name */
  part(name) {
    return find(`.${name}`, HTMLElement, this.element);
  }

  /** @param {number} slice */
  goTo(slice) {
    if (!state.scan || state.drawing) return;
    const { axis, depth } = state.scan.planes[this.orientation];
    state.scan.cursor[axis] = clamp(slice, 0, depth - 1);
    changed();
  }

  fit() {
    this.zoom = 1;
    this.panMm = { x: 0, y: 0 };
    changed();
  }

  /** Screen pixels to a millimetre. @param {Plane} plane */
  scale({ mmFromPixel: { a, c, d }, width, height }) {
    const fitted = Math.min(this.size.width / (a * width + Math.abs(c) * height), this.size.height / (d * height));
    return FILLED * this.zoom * fitted;
  }

  /** @param {Plane} plane */
  screenFromPixel(plane) {
    return new DOMMatrix()
      .translate(this.size.width / 2, this.size.height / 2)
      .scale(this.scale(plane))
      .translate(-this.panMm.x, -this.panMm.y)
      .multiply(plane.mmFromPixel)
      .translate(-plane.width / 2, -plane.height / 2);
  }

  /** @param {Plane} plane @param {number} x @param {number} y In screen pixels. */
  pan(plane, x, y) {
    this.panMm = { x: this.panMm.x - x / this.scale(plane), y: this.panMm.y - y / this.scale(plane) };
    changed();
  }

  /** @param {Plane} plane @param {number} factor @param {Point} fixed The pixel of the slice that stays in place. */
  zoomBy(plane, factor, fixed) {
    const before = this.screenFromPixel(plane).transformPoint(fixed);
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    const after = this.screenFromPixel(plane).transformPoint(fixed);
    this.pan(plane, before.x - after.x, before.y - after.y);
    if (this.zoom === 1) this.fit();
  }

  draw() {
    const { scan } = state;
    this.element.classList.toggle("main", state.main === this.orientation);
    if (!scan) {
      this.pictures = null;
      return;
    }
    const plane = scan.planes[this.orientation];
    if (this.pictures?.scan !== scan) {
      this.pictures = new SlicePictures(scan, plane);
      this.fit();
    }
    const matrix = this.screenFromPixel(plane);
    const drawnWith = [matrix, devicePixelRatio, state.showsLabels, state.showsDoubt].join();
    if (this.pictures.update() || drawnWith !== this.drawnWith) this.drawSlice(this.pictures, matrix);
    this.drawnWith = drawnWith;
    const { tool, label, brushMm } = state;
    const markedWith = JSON.stringify([drawnWith, scan.cursor, scan.layers.clicks, this.pointer, tool, label, brushMm]);
    if (markedWith + this.line.length !== this.markedWith) this.drawMarks(scan, plane, matrix);
    this.markedWith = markedWith + this.line.length;
    this.drawRail(scan, plane);
  }

  /** A canvas's pen, wiped, whose unit is a screen pixel. @param {HTMLCanvasElement} canvas */
  wiped(canvas) {
    const [width, height] = [this.size.width, this.size.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = pen(canvas);
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  /** @param {SlicePictures} pictures @param {DOMMatrix} matrix */
  drawSlice({ greys, labels, doubt, borders }, matrix) {
    const context = this.wiped(this.canvas);
    context.save();
    context.transform(matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f);
    context.drawImage(greys.canvas, 0, 0);
    if (state.showsDoubt) context.drawImage(doubt.canvas, 0, 0);
    if (!state.showsLabels) return;
    context.imageSmoothingEnabled = false;
    context.drawImage(labels.canvas, 0, 0);
    context.restore();
    for (const [label, border] of borders) {
      const organ = organOf(label);
      const onScreen = new Path2D();
      onScreen.addPath(border, matrix);
      context.strokeStyle = organ ? cssColour(organ) : "white";
      context.stroke(onScreen);
    }
  }

  /** @param {OpenScan} scan @param {Plane} plane @param {DOMMatrix} matrix */
  drawMarks(scan, plane, matrix) {
    const context = this.wiped(this.marks);
    const organ = organOf();
    /** @param {string} colour @param {number} width @param {string} path */
    const trace = (colour, width, path) => {
      Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke(new Path2D(path));
    };
    /** @param {Point} centre @param {number} r */
    const circle = ({ x, y }, r) => `M${x - r} ${y}a${r} ${r} 0 0 0 ${2 * r} 0a${r} ${r} 0 0 0 ${-2 * r} 0`;
    /** @param {string} colour @param {string} path */
    const edged = (colour, path) => {
      trace("#000a", 3.5, path);
      trace(colour, 1.5, path);
    };

    const { x, y } = matrix.transformPoint(plane.pointOf(scan.cursor));
    const { width, height } = this.size;
    const cross = `M0 ${y}H${x - CROSS_GAP}M${x + CROSS_GAP} ${y}H${width}M${x} 0V${y - CROSS_GAP}M${x} ${y + CROSS_GAP}`;
    trace("#7cc4ff66", 1, `${cross}V${height}`);

    for (const [label, ...voxel] of state.showsLabels ? scan.layers.clicks : []) {
      if (voxel[plane.axis] !== scan.cursor[plane.axis]) continue;
      const at = matrix.transformPoint(plane.pointOf(voxel));
      edged("white", `${circle(at, 7)}M${at.x - 4} ${at.y}h8${label ? "m-4 -4v8" : ""}`);
    }
    const colour = organ && state.tool !== "eraser" ? cssColour(organ) : "white";
    if (this.line.length) {
      const points = this.line.map((point) => matrix.transformPoint(point));
      const path = `M${points.map((point) => `${point.x} ${point.y}`).join("L")}`;
      Object.assign(context, { fillStyle: "#fff2" }).fill(new Path2D(path));
      edged(colour, path);
    }
    if (this.pointer && ["brush", "eraser"].includes(state.tool)) {
      edged(colour, circle(matrix.transformPoint(this.pointer), (this.scale(plane) * state.brushMm) / 2));
    }
    const rulerMm = RULERS_MM.findLast((mm) => mm * this.scale(plane) < width / 5) ?? RULERS_MM[0];
    this.part("ruler").textContent = `${rulerMm} mm`;
    this.part("ruler").style.width = `${rulerMm * this.scale(plane)}px`;
  }

  /** The slider, with a tick at each whole slice of the chosen class and at each slice worth painting. */
  drawRail(/** @type {OpenScan} */ scan, /** @type {Plane} */ { axis, depth }) {
    const slice = scan.cursor[axis];
    const whole = scan.layers.wholeSlices(state.label, axis);
    const worth = scan.doubt?.axis === axis ? scan.doubt.slices.filter((index) => !whole.includes(index)) : [];
    Object.assign(this.slider, { max: depth - 1, value: slice });
    fill(this.part("number"), [slice, depth], () => [new Text(`${slice + 1} / ${depth}`)]);
    this.element.classList.toggle("whole", whole.includes(slice));
    /** @param {number} index @param {string} className @param {string} meaning */
    const tick = (index, className, meaning) => {
      const title = `Slice ${index + 1}: ${meaning}`;
      const element = make("button", { className, title, tabIndex: -1, onclick: () => this.goTo(index) });
      element.style.left = `${(100 * index) / Math.max(depth - 1, 1)}%`;
      return element;
    };
    fill(this.part("ticks"), [whole, worth, depth], () => [
      ...whole.map((index) => tick(index, "painted", "painted")),
      ...worth.map((index) => tick(index, "worth", "worth painting")),
    ]);
  }
}
