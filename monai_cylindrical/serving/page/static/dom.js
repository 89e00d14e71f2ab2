// Making and finding elements. Text only ever goes in as text, so a name cannot become markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @template {Element} Kind
 * @param {string} selector
 * @param {new () => Kind} kind
 * @param {ParentNode} [parent]
 */
export function find(selector, kind, parent = document) {
  const element = parent.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @param {string} id */
export const byId = (id) => find(`#${id}`, HTMLElement);

/** @param {HTMLCanvasElement} canvas */
export const pen = (canvas) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @param {import("./types.js").Organ} organ */
export const cssColour = (organ) => `rgb(${organ.colour.join(" ")})`;

/** @param {import("./types.js").Organ} organ */
export function swatch(organ) {
  const element = make("span", { className: "swatch" });
  element.style.background = cssColour(organ);
  return element;
}

/** @param {number} ml */
export const volumeText = (ml) => `${ml < 10 ? ml.toFixed(1) : Math.round(ml).toLocaleString("en")} ml`;

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @type {WeakMap<Element, string>} */
const filledFrom = new WeakMap();

/**
 * Replace an element's children, but only if what they show has changed. That keeps focus and hovering.
 * @param {Element} parent @param {unknown} shown @param {() => Node[]} children
 */
export function fill(parent, shown, children) {
  const text = JSON.stringify(shown);
  if (filledFrom.get(parent) === text) return;
  filledFrom.set(parent, text);
  parent.replaceChildren(...children());
}
