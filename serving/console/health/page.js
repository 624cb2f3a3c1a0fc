// Health: drift, collectors, and the API's traffic.

import { every } from "../server/api.js";
import { collectorBadge } from "../setup/collectors.js";
import { badge, button, card, el, empty, fill, more, note, prose, row, stat, table } from "../ui/dom.js";
import { shadowText } from "../models/evidence.js";
import { ago, count, metres, percent } from "../ui/format.js";
import { noJobs, runJob } from "../server/jobs.js";
import { trafficCard } from "./traffic.js";

const MIN_PLACES = 8; // as in the check itself

export async function healthPage(view, context) {
  const { api, signal, site, link } = context;
  const [drift, collectors] = [el("div.stack.wide"), el("div")];
  const details = await api.get();
  let drawn;
  const showDrift = async () => {
    const { checkup } = await api.get("health");
    if (drawn === (drawn = `${checkup?.time}`)) return;
    const next = noJobs(context) ? `\`radiofix up\` checks every few minutes, and \`radiofix status ${site}\` does so now.` : "It is checked every few minutes, or when you press Check now.";
    if (checkup?.health.champion) fill(drift, driftSections(context, checkup, details.survey.anchors));
    else if (details.model) fill(drift, empty("Not checked yet", next));
    else fill(drift, empty("No model to check", "Drift is judged against the survey of the model that is served.", link("Train a model", "models")));
  };
  const showCollectors = async () => {
    const found = (await api.get("collectors")).collectors;
    const cells = (one) => [
      el("b", {}, one.name), collectorBadge(one), one.fixed ? "fixed" : "carried", one.last_contact && ago(one.last_contact),
      one.readings_per_s?.toFixed(1), count(one.backlog), count(one.dropped), one.clock_offset_s === null ? null : `${Number(one.clock_offset_s.toFixed(1)) + 0} s`, one.version,
    ];
    const header = ["Name", "State", "Kind", "Last contact", "Readings/s", "Backlog", "Dropped", "Clock ahead", "Version"];
    const problems = found.flatMap((one) => one.problems.map((text) => el("p.warning", {}, el("b", {}, `${one.name}: `), prose(text))));
    fill(collectors, card("Collectors", found.length
      ? [table(header, found.map(cells)), problems]
      : empty("No collectors", "Devices that send scans with a token of their own are not listed here.", link("Enrol a collector", "setup/collectors"))));
  };
  await Promise.all([showDrift(), showCollectors()]);
  const check = details.model && !noJobs(context) && button("Check now", async () => (await runJob(context, { kind: "check" }), await showDrift()));
  fill(view, el("div.page", {}, el("h1", {}, "Health"),
    card(null, el("div.heading", {}, el("h2", {}, "Drift"), check), drift), collectors, trafficCard(context)));
  every(signal, 5, () => Promise.all([showDrift(), showCollectors()]));
}

function driftSections({ site, link }, { time, health }, anchors) {
  const judged = health.places >= MIN_PLACES;
  const verdict = health.drift ? badge("drifted", "bad") : judged ? badge("matches its survey", "good") : badge("too few places to tell", "warn");
  const changed = new Set(health.anchors.map(({ anchor }) => anchor));
  const ofAnchors = new Set(health.anchors.map(({ anchor, kind }) => `${anchor} ${kind}`));
  const area = ({ x, y, floor, zone }) => [zone, x !== null && `(${x.toFixed(0)}, ${y.toFixed(0)})`, floor !== null && `floor ${floor}`].filter(Boolean).join(" ");
  const change = ({ anchor, kind, evidence, areas }) => [el("code", {}, anchor), badge(kind, "bad"), el("span.lines", {}, evidence), el("span.lines", {}, areas.map(area).join("\n"))];
  const others = anchors.filter(({ name }) => !changed.has(name));
  const reference = ({ device, n, mean_m: meanM, radius_coverage: held }) => [device, count(n), metres(meanM), percent(held)];
  return [
    row(verdict, el("span.note", {}, `Version ${health.champion}, checked ${ago(time)}.`, !judged && ` Devices must have been in ${MIN_PLACES} places or more.`)),
    el("div.stats", {}, stat("recent scans", count(health.scans)), stat("places", count(health.places)), stat("hear nothing known", percent(health.no_signal)),
      stat("usual radius now", metres(health.radius_m)), stat("on held-out tracks", metres(health.usual_radius_m))),
    Object.entries(health.alarms).filter(([key]) => !ofAnchors.has(key)).map(([, text]) => el("p.warning", {}, text)),
    changed.size > 0 && [table(["Anchor", "Change", "Evidence", "Survey again near"], health.anchors.map(change)), row(link("Survey there", "survey"))],
    others.length > 0 && more(`${count(others.length)} anchors with no alarm`, row(others.map(({ name }) => el("code", {}, name)))),
    health.references.length > 0 && table(["Reference tag", "Scans", "True error", "Radius holds"], health.references.map(reference)),
    health.shadow && note(shadowText(site, health.shadow.version, health)),
  ];
}
