// Training now, and on a schedule.

import { ask, button, card, checkbox, el, field, fill, form, note, prose, row, select, submit, toast } from "../ui/dom.js";
import { noJobs, runJob } from "../server/jobs.js";

const TIMES = [["", "Never"], ["0 3 * * *", "Every night at 03:00"], ["0 3 * * 0", "Sundays at 03:00"], ["other", "By a cron line"]];

export function trainingButtons({ session }, start, champion) {
  const send = ({ model, settings, promote }) => {
    const pairs = settings.split(/[\s,]+/).filter(Boolean).map((pair) => pair.split("="));
    if (pairs.some((pair) => pair.length !== 2 || !pair.every(Boolean))) throw new Error("Give each setting as KEY=VALUE, such as epochs=20.");
    return start({ kind: "train", model: model || null, settings: Object.fromEntries(pairs), promote: Boolean(promote) });
  };
  const methods = [["", "The best for this survey"], ...session.methods.map((name) => [name, name])];
  const options = () =>
    ask("Train with options", "Train", send,
      field("Method", select(methods, "", { name: "model" })),
      field("Settings", el("input", { name: "settings", placeholder: "epochs=20 seed=1", autocapitalize: "none" })),
      checkbox("Promote it if it passes the gate", true, { name: "promote" }));
  return [
    button(champion ? "Retrain now" : "Train a model", () => start({ kind: champion ? "retrain" : "train" }), "primary"),
    button("Train with options", options),
  ];
}

export function scheduleCard(context) {
  const blocked = noJobs(context, `radiofix schedule ${context.site}`);
  if (!context.runsJobs) return card("Schedule", note(`Schedules run under \`radiofix up\`. \`radiofix schedule ${context.site} --list\` shows this site's.`));
  const body = el("div.stack");
  const show = ({ schedule }) => {
    const timezone = schedule?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
    const cron = field("Cron line", el("input", { name: "cron", value: schedule?.cron ?? "0 3 * * *" }));
    const preset = TIMES.some(([line]) => line === (schedule?.cron ?? "")) ? (schedule?.cron ?? "") : "other";
    const when = select(TIMES, preset, { name: "when", onchange: () => (cron.hidden = when.value !== "other") });
    cron.hidden = preset !== "other";
    const send = async (values) => {
      const line = values.when === "other" ? values.cron : values.when;
      const order = { kind: "reschedule", cron: line || null, timezone, on_data: Boolean(values.data), on_drift: Boolean(values.drift) };
      toast((await runJob(context, order)).text);
    };
    fill(body, form(send, el("fieldset.stack", { disabled: Boolean(blocked) },
      row(field(`Retrain (${timezone})`, when), cron),
      checkbox("When survey data is added", schedule?.on_data, { name: "data" }),
      checkbox("When drift is found", schedule?.on_drift, { name: "drift" }),
      note(`A run trains ${schedule?.model ?? "the champion's method"}, and only if something has changed.`),
      !blocked && row(submit("Save schedule", "")))));
  };
  context.api.get("schedule").then(show, (error) => fill(body, el("p.problem", {}, prose(error.message))));
  return card("Schedule", body);
}
