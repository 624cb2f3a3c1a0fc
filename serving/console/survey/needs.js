// Survey: where more of it would help most.

import { cellsOn, disc, floorOf, shape } from "../map/paint.js";
import { watch } from "../server/feed.js";
import { note } from "../ui/blocks.js";
import { button } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";

/** Gives the list, and what it draws on the map. */
export function needList(map, details, suggestions) {
  const node = el("div.stack");
  const here = () => suggestions.value.filter((place) => floorOf(place) === map.floor);
  const item = (place, at) => button([el("span.number.need", {}, at + 1), el("span", {}, place.why)], () => map.centreOn(place), "item");
  const none = () => {
    const { survey, survey_current: mapped } = details.value;
    if (!mapped) return note("The survey has changed, and the map does not show that until a job has redrawn it.");
    if (cellsOn(survey.cells, map.floor).length) return note("No place on this floor stands out.");
    return note("Everywhere on this floor, so far. Stand every 2 to 3 m and in each doorway, then add a few walks.");
  };
  watch([suggestions, details, map], () => {
    fill(node, !map.roomsOnly && [el("h2", {}, "Where more would help most"), here().length ? el("div.list", {}, here().map(item)) : none()]);
    map.redraw({ still: false });
  });
  return { node, paint: (view) => here().forEach((place, at) => paintRing(view, place, at + 1)) };
}

function paintRing(view, { x, y }, number) {
  const { pen, px, py, scale, colours } = view;
  shape(view, () => disc(pen, px(x), py(y), Math.max(16, 1.5 * scale)), { stroke: colours.anchor, width: 2, dash: [5, 5] });
  shape(view, () => disc(pen, px(x), py(y), 11), { fill: colours.anchor });
  Object.assign(pen, { fillStyle: "#fff", font: "700 12px system-ui, sans-serif", textAlign: "center" });
  pen.fillText(number, px(x), py(y) + 1);
}
