// The site's anchors, and which step would now do most for its positions.

import { Feed, watch } from "../server/feed.js";
import { message, row } from "../ui/blocks.js";
import { el, fill } from "../ui/dom.js";

const STEPS = {
  anchors: ["Place the anchors", "setup/anchors"],
  train: ["Train a model", "models"],
  use: ["See the devices", "live"],
  taps: ["Tap a few points", "survey"],
  survey: ["Survey the site", "survey"],
};

export const anchorsFeed = ({ api, signal }, pauseS) => new Feed(signal, pauseS, () => api.get("anchors"));

/** For an admin. It links to the step, unless that is on this page. */
export function nextStep({ admin, link, page }, anchors) {
  const node = el("div");
  watch([anchors], () => {
    const { step, why } = anchors.value?.next_step ?? {};
    if (!admin || !Object.hasOwn(STEPS, step)) return fill(node);
    const [text, to] = STEPS[step];
    fill(node, el("div.advice.stack", {}, el("p", {}, el("b", {}, "What would help most: "), message(why)), to !== page && row(link(text, to))));
  });
  return node;
}
