// A small map inside a page, which colours squares of the site from yellow to red.

import { el } from "../ui/dom.js";
import { FloorMap } from "./floormap.js";
import { toPoint } from "./geometry.js";
import { cellsOn, paintCells } from "./paint.js";

const heat = (share) => `hsl(${52 - 52 * share} 92% ${76 - 38 * share}% / 0.9)`;

export const heatLegend = (most) => el("span.legend.note", {}, "0", el("i.ramp"), most);

export class CellMap extends FloorMap {
  constructor(context, details, name) {
    super(context, details, name);
    this.leaflet.scrollWheelZoom.disable(); // the wheel scrolls the page
    if (L.Browser.mobile) this.leaflet.dragging.disable();
  }

  /** `shareOf` gives 0 to 1 for a cell's value. */
  showCells(cells, cellM, shareOf) {
    this.paintStill = (view) => paintCells(view, cells, cellM, (value) => heat(Math.min(shareOf(value), 1)));
    this.otherPoints = () => cells.map(toPoint);
    for (const [, , floor] of cells) this.addFloor(floor ?? 0);
    if (cells.length && !cellsOn(cells, this.floor).length) this.setFloor(cells[0][2] ?? 0);
    this.refit();
    this.redraw();
  }
}
