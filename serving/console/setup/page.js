// Set-up: the steps from an empty site to a model, beside the map.

import { FloorMap } from "../map/floormap.js";
import { paintCoverage } from "../map/paint.js";
import { Picker } from "../map/picker.js";
import { watch } from "../server/feed.js";
import { detailsFeed } from "../server/jobs.js";
import { badge, stack } from "../ui/blocks.js";
import { el, fill } from "../ui/dom.js";
import { anchorsFeed, nextStep } from "./advice.js";
import { anchorsStep } from "./anchors.js";
import { collectorsStep } from "./collectors.js";
import { filesStep } from "./files.js";
import { plansStep } from "./plans.js";
import { zonesStep } from "./zones.js";

// A step's `make` gives its `nodes`, perhaps what it will `paint` on the map, and what to do when it is `toggled`.
const STEPS = [
  { key: "plan", title: "Floor plan", make: plansStep, isDone: ({ plans }) => plans.length > 0 && plans.every((plan) => plan.placement) },
  { key: "zones", title: "Zones", make: zonesStep, isDone: ({ zones }) => zones.length > 0 },
  { key: "collectors", title: "Collectors", make: collectorsStep, isDone: () => false },
  { key: "anchors", title: "Anchors", make: anchorsStep, isDone: (_, placed) => placed?.anchors.length >= 3 },
  { key: "files", title: "Survey files", make: filesStep, isDone: ({ survey }) => Boolean(survey.dataset) },
];

export async function setupPage(view, context) {
  const details = await detailsFeed(context);
  const map = new FloorMap(context, details);
  const picker = new Picker(map, context.signal);
  const anchors = anchorsFeed(context, 10);
  const first = STEPS.find(({ key }) => key === context.part) ?? STEPS[0];
  const steps = STEPS.map(({ key, title, make, isDone }, at) => {
    const node = el("details.step", { name: "step", open: key === first.key });
    const { nodes, paint, toggled } = make(context, { map, picker, details, anchors, isOpen: () => node.open });
    const mark = el("span");
    watch([details, anchors], () => fill(mark, isDone(details.value, anchors.value) && badge("done", "good")));
    const summary = el("summary", { onclick: () => context.setPart(key) }, el("span.number", {}, at + 1), el("span", {}, title), mark);
    node.addEventListener("toggle", () => toggled?.());
    return { node: fill(node, summary, stack(nodes)), paint };
  });
  map.shown.unscaledPlan = true;
  map.paintStill = (canvas) => {
    paintCoverage(canvas, map.details.survey);
    for (const step of steps) step.paint?.(canvas);
  };
  map.paintMoving = (canvas) => picker.paint(canvas);
  fill(view, el("div.split", {},
    el("div.stage", {}, map.node),
    el("aside", {}, el("h1", {}, "Set-up"), steps.map((step) => step.node), nextStep(context, anchors))));
}
