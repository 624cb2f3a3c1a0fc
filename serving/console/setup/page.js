// Set-up: the steps from an empty site to a model, beside the map.

import { FloorMap } from "../map/floormap.js";
import { paintCoverage } from "../map/paint.js";
import { Picker } from "../map/picker.js";
import { watch } from "../server/feed.js";
import { detailsFeed } from "../server/jobs.js";
import { badge, stack } from "../ui/blocks.js";
import { el, fill } from "../ui/dom.js";
import { collectorsStep } from "./collectors.js";
import { filesStep } from "./files.js";
import { plansStep } from "./plans.js";
import { zonesStep } from "./zones.js";

// A step's `make` gives its `nodes`, and perhaps what it will `paint` on the map.
const STEPS = [
  { key: "plan", title: "Floor plan", make: plansStep, isDone: ({ plans }) => plans.length > 0 && plans.every((plan) => plan.placement) },
  { key: "zones", title: "Zones", make: zonesStep, isDone: ({ zones }) => zones.length > 0 },
  { key: "collectors", title: "Collectors", make: collectorsStep, isDone: () => false },
  { key: "files", title: "Survey files", make: filesStep, isDone: ({ survey }) => Boolean(survey.dataset) },
];

export async function setupPage(view, context) {
  const details = await detailsFeed(context);
  const map = new FloorMap(context, details);
  const picker = new Picker(map, context.signal);
  const steps = STEPS.map((step) => ({ ...step, ...step.make(context, { map, picker, details }) }));
  const section = ({ key, title, nodes, isDone }, at) => {
    const mark = el("span");
    watch([details], () => fill(mark, isDone(details.value) && badge("done", "good")));
    const summary = el("summary", { onclick: () => context.setPart(key) }, el("span.number", {}, at + 1), el("span", {}, title), mark);
    return el("details.step", { name: "step", open: key === (context.part ?? "plan") }, summary, stack(nodes));
  };
  map.shown.unscaledPlan = true;
  map.paintStill = (canvas) => {
    paintCoverage(canvas, map.details.survey);
    for (const step of steps) step.paint?.(canvas);
  };
  map.paintMoving = (canvas) => picker.paint(canvas);
  fill(view, el("div.split", {}, el("div.stage", {}, map.node), el("aside", {}, el("h1", {}, "Set-up"), steps.map(section))));
}
