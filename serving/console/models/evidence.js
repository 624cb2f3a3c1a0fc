// Models: a version beside the champion, with figures, error maps, the gate's reasons and the shadow.

import { CellMap, heatLegend } from "../map/cellmap.js";
import { watch } from "../server/feed.js";
import { canRunJobs, runJob } from "../server/jobs.js";
import { badge, heading, note, problem, row, stack, table, warning } from "../ui/blocks.js";
import { lineChart } from "../ui/charts.js";
import { button } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { count, metres, percent } from "../ui/format.js";
import { canaryButton } from "./canary.js";
import { promoteButton } from "./moves.js";
import { FIGURES, versionSources } from "./versions.js";

export function evidenceCard(context, models, start) {
  const [title, sources, body, shadow] = [el("div"), el("div"), el("div.stack.wide"), el("div.stack")];
  const node = el("section.card", {}, title, sources, body, shadow);
  let leaving = new AbortController();
  let drawn; // all that the comparison depends on

  const load = (version) => {
    leaving.abort();
    leaving = new AbortController();
    const own = { ...context, signal: AbortSignal.any([context.signal, leaving.signal]) };
    const show = (...children) => own.signal.aborted || fill(body, children);
    showComparison(own, models, version, show).catch((error) => show(problem(error.message), row(button("Try again", () => load(version)))));
  };
  watch([models], () => {
    const { chosen, champion, registry } = models;
    node.hidden = !chosen;
    if (!chosen) return;
    const isRival = chosen !== champion;
    const beside = champion && isRival ? ` beside the champion, version ${champion.version}` : "";
    const moves = isRival && canRunJobs(context) && row(canaryButton(models, chosen, start), promoteButton(models, chosen, start));
    fill(title, heading(el("h2", {}, `Version ${chosen.version}${beside}`), moves));
    fill(shadow, champion && isRival && [el("h3", {}, "In shadow, on live scans"), note(shadowText(chosen.version, models.feeds.checkup.value?.health))]);
    const key = JSON.stringify([chosen.version, champion?.version, registry.dataset, canRunJobs(context)]);
    if (key === drawn) return;
    drawn = key;
    fill(sources, versionSources(context, chosen));
    load(chosen.version);
  });
  return node;
}

async function showComparison(context, models, version, show) {
  const read = () => context.api.get(`models/${version}/comparison`);
  show(el("progress", { "aria-label": "Progress" }));
  let { comparison, current } = await read();
  current ||= !models.registry.dataset && version === models.champion?.version; // there is nothing to judge it on
  if (!current && canRunJobs(context)) {
    show(note("Judging it on today's gate tracks…"), el("progress", { "aria-label": "Progress" }));
    await runJob(context, { kind: "compare", version });
    ({ comparison, current } = await read());
    models.feeds.registry.refresh();
  }
  context.signal.throwIfAborted();
  if (!comparison) return show(note("It has not been judged here yet. That happens when an admin opens it on a server that runs jobs."));
  show(!current && warning("The survey or the champion has changed since this was worked out."), sections(context, models.feeds.details, comparison));
}

function sections(context, details, { version, champion, reasons, cell_m: cellM }) {
  const sides = [[version, "ours"], [champion, "theirs"]].filter(([side]) => side).map(([side, tone]) => ({ ...side, tone, name: `Version ${side.version}` }));
  const rows = Object.entries(FIGURES).filter(([key]) => key in version.metrics)
    .map(([key, { name, format }]) => [name, ...sides.map((side) => format(side.metrics[key]))]);
  const figures = version.metrics.n
    ? stack(el("h3", {}, "On tracks that training never saw"), table(["", ...sides.map((side) => side.name)], rows))
    : note("The site has no surveyed tracks to measure its error on. Tapping some points in Survey would give it those.");
  const hasErrors = sides.every((side) => side.percentiles_m.length > 0);
  return [reasons.length > 0 && gate(reasons), el("div.columns", {}, figures, hasErrors && errorChart(sides)), hasErrors && errorMaps(context, details, sides, cellM)];
}

function gate(reasons) {
  const item = ({ passed, text }) => el(`li.${passed ? "passed" : "failed"}`, {}, el("span.unseen", {}, passed ? "Passed: " : "Failed: "), text);
  const verdict = reasons.every((reason) => reason.passed) ? badge("passes it", "good") : badge("refuses it", "bad");
  return stack(el("h3", {}, "The gate ", verdict), el("ul.reasons", {}, reasons.map(item)));
}

function errorChart(sides) {
  return lineChart({
    title: "Scans within each error", xLabel: "error (m)", yMost: 100, yUnit: "%",
    xMost: Math.max(...sides.map((side) => side.percentiles_m[97])),
    series: sides.map((side) => ({ ...side, points: side.percentiles_m.map((errorM, share) => [errorM, share]) })),
  });
}

export function shadowText(version, health) {
  const shadow = health?.shadow;
  if (shadow?.version !== version) return "No results yet. Each health check runs the version that is marked “challenger” on live scans.";
  const apart = shadow.mean_m === null ? "" : `is ${metres(shadow.mean_m)} from the champion on average, ${metres(shadow.p95_m)} at the 95th percentile, and `;
  return `Over ${count(shadow.n)} scans, version ${version} ${apart}names another zone or floor for ${percent(shadow.other_place)}.`;
}

function errorMaps(context, details, sides, cellM) {
  const worstM = Math.max(...sides.map((side) => side.percentiles_m[95]), 0.1);
  const maps = sides.map((side) => {
    const map = new CellMap(context, details, `Error map of version ${side.version}`);
    map.shown.zones = false;
    map.showCells(side.cells, cellM, (errorM) => errorM / worstM);
    return map;
  });
  for (const map of maps) map.addWatcher(() => maps.forEach((other) => other.setFloor(map.floor)));
  const figure = (side, at) => el("figure.small", {},
    el("figcaption", {}, el("h3", {}, `Where version ${side.version} is wrong`), heatLegend(metres(worstM))), maps[at].node);
  return el("div.columns", {}, sides.map(figure));
}
