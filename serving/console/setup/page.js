// Set-up: the steps from an empty site to a model, beside the map.

import { collectorsPart } from "./collectors.js";
import { badge, el, fill } from "../ui/dom.js";
import { filesPart } from "./files.js";
import { FloorMap } from "../map/floormap.js";
import { siteDetails } from "../server/jobs.js";
import { paintCoverage, paintPicked } from "../map/paint.js";
import { Picker } from "../map/picker.js";
import { plansPart } from "./plans.js";
import { zonesPart } from "./zones.js";

const STEPS = [
  ["plan", "Floor plan", plansPart, ({ plans }) => plans.length && plans.every((plan) => plan.placement)],
  ["zones", "Zones", zonesPart, ({ zones }) => zones.length],
  ["collectors", "Collectors", collectorsPart, () => false],
  ["files", "Survey files", filesPart, ({ survey }) => survey.dataset],
];

export async function setupPage(view, context) {
  const map = new FloorMap(context, await siteDetails(context, (details) => map.setDetails(details)));
  const picker = new Picker(map);
  const reload = async () => map.setDetails(await context.api.get());
  const parts = STEPS.map(([key, title, part, isDone], at) => {
    const mark = el("span");
    const { node, refresh } = part(context, { map, picker, reload });
    const summary = el("summary", {}, el("span.number", {}, at + 1), el("span", {}, title), mark);
    return {
      node: el("details.step", { name: "step", open: key === (context.part ?? "plan") }, summary, el("div.stack", {}, node)),
      refresh: () => (fill(mark, Boolean(isDone(map.details)) && badge("done", "good")), refresh?.()),
    };
  });
  map.onFloor = () => parts.forEach((part) => part.refresh());
  map.onFloor();
  map.paintStill = (canvas) => paintCoverage(canvas, map.details.survey);
  map.paintMoving = (canvas) => paintPicked(canvas, picker.points);
  fill(view, el("div.split", {}, el("div.stage", {}, map.node), el("aside", {}, el("h1", {}, "Set-up"), parts.map((part) => part.node))));
}
