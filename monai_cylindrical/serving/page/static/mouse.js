// What the mouse does in a view.

import { clickAt } from "./actions.js";
import { commit } from "./editing.js";
import { refuse, tell } from "./messages.js";
import { enclose, sweep } from "./shapes.js";
import { changed, needOrgan, organOf, set, state } from "./state.js";
import { Stroke } from "./stroke.js";

/** @import {Plane, Point} from "./plane.js" */
/** @import {OpenScan} from "./state.js" */
/** @import {View} from "./view.js" */
/** @typedef {{move: (event: PointerEvent) => void, end?: () => void, cancel?: () => void}} Drag */

const [LEFT, MIDDLE, RIGHT] = [0, 1, 2];
/** A wheel's notch is more than this, and a touchpad adds up to it. */
const WHEEL_PIXELS = 30;
const ZOOM_A_PIXEL = 0.002;
const WINDOW_A_PIXEL = 0.004;
/** A press that moves less than this many pixels is a click. */
const STILL = 4;

let spaceHeld = false;
for (const type of /** @type {const} */ (["keydown", "keyup"])) {
  addEventListener(type, (event) => {
    if (event.key === " ") spaceHeld = type === "keydown";
  });
}
addEventListener("blur", () => {
  spaceHeld = false;
});

export class Mouse {
  /** @type {Drag | null} */
  drag = null;
  wheeled = 0;

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    const { marks } = view;
    marks.oncontextmenu = (event) => event.preventDefault();
    marks.onpointerdown = (event) => this.press(event);
    marks.onpointermove = (event) => this.move(event);
    marks.onpointerup = () => this.release("end");
    marks.onpointercancel = () => this.release("cancel");
    marks.onpointerleave = () => {
      view.pointer = null;
      set({ hovered: null });
    };
    marks.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    addEventListener("keydown", (event) => event.key === "Escape" && this.release("cancel"));
  }

  /** In the slice's pixels. @param {Plane} plane @param {MouseEvent} event @returns {Point} */
  pointOf(plane, event) {
    const { left, top } = this.view.marks.getBoundingClientRect();
    const onScreen = { x: event.clientX - left, y: event.clientY - top };
    const { x, y } = this.view.screenFromPixel(plane).inverse().transformPoint(onScreen);
    return { x, y };
  }

  /** @param {PointerEvent} event */
  press(event) {
    const { scan, tool } = state;
    if (!scan || this.drag) return;
    event.preventDefault();
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    this.view.marks.setPointerCapture(event.pointerId);
    const plane = scan.planes[this.view.orientation];
    try {
      if (event.button === MIDDLE || spaceHeld) this.drag = this.panning(plane, event);
      else if (event.button === RIGHT) this.drag = this.windowing(scan, plane, event);
      else if (event.button !== LEFT) return;
      else if (tool === "move") this.drag = this.pointing(scan, plane);
      else if (tool === "add" || tool === "remove") this.click(scan, plane, event);
      else this.drag = this.drawing(scan, plane, event);
      this.move(event);
    } catch (error) {
      refuse(error);
    }
  }

  /** @param {PointerEvent} event */
  move(event) {
    if (!state.scan) return;
    this.view.pointer = this.pointOf(state.scan.planes[this.view.orientation], event);
    const path = event.getCoalescedEvents?.() ?? [];
    for (const each of path.length ? path : [event]) this.drag?.move(each);
    set({ hovered: this.view.orientation });
  }

  /** @param {"end" | "cancel"} how */
  release(how) {
    if (!this.drag) return;
    this.drag[how]?.();
    this.drag = null;
    this.view.line = [];
    set({ drawing: false });
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    event.preventDefault();
    if (!state.scan) return;
    const plane = state.scan.planes[this.view.orientation];
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_PIXELS);
    if (event.ctrlKey || event.metaKey) {
      this.view.zoomBy(plane, Math.exp(-pixels * ZOOM_A_PIXEL), this.pointOf(plane, event));
      return;
    }
    this.wheeled += pixels;
    if (Math.abs(this.wheeled) < WHEEL_PIXELS) return;
    const step = Math.sign(this.wheeled) * (plane.through.reversed ? -1 : 1);
    this.wheeled = 0;
    this.view.goTo(state.scan.cursor[plane.axis] + step);
  }

  /** @param {OpenScan} scan @param {Plane} plane @param {MouseEvent} event */
  voxelOf(scan, plane, event) {
    return plane.voxelAt(this.pointOf(plane, event), scan.cursor[plane.axis]);
  }

  /** @param {OpenScan} scan @param {Plane} plane @param {PointerEvent} event */
  click(scan, plane, event) {
    if (!plane.holds(this.pointOf(plane, event))) return;
    const voxel = this.voxelOf(scan, plane, event);
    if (this.view.orientation === state.main) scan.cursor = [...voxel];
    clickAt(scan, voxel, (state.tool === "add") !== event.shiftKey).catch(refuse);
  }

  /** @param {Plane} plane @param {PointerEvent} start @returns {Drag} */
  panning(plane, start) {
    let last = start;
    return {
      move: (event) => {
        this.view.pan(plane, event.clientX - last.clientX, event.clientY - last.clientY);
        last = event;
      },
    };
  }

  /** @param {OpenScan} scan @param {Plane} plane @returns {Drag} */
  pointing(scan, plane) {
    return {
      move: (event) => {
        scan.cursor = this.voxelOf(scan, plane, event);
      },
    };
  }

  /** A drag sets the window, and a click moves the cross. */
  windowing(/** @type {OpenScan} */ scan, /** @type {Plane} */ plane, /** @type {PointerEvent} */ start) {
    const { level, width } = scan.window;
    let moved = false;
    return {
      move: (/** @type {PointerEvent} */ event) => {
        const [x, y] = [event.clientX - start.clientX, event.clientY - start.clientY];
        moved ||= Math.hypot(x, y) >= STILL;
        if (!moved) return;
        scan.window = {
          name: "",
          level: level + y * width * WINDOW_A_PIXEL,
          width: width * Math.exp(x * WINDOW_A_PIXEL),
        };
      },
      end: () => {
        if (!moved) scan.cursor = this.voxelOf(scan, plane, start);
      },
    };
  }

  /** @param {OpenScan} scan @param {Plane} plane @param {PointerEvent} start @returns {Drag} */
  drawing(scan, plane, start) {
    const { view } = this;
    const outlined = state.tool === "outline";
    const erases = (state.tool === "eraser") !== start.shiftKey;
    const slice = scan.cursor[plane.axis];
    const stroke = new Stroke(scan.layers, plane, slice, needOrgan().id, erases);
    let last = this.pointOf(plane, start);
    set({ drawing: true, showsLabels: true });
    return {
      move: (event) => {
        const point = this.pointOf(plane, event);
        if (outlined) view.line.push(point);
        else sweep(plane, last, point, state.brushMm / 2, stroke.cover);
        last = point;
      },
      end: () => {
        if (outlined) enclose(plane, view.line, stroke.cover);
        const edit = stroke.finish(outlined);
        if (edit?.whole?.length && !outlined)
          tell("Paint every part of it in this slice: the rest counts as background.");
        if (edit) commit(scan, edit);
        else if (stroke.passedOver)
          tell(`Only the chosen class is erased. That is ${organOf(stroke.passedOver)?.name}.`);
        else if (outlined && !erases) tell("Hold the button down and draw around the organ.");
        if (edit && outlined && view.orientation === state.main) scan.cursor = plane.voxelAt(middle(view.line), slice);
        changed();
      },
      cancel: () => stroke.cancel(),
    };
  }
}

/** @param {Point[]} points */
function middle(points) {
  const mean = (/** @type {"x" | "y"} */ axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length;
  return { x: mean("x"), y: mean("y") };
}
