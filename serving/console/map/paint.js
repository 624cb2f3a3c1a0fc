// What is drawn on a map's canvases. A view gives the pen, the floor, the colours, and pixels for metres.

import { shortened } from "../ui/format.js";
import { labelSpot, toPoint } from "./geometry.js";
import { planMatrix } from "./placement.js";

export const floorOf = (thing) => thing.floor ?? 0;
export const cellsOn = (cells, floor) => cells.filter((cell) => (cell[2] ?? 0) === floor);
export const zonesOn = (zones, floor) => zones.filter((zone) => (zone.floor ?? floor) === floor);

export function disc(pen, x, y, radius) {
  pen.moveTo(x + radius, y);
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

export function shape({ pen }, trace, { fill, stroke, width = 1, alpha = 1, dash = [], rule }) {
  pen.beginPath();
  trace();
  Object.assign(pen, { globalAlpha: alpha, fillStyle: fill, strokeStyle: stroke, lineWidth: width });
  pen.setLineDash(dash);
  if (fill) pen.fill(rule);
  if (stroke) pen.stroke();
  pen.globalAlpha = 1;
  pen.setLineDash([]);
}

export function line({ pen, px, py }, points) {
  points.forEach(({ x, y }, at) => pen[at ? "lineTo" : "moveTo"](px(x), py(y)));
}

/** A label that would cover an earlier one, or that is wider than `roomPx`, is left out. */
export function label({ pen, colours, labels }, name, x, y, colour, { align = "center", roomPx = Infinity } = {}) {
  const text = shortened(name);
  pen.font = "600 12px system-ui, sans-serif";
  const width = pen.measureText(text).width;
  const left = align === "center" ? x - width / 2 : x;
  if (width > roomPx) return;
  if (labels.some((other) => Math.abs(other.y - y) < 14 && left < other.right + 4 && other.left < left + width + 4)) return;
  labels.push({ y, left, right: left + width });
  Object.assign(pen, { textAlign: "left", lineWidth: 3.5, strokeStyle: colours.paper, fillStyle: colour });
  pen.strokeText(text, left, y);
  pen.fillText(text, left, y);
}

export function paintGrid(view) {
  const { pen, px, py, scale, width, height, colours } = view;
  const stepM = 10 ** Math.ceil(Math.log10(14 / scale));
  const step = stepM * scale;
  shape(view, () => {
    for (let x = px(0) % step; x < width; x += step) pen.rect(Math.round(x), 0, 1, height);
    for (let y = py(0) % step; y < height; y += step) pen.rect(0, Math.round(y), width, 1);
  }, { fill: colours.grid });
}

export function paintPlan({ pen, px, py, scale, colours }, plan, picture) {
  const { a, b, c, d, e, f } = new DOMMatrix([scale, 0, 0, -scale, px(0), py(0)]).multiply(planMatrix(plan));
  pen.save();
  pen.transform(a, b, c, d, e, f);
  pen.fillStyle = colours.paper;
  pen.fillRect(0, 0, plan.width_px, plan.height_px);
  Object.assign(pen, { globalAlpha: 0.34, imageSmoothingQuality: "high" }); // faint, so that devices stand out
  pen.drawImage(picture, 0, 0);
  pen.restore();
}

/** The plan of a site that has none: the ground that its survey covers. */
export function paintFootprint(view, { cells, cell_m: cellM }) {
  const { pen, px, py, scale, colours } = view;
  const half = (cellM / 2 + 0.75) * scale;
  for (const [edge, fill] of [[1.5, colours.wall], [0, colours.paper]]) {
    pen.fillStyle = fill;
    const side = Math.ceil(2 * (half + edge));
    for (const [x, y] of cellsOn(cells, view.floor)) pen.fillRect(px(x) - side / 2, py(y) - side / 2, side, side);
  }
}

/** Squares in the colour that each one's value gives. */
export function paintCells({ pen, px, py, scale, floor }, cells, cellM, colourOf) {
  const half = cellM / 2;
  for (const [x, y, , value] of cellsOn(cells, floor)) {
    const [left, top, right, bottom] = [px(x - half), py(y + half), px(x + half), py(y - half)].map(Math.round);
    const gap = cellM * scale > 9 ? 1 : 0;
    pen.fillStyle = colourOf(value);
    pen.fillRect(left, top, right - left - gap || 1, bottom - top - gap || 1);
  }
}

export function paintCoverage(view, { cells, cell_m: cellM }) {
  const tint = (scans) => `rgb(13 148 136 / ${Math.min(0.14 + 0.09 * Math.log2(scans), 0.6)})`;
  paintCells(view, cells, cellM, tint);
}

export function paintZones(view, drawn, learned) {
  const { pen, px, py, floor, colours } = view;
  const here = zonesOn(drawn, floor);
  for (const zone of here) {
    const rings = [zone.outline, ...(zone.holes ?? [])].map((ring) => ring.map(toPoint));
    const trace = () => {
      for (const ring of rings) {
        line(view, ring);
        pen.closePath();
      }
    };
    shape(view, trace, { fill: colours.zone, alpha: 0.025, rule: "evenodd" }); // faint, since zones lie within zones
    shape(view, trace, { stroke: colours.zone, alpha: 0.55, width: view.scale > 8 ? 1 : 0.6 });
  }
  for (const zone of here) {
    const { x, y, widthM } = labelSpot(zone);
    label(view, zone.name, px(x), py(y), colours.zone, { roomPx: 1.5 * widthM * view.scale });
  }
  for (const zone of learned) {
    if (zone.x !== null && floorOf(zone) === floor && !drawn.some(({ name }) => name === zone.name)) {
      label(view, zone.name, px(zone.x), py(zone.y), colours.faint);
    }
  }
}

export function paintAnchors(view, anchors, { named = view.scale > 80 } = {}) {
  const { pen, px, py, scale, floor, colours } = view;
  const here = anchors.filter((anchor) => anchor.x !== null && floorOf(anchor) === floor);
  const size = scale > 15 ? 5 : 3.5;
  shape(view, () => {
    for (const { x, y } of here) {
      [[0, size], [size, 0], [0, -size], [-size, 0]].forEach(([across, down], at) =>
        pen[at ? "lineTo" : "moveTo"](px(x) + across, py(y) + down));
      pen.closePath();
    }
  }, { fill: colours.anchor, stroke: colours.paper });
  if (named) for (const { name, x, y } of here) label(view, name, px(x) + 11, py(y), colours.anchor, { align: "left" });
}

/** The points that have been picked, joined in order. */
export function paintPicked(view, points, colour = view.colours.pick) {
  shape(view, () => line(view, points), { stroke: colour, width: 3 });
  const dots = () => points.forEach(({ x, y }) => disc(view.pen, view.px(x), view.py(y), 6));
  shape(view, dots, { fill: colour, stroke: view.colours.paper, width: 2 });
}
