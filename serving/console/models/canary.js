// Models: a canary, which is a version that some devices get in the place of the champion.

import { watch } from "../server/feed.js";
import { canRunJobs } from "../server/jobs.js";
import { age, card, heading, message, note, table, warning } from "../ui/blocks.js";
import { ask, button, field, numberInput, textInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { count, metres, percent, plural } from "../ui/format.js";

const FIGURES = [
  ["radius_m", "Usual radius", metres],
  ["jumps", "Steps that are too fast", percent],
  ["reference_m", "Error at reference tags", metres],
  ["no_signal", "Scans with no known anchor", percent],
  ["latency_ms", "Time for a scan", (value) => `${value.toFixed(1)} ms`],
];

export function canaryButton(models, { version }, start) {
  const send = ({ share, devices }) => {
    const named = devices.split(",").map((one) => one.trim()).filter(Boolean);
    if (!Number(share) && !named.length) throw new Error("Give a share above zero, or name a device.");
    return start({ kind: "canary", version, share: share / 100, devices: named });
  };
  const confirm = () => ask(`Try version ${version} on some devices?`, "Start the canary", send,
    note("The others keep the champion. The canary ends by itself if it does clearly worse."),
    field("Share of all devices (%)", numberInput("share", 10, { min: 0, max: 100 })),
    field("And these devices", textInput("devices", "", { placeholder: "cart-1, cart-2" })));
  return models.champion && !models.registry.canary && button("Try on some devices", confirm);
}

export function canaryCard(context, models, start) {
  const node = el("div");
  watch([models], () => {
    const { canary } = models.registry;
    if (!canary) return fill(node);
    const stop = () => ask("Stop the canary?", "Stop", () => start({ kind: "canary" }), note("Every device then gets the champion."));
    const served = [canary.share > 0 && `${percent(canary.share)} of the devices`, canary.devices.length > 0 && plural(canary.devices.length, "named device")];
    const checkup = models.feeds.checkup.value;
    const isChecked = checkup?.canary?.canary.version === canary.version && checkup.time >= canary.started_s;
    fill(node, card(null,
      heading(el("h2", {}, `Canary: version ${canary.version}`), canRunJobs(context) && button("Stop the canary", stop)),
      note(`It serves ${served.filter(Boolean).join(" and ")}, and began `, age(canary.started_s), "."),
      isChecked ? figures(checkup) : note("No figures yet. Each health check compares it with the champion on live scans.")));
  });
  return node;
}

function figures({ time, canary: report }) {
  const { scans, canary, champion, apart_m: apartM, other_place: otherPlace, worse } = report;
  const rows = FIGURES.filter(([key]) => canary[key] != null && champion[key] != null).map(([key, name, format]) => [name, format(canary[key]), format(champion[key])]);
  const apart = apartM === null ? "" : `are ${metres(apartM)} apart on average, and `;
  return [
    worse.map((text) => warning(message(text))),
    table(["", `Version ${canary.version}`, `Champion, version ${champion.version}`], rows),
    note(`On ${count(scans)} live scans they ${apart}name another zone or floor for ${percent(otherPlace)}. Checked `, age(time), "."),
  ];
}
