// Showing jobs: their progress and outcome, and why none can be started.

import { watch } from "../server/feed.js";
import { hasEnded, runJob } from "../server/jobs.js";
import { age, badge, message, note, outLink, row } from "./blocks.js";
import { ask } from "./controls.js";
import { el, fill } from "./dom.js";

const TITLES = {
  ingest: "Storing the files", train: "Training", retrain: "Retraining",
  promote: "Promotion", rollback: "Rollback", canary: "Canary",
};
const TONES = { done: "good", failed: "bad" };

/** For an admin on a server that runs no jobs, what to do instead. */
export function noJobsNote({ admin, session }, command) {
  if (!admin || session.value.runs_jobs) return undefined;
  return note(`This server runs no jobs. Start \`radiofix up\` in its place, or run \`${command}\`.`);
}

function jobBox({ session }, job) {
  const { prefect } = session.value.tools;
  return el("div.job", {},
    row(el("b", {}, TITLES[job.order.kind]), badge(job.state, TONES[job.state] ?? "info"),
      el("span.note", {}, "started ", age(job.time), ` by ${job.who}`), prefect && outLink("Log", `${prefect}/runs/flow-run/${job.id}`)),
    !hasEnded(job) && el("progress", { value: job.share, "aria-label": "Progress" }),
    el("p.lines", {}, message(job.text)));
}

/**
 * For each group of kinds, the jobs that are under way, or else the latest; so a promotion never hides a training.
 * `ended` runs when one of them ends.
 */
export function jobPanel(context, jobs, groups, ended) {
  const node = el("div.stack", { role: "status" });
  let known;
  watch([jobs], () => {
    if (!jobs.value) return;
    const grouped = groups.map((kinds) => jobs.value.filter((job) => kinds.includes(job.order.kind)));
    const shown = grouped.flatMap((group) => (group.every(hasEnded) ? group.slice(0, 1) : group.filter((job) => !hasEnded(job))));
    fill(node, shown.map((job) => jobBox(context, job)));
    const finished = grouped.flat().filter(hasEnded).map((job) => job.id);
    if (known && finished.some((id) => !known.includes(id))) ended();
    known = finished;
  });
  const start = async (order) => {
    await context.api.post("jobs", order);
    await jobs.refresh();
    node.scrollIntoView({ block: "nearest" });
  };
  return { node, start };
}

/** Asks, and keeps the dialog open until the job has ended. `orderOf` is given the dialog's values. */
export function askForJob(context, { title, verb, orderOf, done }, ...children) {
  const progress = el("p.note", { role: "status" });
  const send = async (values) => {
    try {
      await done(await runJob(context, orderOf(values), (job) => fill(progress, message(job.text))));
    } finally {
      fill(progress);
    }
  };
  return ask(title, verb, send, children, progress);
}
