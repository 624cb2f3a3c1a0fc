// Starts the flows' jobs, and shows their progress.

import { sleep } from "./api.js";
import { badge, el, fill, note, outLink, prose, row, toast } from "../ui/dom.js";
import { ago, nowS } from "../ui/format.js";

const TITLES = {
  ingest: "Checking the files", train: "Training", retrain: "Retraining", promote: "Promotion",
  rollback: "Rollback", compare: "Comparison", check: "Check", reschedule: "Schedule",
};
const TONES = { done: "good", failed: "bad" };
const UNTAKEN_S = 35; // by then the API says why a job waits
const hasEnded = (job) => job.state in TONES;

/** Why this session cannot start jobs, or nothing if it can. */
export function noJobs({ admin, runsJobs }, ...commands) {
  const typed = commands.filter(Boolean).map((command) => `\`${command}\``).join(" or ");
  if (!admin) return note("This is a reader's session. Sign in with an admin's token to make changes.");
  if (!runsJobs) return note(`This server runs the API alone. Start \`radiofix up\` in its place, or run ${typed}.`);
}

async function follow({ api, signal }, job, show) {
  for (let turn = 0; show(job), !hasEnded(job); turn++) {
    await sleep(turn < 20 ? 0.4 : 1.5);
    signal.throwIfAborted();
    // The job goes on while the server is out of reach, so its progress is only late.
    job = await api.get(`jobs/${job.id}`).catch((error) => ([0, 503].includes(error.status) ? job : Promise.reject(error)));
  }
  return job;
}

/** Waits for a job that needs no display. Its failure is thrown. */
export async function runJob(context, order) {
  let told = false;
  const tell = ({ state, time, text }) => {
    if (!told && (told = state === "queued" && nowS() - time > UNTAKEN_S)) toast(text, "bad");
  };
  const job = await follow(context, await context.api.post("jobs", order), tell);
  if (job.state === "failed") throw new Error(job.text);
  return job;
}

/** Shows the latest job of these kinds, even one that was started elsewhere, and calls `ended` when one ends. */
export function jobPanel(context, kinds, ended) {
  const node = el("div.job", { role: "status" });
  let shown, drawn;
  const show = (job) => {
    if (job.id !== shown || drawn === (drawn = JSON.stringify(job))) return;
    const { prefect } = context.session.tools;
    fill(node,
      row(el("b", {}, TITLES[job.order.kind]), badge(job.state, TONES[job.state] ?? "info"),
        el("span.note", {}, hasEnded(job) && `started ${ago(job.time)}`), outLink("Log", `${prefect}/runs/flow-run/${job.id}`)),
      !hasEnded(job) && el("progress", { value: job.share, "aria-label": "Progress" }),
      el("p.lines", {}, prose(job.text)));
  };
  const watch = async (job) => {
    shown = job.id;
    const last = await follow(context, job, show);
    if (!hasEnded(job)) await ended(last);
  };
  const lost = (error) => context.signal.aborted || fill(node, el("p.problem", {}, prose(error.message)));
  if (context.runsJobs) {
    context.api.get("jobs").then(({ jobs }) => {
      const ours = jobs.filter((job) => kinds.includes(job.order.kind));
      if (ours.length && !shown) return watch(ours.find((job) => !hasEnded(job)) ?? ours[0]);
    }).catch(lost);
  }
  const start = async (order) => {
    watch(await context.api.post("jobs", order)).catch(lost);
    node.scrollIntoView({ block: "nearest" });
  };
  return { node, start };
}

/** The site's details. If its survey has changed since it was mapped, `renewed` gets them again afterwards. */
export async function siteDetails(context, renewed) {
  const details = await context.api.get();
  if (!details.survey_current && !noJobs(context)) {
    runJob(context, { kind: "check" }).then(() => context.api.get()).then(renewed, () => {});
  }
  return details;
}
