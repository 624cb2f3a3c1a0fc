// Tracks whose places the rest of the survey contradicts. They stay out of training until a person decides.

import { watch } from "../server/feed.js";
import { canRunJobs } from "../server/jobs.js";
import { message, note, row, warning } from "../ui/blocks.js";
import { action } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { askForJob } from "../ui/jobs.js";

const DECISIONS = [
  { verb: "Accept", kind: "accept", outcome: "The next training will learn from it." },
  { verb: "Leave out", kind: "exclude", outcome: "No training will learn from it." },
];

export function heldTracks(context, details) {
  const node = el("div.stack");
  const item = ({ track, name, reason }) => {
    const choice = ({ verb, kind, outcome }) => action(verb, name, () =>
      askForJob(context, { title: `${verb} ${name}?`, verb, orderOf: () => ({ kind, names: [track] }), done: () => details.refresh() }, note(outcome)));
    return [warning(el("b", {}, `${name}: `), message(reason)), canRunJobs(context) && row(DECISIONS.map(choice))];
  };
  watch([details, context.session], () => {
    const { held } = details.value.survey;
    fill(node, held.length > 0 && [el("h3", {}, "Held out of training"), held.map(item)]);
  });
  return node;
}
