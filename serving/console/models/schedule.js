// Models: when the site retrains by itself.

import { Feed, watch } from "../server/feed.js";
import { canRunJobs } from "../server/jobs.js";
import { badge, card, message, note, problem, row, toast, warning } from "../ui/blocks.js";
import { button, checkbox, field, select, textInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { date } from "../ui/format.js";
import { askForJob } from "../ui/jobs.js";

const NIGHTLY = "0 3 * * *";
const PRESETS = { [NIGHTLY]: "Every night at 03:00", "0 3 * * 0": "Sundays at 03:00" };
const TIMES = [...Object.entries(PRESETS), ["other", "By a cron line"], ["", "At no fixed time"]];

export function scheduleCard(context) {
  const { api, session, signal } = context;
  const feed = new Feed(signal, 10, async () => (session.value.runs_jobs ? (await api.get("schedule")).schedule : undefined));
  const done = async (job) => {
    toast(job.text);
    await feed.refresh();
  };
  const body = el("div.stack");
  session.addWatcher(() => feed.refresh());
  watch([feed, session], () => {
    const schedule = feed.value;
    if (!session.value.runs_jobs) return fill(body, note("This server runs no jobs, so it has no schedules."));
    if (schedule === undefined) return fill(body, feed.problem && problem(feed.problem));
    const stop = () => askForJob(context, { title: "Stop retraining by schedule?", verb: "Stop retraining", orderOf: () => ({ kind: "reschedule" }), done });
    fill(body, schedule ? described(schedule) : note("This site does not retrain by itself."),
      canRunJobs(context) && row(
        button(schedule ? "Change schedule" : "Set a schedule", () => askForSchedule(context, schedule, done)),
        schedule && button("Remove schedule", stop, "quiet")));
  });
  return card("Schedule", body);
}

function described({ cron, timezone, on_data: onData, on_drift: onDrift, model, paused, next_run: nextS, last_run: last }) {
  const when = [cron && `${PRESETS[cron] ?? `At “${cron}”`} (${timezone})`, onData && "When survey data is added", onDrift && "When drift is found"];
  return [
    paused && warning("It is paused in Prefect, and will not run until it is resumed there."),
    el("ul", {}, when.filter(Boolean).map((text) => el("li", {}, text))),
    note(`A run trains ${model ?? "the champion's method"}, and only if something has changed.`),
    nextS && el("p", {}, el("b", {}, "Next run: "), `${date(nextS, timezone)} (${timezone})`),
    el("p", {}, el("b", {}, "Last run: "), last ? [`${date(last.time, timezone ?? undefined)} `, badge(last.state, { done: "good", failed: "bad" }[last.state])] : "none yet"),
    last && el("p.note.lines", {}, message(last.text)),
  ];
}

function askForSchedule(context, schedule, done) {
  const line = schedule ? (schedule.cron ?? "") : NIGHTLY;
  const timezone = (schedule?.cron && schedule.timezone) || Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zones = [...new Set(["UTC", timezone, ...Intl.supportedValuesOf("timeZone")])].sort();
  const cron = field("Cron line", textInput("cron", line || NIGHTLY));
  const when = select(TIMES, line === "" || line in PRESETS ? line : "other", { name: "when", onchange: () => (cron.hidden = when.value !== "other") });
  cron.hidden = when.value !== "other";
  const orderOf = (values) => {
    const chosen = values.when === "other" ? values.cron.trim() : values.when;
    if (values.when === "other" && !chosen) throw new Error("Type a cron line, such as `0 3 * * *`.");
    if (!chosen && !values.data && !values.drift) throw new Error("Choose a time or a trigger. “Remove schedule” is what stops the retraining.");
    return { kind: "reschedule", cron: chosen || null, timezone: values.timezone, on_data: Boolean(values.data), on_drift: Boolean(values.drift) };
  };
  askForJob(context, { title: "Retrain by schedule", verb: "Save schedule", orderOf, done },
    field("Retrain", when), cron, field("Time zone", select(zones.map((zone) => [zone, zone]), timezone, { name: "timezone" })),
    checkbox("When survey data is added", schedule?.on_data, { name: "data" }),
    checkbox("When drift is found", schedule?.on_drift, { name: "drift" }));
}
