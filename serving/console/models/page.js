// Models: the versions, one of them beside the champion, and the moves between them.

import { onLoopback } from "../server/api.js";
import { ask, badge, button, card, checkbox, el, empty, field, fill, note, outLink, prose, row, table } from "../ui/dom.js";
import { evidenceCard, FIGURES } from "./evidence.js";
import { date } from "../ui/format.js";
import { jobPanel, noJobs } from "../server/jobs.js";
import { scheduleCard, trainingButtons } from "./training.js";

const LISTED_FIGURES = ["mean_m", "p95_m", "floor_accuracy", "zone_accuracy"];
const sentence = (text) => text.trim().replace(/[^.!?]$/, "$&."); // the gate's reasons follow it
const TONES = { promoted: "good", forced: "warn", "rolled back": "warn", refused: "bad" };

export async function modelsPage(view, context) {
  const { api, site, session, link } = context;
  const [actions, versionsBox, journalBox] = [el("div"), el("div"), el("div")];
  const job = jobPanel(context, ["train", "retrain", "promote", "rollback"], () => load());
  const evidence = evidenceCard(context);
  const reason = () => field("Why, for the audit trail", el("input", { name: "reason", maxlength: 999 }));

  const promote = ({ version }) =>
    ask(`Promote version ${version}?`, "Promote",
      ({ reason, force }) => job.start({ kind: "promote", version, reason: sentence(reason), force: Boolean(force) }),
      note("If it passes the gate, it is served within seconds. You can roll back."), reason(),
      checkbox("Skip the gate", false, { name: "force" }));
  const rollBack = (to) =>
    ask(`Roll back to version ${to}?`, "Roll back", ({ reason }) => job.start({ kind: "rollback", reason: sentence(reason) }), reason());

  async function load(wanted) {
    const [{ versions, journal, rollback_to: before, dataset }, { waiting }] = await Promise.all([api.get("models"), api.get("coverage")]);
    const aliased = (alias) => versions.find((one) => one.aliases.includes(alias));
    const champion = aliased("champion");
    const chosen = versions.find((one) => one.version === wanted) ?? aliased("challenger") ?? champion ?? versions.at(-1);
    const hasData = Boolean(dataset) || waiting.length > 0;
    const { model: packaged } = versions.length ? {} : await api.get();
    fill(actions, !packaged && (noJobs(context, `radiofix train ${site}`, before && `radiofix rollback ${site}`) ??
      row(trainingButtons(context, job.start, champion), before && button(`Roll back to version ${before}`, () => rollBack(before)))));

    const figures = LISTED_FIGURES.filter((key) => versions.some((one) => key in one.metrics));
    const cells = (one) => [
      row(button(`Version ${one.version}`, () => load(one.version), "pill", { "aria-pressed": String(one === chosen) }),
        one.aliases.map((alias) => badge(alias, alias === "champion" ? "good" : "info"))),
      one.model, ...figures.map((key) => FIGURES[key].format(one.metrics[key])), date(one.created_s),
      session.tools.mlflow ? outLink("MLflow", `${session.tools.mlflow}/#/models/${site}/versions/${one.version}`) : "",
    ];
    const header = ["Version", "Method", ...figures.map((key) => FIGURES[key].name), "Trained", ""];
    const none = packaged
      ? empty(`Version ${packaged.version}, ${packaged.name}`, "This server is a packaged Bento, and holds that version alone. The others are in the console of the installation that built it.")
      : hasData ? empty("No versions yet", "The site has a survey. Train a model on it: the first one that works is served at once.")
      : empty("No versions yet", "A model is trained on a survey, and this site has none.", link("Add survey files", "setup/files", "primary"), link("Survey by tapping", "survey"));
    const newData = champion && (waiting.length > 0 || !versions.some((one) => one.dataset === dataset));
    fill(versionsBox, card("Versions", newData && el("p.warning", {}, "There is survey data that no version has been trained on."),
      versions.length ? table(header, versions.toReversed().map(cells)) : none));

    const entry = ({ action, version, reason, who, time_s: timeS }) =>
      el("div.entry", {}, row(badge(action, TONES[action]), el("b", {}, `Version ${version}`), el("span.note", {}, `${date(timeS)} · ${who}`)), el("p.note", {}, prose(reason)));
    fill(journalBox, card("Audit trail", journal.length
      ? el("div.trail.stack", { tabindex: 0 }, journal.toReversed().map(entry))
      : note("Every promotion, refusal and rollback will be listed here, with who and why.")));
    evidence.show(chosen, chosen !== champion && context.admin &&
      (noJobs(context, `radiofix promote ${site} ${chosen.version}`) ?? button(`Promote version ${chosen.version}`, () => promote(chosen), "primary")));
  }

  await load();
  const { mlflow, prefect } = session.tools;
  const remote = !onLoopback() && Object.values(session.tools).some((address) => onLoopback(new URL(address)));
  const tools = (mlflow || prefect) && card("Tools",
    row(mlflow && outLink("MLflow", mlflow), prefect && outLink("Prefect", `${prefect}/runs`), el("a", { href: `#/${site}/setup/files` }, "Data Docs")),
    note("MLflow and Prefect ask for the name `radiofix`, and for `RADIOFIX_PASSWORD` or else the home's `password` file."),
    remote && note("These links work on the server's own machine alone. `RADIOFIX_MLFLOW_LINK` and `RADIOFIX_PREFECT_LINK` set others."));
  fill(view, el("div.page", {}, el("div.heading", {}, el("h1", {}, "Models"), actions), job.node, versionsBox, evidence.node,
    el("div.columns", {}, journalBox, el("div.stack.wide", {}, scheduleCard(context), tools))));
}
