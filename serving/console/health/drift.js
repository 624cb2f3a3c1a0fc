// Health: whether live scans still match the survey.

import { shadowText } from "../models/evidence.js";
import { watch } from "../server/feed.js";
import { canRunJobs, runJob } from "../server/jobs.js";
import { age, badge, card, empty, heading, message, more, note, row, stat, table, warning } from "../ui/blocks.js";
import { button } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { count, metres, percent, place, plural } from "../ui/format.js";

const MIN_PLACES = 8; // as in the check itself
const MOST_LISTED = 200;

export function driftCard(context, details, checkup) {
  const check = button("Check now", async () => {
    await runJob(context, { kind: "check" });
    await checkup.refresh();
  });
  const body = el("div.stack.wide");
  watch([details, checkup, context.session], () => {
    const { model, survey } = details.value;
    check.hidden = !(model && canRunJobs(context));
    if (checkup.value?.health.champion) {
      const checked = checkup.value.health.champion;
      fill(body, model && model.version !== checked && warning(`This check is of version ${checked}. Version ${model.version} is served now.`),
        findings(context, checkup.value, survey.anchors));
    } else if (model) {
      fill(body, empty("Not checked yet", "A server that runs jobs checks every few minutes."));
    } else {
      fill(body, empty("No model to check", "Drift is judged against the survey of the model that is served.", context.adminLink("Train a model", "models")));
    }
  });
  return card(null, heading(el("h2", {}, "Drift"), check), body);
}

const placesNeeded = (health) => Math.min(MIN_PLACES, health.surveyed_places || MIN_PLACES);

function verdict(health) {
  if (health.drift) return badge("drifted", "bad");
  return health.places >= placesNeeded(health) ? badge("matches its survey", "good") : badge("too few places to tell", "warn");
}

function findings({ adminLink }, { time, health }, anchors) {
  const changed = new Set(health.anchors.map(({ anchor }) => anchor));
  // An anchor's alarm says what its row in the table does, unless it also offers a replacement.
  const ofAnchors = new Set(health.anchors.filter(({ replaces }) => !replaces).map(({ anchor, kind }) => `${anchor} ${kind}`));
  const change = ({ anchor, kind, evidence, areas }) =>
    [el("code", {}, anchor), badge(kind, "bad"), el("span.lines", {}, evidence), el("span.lines", {}, areas.map(place).join("\n"))];
  const others = anchors.filter(({ name }) => !changed.has(name));
  const reference = ({ device, n, mean_m: meanM, radius_coverage: held }) => [device, count(n), metres(meanM), percent(held)];
  return [
    row(verdict(health), el("span.note", {}, `Version ${health.champion}, checked `, age(time), ".",
      health.places < placesNeeded(health) && ` Devices must have been in ${placesNeeded(health)} places or more.`)),
    el("div.stats", {}, stat("recent scans", count(health.scans)), stat("places", count(health.places)), stat("hear nothing known", percent(health.no_signal)),
      stat("usual radius now", metres(health.radius_m)), stat("on held-out tracks", metres(health.usual_radius_m))),
    Object.entries(health.alarms).filter(([key]) => !ofAnchors.has(key)).map(([, text]) => warning(message(text))),
    changed.size > 0 && [
      table(["Anchor", "Change", "Evidence", "Survey again near"], health.anchors.map(change)),
      row(adminLink("Survey there", "survey")),
    ],
    others.length > 0 && more(`${plural(others.length, "anchor")} with no alarm`,
      row(others.slice(0, MOST_LISTED).map(({ name }) => el("code", {}, name)), others.length > MOST_LISTED && note(`and ${count(others.length - MOST_LISTED)} more`))),
    health.references.length > 0 && table(["Reference tag", "Scans", "True error", "Radius holds"], health.references.map(reference)),
    health.shadow && note(shadowText(health.shadow.version, health)),
  ];
}
