// Models: the table of versions, and the links from one to its report, run, settings and data checks.

import { watch } from "../server/feed.js";
import { addressOf } from "../shell/address.js";
import { badge, card, empty, more, note, outLink, row, table, warning } from "../ui/blocks.js";
import { button } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { count, date, metres, percent, plural } from "../ui/format.js";

export const FIGURES = {
  mean_m: { name: "Mean error", format: metres },
  median_m: { name: "Median", format: metres },
  p95_m: { name: "95% within", format: metres },
  radius_coverage: { name: "Radius holds", format: percent },
  floor_accuracy: { name: "Right floor", format: percent },
  zone_accuracy: { name: "Right zone", format: percent },
  n: { name: "Scans judged", format: count },
};
const LISTED_FIGURES = ["mean_m", "p95_m", "floor_accuracy", "zone_accuracy"];

export function versionsCard(context, models) {
  const node = el("div");
  watch([models], () => {
    const { versions, champion, registry } = models;
    const { held } = models.feeds.details.value.survey;
    const inState = (state) => models.feeds.visits.value.filter((visit) => visit.state === state).length;
    const untrained = champion && (inState("waiting") > 0 || !versions.some((one) => one.dataset === registry.dataset));
    fill(node, card("Versions",
      untrained && warning("The survey has changed since the last training."),
      inState("refused") > 0 && warning(`The checks refused ${plural(inState("refused"), "visit")}. `, el("a", { href: addressOf(context.site, "survey") }, "See why")),
      held.length > 0 && warning(`Held out of training as suspect: ${plural(held.length, "track")}. `, el("a", { href: addressOf(context.site, "setup", "files") }, "See why")),
      versions.length ? versionsTable(models) : noVersions(context, models, Boolean(registry.dataset) || inState("waiting") > 0)));
  });
  return node;
}

function versionsTable(models) {
  const { versions, chosen } = models;
  const figures = LISTED_FIGURES.filter((key) => versions.some((one) => key in one.metrics));
  const figure = (one, key) => {
    const text = FIGURES[key].format(one.metrics[key]);
    return one.comparable === false && key in one.metrics ? el("span.note", {}, `(${text})`) : text;
  };
  const cells = (one) => [
    row(button(`Version ${one.version}`, () => models.choose(one.version), "pill", { "aria-pressed": String(one === chosen) }),
      one.aliases.map((alias) => badge(alias, alias === "champion" ? "good" : "info"))),
    one.model, ...figures.map((key) => figure(one, key)), date(one.created_s),
  ];
  return [
    table(["Version", "Method", ...figures.map((key) => FIGURES[key].name), "Trained"], versions.toReversed().map(cells)),
    versions.some((one) => one.comparable === false) &&
      note("Figures in brackets come from an earlier survey's tracks, and do not compare with the others. Open a version to see it on today's."),
  ];
}

function noVersions({ adminLink }, { packaged, feeds }, hasSurvey) {
  if (packaged) {
    return empty(`Version ${packaged.version}, ${packaged.name}`,
      "This server is a packaged Bento, and holds that version alone. The others are in the console of the installation that built it.");
  }
  if (hasSurvey) return empty("No versions yet", "The site has a survey. The first model that is trained on it, and works, is served at once.");
  if (feeds.anchors.value.anchors.length >= 3) return empty("No versions yet", "The site's anchors are placed, so a model can be trained with no survey.");
  return empty("No versions yet", "A model is trained on a survey, or on the places of three or more anchors. This site has neither.",
    adminLink("Add survey files", "setup/files"), adminLink("Survey by tapping", "survey"));
}

/** Where a version came from. */
export function versionSources({ api, site, session }, version) {
  const { mlflow } = session.value.tools;
  const run = `${mlflow}/#/experiments/${version.experiment_id}/runs/${version.run_id}`;
  const settings = Object.entries(version.settings ?? {}).map(([name, value]) => el("code", {}, `${name}=${value}`));
  const surveys = version.surveys ?? [];
  const checks = (id, at) => outLink(surveys.length > 1 ? `Survey ${at + 1}` : "Data Docs", api.url(`checks/${id}/data-docs/index.html`));
  return el("div.row.sources", {},
    mlflow && [
      version.run_id && [outLink("Report", `${run}/artifacts/report.html`), outLink("Run", run)],
      outLink("In the registry", `${mlflow}/#/models/${encodeURIComponent(version.name ?? site)}/versions/${version.version}`),
    ],
    surveys.length > 0 && more("Data checks", row(surveys.map(checks))),
    more("Settings", row(el("code", {}, version.model), settings)));
}
