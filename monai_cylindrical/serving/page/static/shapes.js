// The pixels of a slice that a brush or an outline covers: those whose middles lie inside it.

/** @import {Plane, Point} from "./plane.js" */
/** @typedef {(column: number, row: number) => void} Visit */

/**
 * A brush that is round in millimetres, moved in a line. However small, it covers the pixels that it passes through.
 * @param {Plane} plane @param {Point} from @param {Point} to @param {number} radiusMm @param {Visit} visit
 */
export function sweep(plane, from, to, radiusMm, visit) {
  const { a: columnMm, c: shearMm, d: rowMm } = plane.mmFromPixel;
  const way = plane.mmFromPixel.transformPoint({ x: to.x - from.x, y: to.y - from.y });
  const squaredLength = way.x ** 2 + way.y ** 2 || 1;
  const rows = radiusMm / rowMm;
  const columns = (radiusMm + Math.abs(shearMm) * rows) / columnMm;
  const [firstRow, endRow] = span(from.y, to.y, rows, plane.height);
  const [firstColumn, endColumn] = span(from.x, to.x, columns, plane.width);
  for (let row = firstRow; row < endRow; row++) {
    for (let column = firstColumn; column < endColumn; column++) {
      const down = row + 0.5 - from.y;
      const x = (column + 0.5 - from.x) * columnMm + down * shearMm;
      const y = down * rowMm;
      const along = Math.min(Math.max((x * way.x + y * way.y) / squaredLength, 0), 1);
      if ((x - along * way.x) ** 2 + (y - along * way.y) ** 2 <= radiusMm ** 2) visit(column, row);
    }
  }
  const steps = Math.ceil(Math.hypot(to.x - from.x, to.y - from.y)) || 1;
  for (let step = 0; step <= steps; step++) {
    const point = { x: from.x + ((to.x - from.x) * step) / steps, y: from.y + ((to.y - from.y) * step) / steps };
    if (plane.holds(point)) visit(Math.floor(point.x), Math.floor(point.y));
  }
}

/**
 * The inside of a closed line. Where the line overshoots its own start, the overlap counts as inside too.
 * @param {Plane} plane @param {Point[]} line @param {Visit} visit
 */
export function enclose(plane, line, visit) {
  for (let row = 0; row < plane.height; row++) {
    const y = row + 0.5;
    const crossings = line.flatMap((from, n) => {
      const to = line[(n + 1) % line.length];
      if (from.y <= y === to.y <= y) return [];
      return [{ x: from.x + ((y - from.y) / (to.y - from.y)) * (to.x - from.x), turn: Math.sign(to.y - from.y) }];
    });
    crossings.sort((one, other) => one.x - other.x);
    let winding = 0;
    crossings.forEach(({ x, turn }, n) => {
      winding += turn;
      if (!winding) return;
      const end = Math.min(Math.round(crossings[n + 1].x), plane.width);
      for (let column = Math.max(Math.round(x), 0); column < end; column++) visit(column, row);
    });
  }
}

/** @param {number} one @param {number} other @param {number} margin @param {number} size */
function span(one, other, margin, size) {
  const [low, high] = [Math.min(one, other) - margin, Math.max(one, other) + margin];
  return [Math.max(Math.floor(low), 0), Math.min(Math.ceil(high), size)];
}
