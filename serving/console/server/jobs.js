// The flows' jobs: a site's latest ones, and starting one.

import { sleep } from "./clock.js";
import { Feed } from "./feed.js";

export const hasEnded = (job) => job.state === "done" || job.state === "failed";

export const canRunJobs = ({ admin, session }) => admin && session.value.runs_jobs;

/** The site's latest jobs, newest first, whoever started them. */
export function jobsFeed({ api, session, signal }) {
  const read = async () => (session.value.runs_jobs ? (await api.get("jobs")).jobs : []);
  return new Feed(signal, (jobs) => (jobs.every(hasEnded) ? 5 : 1), read);
}

/** Starts a job and waits for its end, while `show` is given each state. Its failure is thrown. */
export async function runJob({ api, signal }, order, show = () => {}) {
  let job = await api.post("jobs", order);
  for (let turn = 0; !hasEnded(job); turn++) {
    show(job);
    await sleep(turn < 20 ? 0.4 : 1.5);
    signal.throwIfAborted();
    try {
      job = await api.get(`jobs/${job.id}`);
    } catch (error) {
      if (![0, 502, 503, 504].includes(error.status)) throw error; // the job goes on while the server is out of reach
    }
  }
  if (job.state === "failed") throw new Error(job.text);
  return job;
}

/** The site's plans, zones and survey. If the survey has changed since it was mapped, a job maps it again. */
export async function detailsFeed(context) {
  const details = await new Feed(context.signal, 10, () => context.api.get()).loaded();
  let mapping = false;
  const mapSurvey = async () => {
    if (mapping || details.value.survey_current || !canRunJobs(context)) return;
    mapping = true;
    try {
      await runJob(context, { kind: "check" });
    } catch {
      return; // it is not tried again; the map says that it is behind
    }
    await details.refresh();
    mapping = false;
  };
  details.addWatcher(mapSurvey);
  mapSurvey();
  return details;
}
