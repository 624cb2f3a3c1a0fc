// Models: the versions, one of them beside the champion, and the moves between them.

import { onLoopback } from "../server/api.js";
import { Feed, Source, watch } from "../server/feed.js";
import { canRunJobs, jobsFeed } from "../server/jobs.js";
import { anchorsFeed, nextStep } from "../setup/advice.js";
import { badge, card, heading, message, note, outLink, row } from "../ui/blocks.js";
import { el, fill } from "../ui/dom.js";
import { date, dotted } from "../ui/format.js";
import { jobPanel, noJobsNote } from "../ui/jobs.js";
import { canaryCard } from "./canary.js";
import { evidenceCard } from "./evidence.js";
import { rollBackButton } from "./moves.js";
import { scheduleCard } from "./schedule.js";
import { trainingButtons } from "./training.js";
import { versionsCard } from "./versions.js";

const TONES = { promoted: "good", forced: "warn", "rolled back": "warn", refused: "bad", failed: "bad", "deleted in MLflow": "bad" };

/** The page's one source of state. The version that is shown changes only when the user picks another. */
class Models extends Source {
  #context;
  #chosen;

  constructor(context, feeds) {
    super();
    Object.assign(this, { feeds });
    this.#context = context;
    this.#chosen = Number(context.part) || undefined;
    watch([context.session, ...Object.values(feeds)], () => {
      this.#chosen ??= (this.#aliased("challenger") ?? this.champion ?? this.versions.at(-1))?.version;
      this.changed();
    });
  }

  get registry() {
    return this.feeds.registry.value;
  }

  get versions() {
    return this.registry.versions;
  }

  get champion() {
    return this.#aliased("champion");
  }

  get chosen() {
    return this.versions.find((one) => one.version === this.#chosen);
  }

  /** A packaged Bento serves one version, and has no registry. */
  get packaged() {
    return this.versions.length ? undefined : this.feeds.details.value.model;
  }

  choose(version) {
    this.#chosen = version;
    this.#context.setPart(version);
    this.changed();
  }

  refresh() {
    return Promise.all(Object.values(this.feeds).map((feed) => feed.refresh()));
  }

  #aliased(alias) {
    return this.versions.find((one) => one.aliases.includes(alias));
  }
}

export async function modelsPage(view, context) {
  const { api, site, signal } = context;
  const [registry, details, visits, checkup, anchors] = await Promise.all([
    new Feed(signal, 5, () => api.get("models")).loaded(),
    new Feed(signal, 15, () => api.get()).loaded(),
    new Feed(signal, 30, () => api.getAll("visits", "visits")).loaded(),
    new Feed(signal, 15, async () => (await api.get("health")).checkup).loaded(),
    anchorsFeed(context, 30).loaded(),
  ]);
  const models = new Models(context, { registry, details, visits, checkup, anchors });
  const jobs = jobPanel(context, jobsFeed(context), [["train", "retrain"], ["promote", "rollback", "canary"]], () => models.refresh());
  const [actions, trail, tools] = [el("div"), el("div"), el("div")];
  watch([models], () => {
    const buttons = canRunJobs(context) && row(trainingButtons(context, models, jobs.start), rollBackButton(models, jobs.start));
    fill(actions, !models.packaged && [buttons, noJobsNote(context, `radiofix train ${site}`)]);
    fill(trail, auditTrail(models.registry.journal));
    fill(tools, toolsCard(context));
  });
  fill(view, el("div.page", {},
    heading(el("h1", {}, "Models"), actions), jobs.node, nextStep(context, anchors),
    versionsCard(context, models), canaryCard(context, models, jobs.start), evidenceCard(context, models, jobs.start),
    el("div.columns", {}, trail, el("div.stack.wide", {}, scheduleCard(context), tools))));
}

function auditTrail(journal) {
  const entry = ({ action, version, reason, who, time_s: timeS }) => el("div.entry", {},
    row(badge(action, TONES[action]), version != null && el("b", {}, `Version ${version}`), el("span.note", {}, dotted(date(timeS), who))),
    el("p.note.lines", {}, message(reason)));
  return card("Audit trail", journal.length
    ? el("div.trail.scroll.stack", { tabindex: 0 }, journal.toReversed().map(entry))
    : note("Every promotion, refusal and rollback will be listed here, with who and why."));
}

function toolsCard({ session }) {
  const { mlflow, prefect } = session.value.tools;
  const outOfReach = !onLoopback() && Object.values(session.value.tools).some((address) => onLoopback(new URL(address)));
  return (mlflow || prefect) && card("Tools",
    row(mlflow && outLink("MLflow", mlflow), prefect && outLink("Prefect", `${prefect}/runs`)),
    note("Those that radiofix starts ask for the name `radiofix`, and for `RADIOFIX_PASSWORD` or else the home's `password` file."),
    outOfReach && note("These links work on the server's own machine alone. `RADIOFIX_MLFLOW_LINK` and `RADIOFIX_PREFECT_LINK` set others."));
}
