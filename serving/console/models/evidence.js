// A version beside the champion: figures, the error's distribution, error maps, the gate's reasons and the shadow.

import { lineChart } from "../ui/charts.js";
import { badge, card, el, fill, note, prose, table } from "../ui/dom.js";
import { FloorMap } from "../map/floormap.js";
import { count, metres, percent } from "../ui/format.js";
import { noJobs, runJob } from "../server/jobs.js";
import { paintCells } from "../map/paint.js";

export const FIGURES = {
  mean_m: { name: "Mean error", format: metres },
  median_m: { name: "Median", format: metres },
  p95_m: { name: "95% within", format: metres },
  radius_coverage: { name: "Radius holds", format: percent },
  floor_accuracy: { name: "Right floor", format: percent },
  zone_accuracy: { name: "Right zone", format: percent },
  n: { name: "Scans judged", format: count },
};

export function evidenceCard(context) {
  const node = el("div");
  let leaving = new AbortController();
  async function show(version, action) {
    leaving.abort();
    leaving = new AbortController();
    if (!version) return fill(node);
    const own = { ...context, signal: AbortSignal.any([context.signal, leaving.signal]) };
    const frame = (title, ...children) =>
      own.signal.aborted || fill(node, card(null, el("div.heading", {}, el("h2", {}, title), action), children));
    const title = `Version ${version.version}`;
    try {
      const read = () => context.api.get(`models/${version.version}/comparison`);
      let { comparison, current } = await read();
      if (!current && !noJobs(context)) {
        frame(title, note("Judging it on today's gate tracks…"), el("progress", { "aria-label": "Progress" }));
        await runJob(own, { kind: "compare", version: version.version });
        ({ comparison, current } = await read());
      }
      if (!comparison) return frame(title, note("It has not been judged here yet. That happens when an admin opens it while `radiofix up` runs."));
      const [details, { checkup }] = await Promise.all([context.api.get(), context.api.get("health")]);
      const beside = comparison.champion ? ` beside the champion, version ${comparison.champion.version}` : "";
      frame(title + beside, !current && el("p.warning", {}, "The survey or the champion has changed since this was worked out."),
        sections(own, details, comparison, checkup?.health));
    } catch (error) {
      frame(title, el("p.problem", {}, prose(error.message)));
    }
  }
  return { node, show };
}

function sections(context, details, comparison, health) {
  const { version, champion, reasons } = comparison;
  const sides = [[version, "ours"], [champion, "theirs"]].filter(([side]) => side).map(([side, tone]) => ({ ...side, tone, name: `Version ${side.version}` }));
  const rows = Object.entries(FIGURES).filter(([key]) => key in version.metrics)
    .map(([key, { name, format }]) => [name, ...sides.map((side) => format(side.metrics[key]))]);
  const passes = reasons.every((reason) => reason.passed);
  const gate = reasons.length > 0 && el("div.stack", {},
    el("h3", {}, "The gate ", passes ? badge("passes it", "good") : badge("refuses it", "bad")),
    el("ul.reasons", {}, reasons.map(({ passed, text }) => el(`li.${passed ? "passed" : "failed"}`, {}, el("span.unseen", {}, passed ? "Passed: " : "Failed: "), text))));
  const shadow = champion && el("div.stack", {}, el("h3", {}, "In shadow, on live scans"), note(shadowText(context.site, version.version, health)));
  const cdf = version.percentiles_m.length > 0 && lineChart({
    title: "Scans within each error", xLabel: "error (m)", yMost: 100, yUnit: "%",
    xMost: Math.max(...sides.map((side) => side.percentiles_m[97])),
    series: sides.map((side) => ({ ...side, points: side.percentiles_m.map((errorM, share) => [errorM, share]) })),
  });
  return [
    gate && el("div.columns", {}, gate, shadow),
    el("div.columns", {}, el("div.stack", {}, el("h3", {}, "On tracks that training never saw"), table(["", ...sides.map((side) => side.name)], rows)), cdf),
    cdf && errorMaps(context, details, sides, comparison.cell_m),
  ];
}

export function shadowText(site, version, health) {
  const shadow = health?.shadow;
  if (shadow?.version !== version) {
    return `No results yet. The challenger is run on live scans at each health check; \`radiofix shadow ${site} ${version}\` makes this version the challenger.`;
  }
  const apart = shadow.mean_m === null ? "" : `is ${metres(shadow.mean_m)} from the champion on average, ${metres(shadow.p95_m)} at the 95th percentile, and `;
  return `Over ${count(shadow.n)} scans, version ${version} ${apart}names another zone or floor for ${percent(shadow.other_place)}.`;
}

function errorMaps(context, details, sides, cellM) {
  const worstM = Math.max(...sides.map((side) => side.percentiles_m[95]), 0.1);
  const heat = (share) => `hsl(${52 - 52 * share} 92% ${76 - 38 * share}% / 0.9)`;
  const maps = sides.map((side) => {
    const map = new FloorMap(context, details, `Error map of version ${side.version}`);
    map.shown.zones = false;
    map.leaflet.scrollWheelZoom.disable(); // the wheel scrolls this page
    if (L.Browser.mobile) map.leaflet.dragging.disable();
    map.paintStill = (view) => paintCells(view, side.cells, cellM, (errorM) => heat(Math.min(errorM / worstM, 1)));
    return map;
  });
  for (const map of maps) map.onFloor = () => maps.forEach((other) => other.floor === map.floor || other.setFloor(map.floor));
  const figure = (side, at) => el("figure.small", {},
    el("figcaption", {}, el("h3", {}, `Where version ${side.version} is wrong`), el("span.legend.note", {}, "0", el("i.ramp"), metres(worstM))), maps[at].node);
  return el("div.columns", {}, sides.map(figure));
}
