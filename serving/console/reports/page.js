// Reports: where the time went, for a period, a type of device and a zone.

import { nowS } from "../server/clock.js";
import { Feed, watch } from "../server/feed.js";
import { card, heading, row } from "../ui/blocks.js";
import { field, select, setOptions } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { byName } from "../ui/format.js";
import { heatCard, summaryCards } from "./sections.js";

const PERIODS = [["1", "Last 24 h"], ["7", "Last 7 days"], ["30", "Last 30 days"], ["90", "Last 90 days"], ["dates", "By dates"]];
const DAY_S = 86400;

export async function reportsPage(view, context) {
  const { api, signal } = context;
  const [details, devices] = await Promise.all([
    new Feed(signal, 60, () => api.get()).loaded(),
    new Feed(signal, 60, async () => (await api.getAll("devices", "devices")).map(({ device, name, type }) => ({ device, name, type }))).loaded(),
  ]);
  const filters = reportFilters(context, details, devices);
  const report = await new Feed(signal, 120, () => api.get("report", filters.query())).loaded();
  const [download, summary] = [el("div"), el("div.stack.wide")];
  const results = el("div.stack.wide.results", {}, summary, heatCard(context, details, report));
  filters.node.addEventListener("change", async () => {
    const asked = JSON.stringify(filters.chosen());
    results.ariaBusy = "true";
    await report.refresh();
    if (asked === JSON.stringify(filters.chosen())) results.ariaBusy = null;
  });
  watch([report], () => {
    // A download is of what the page shows, whatever the fields have been changed to since.
    const { since, until, timezone, type, zone, device } = report.value;
    const link = (text, query) => el("a", { href: api.url("report", { since, until, timezone, type, zone, device, ...query }), download: true }, text);
    const csv = (table) => link("CSV", { format: "csv", table });
    fill(download, row(link("Download as a page", { format: "html" }), link("All stays as CSV", { format: "csv", table: "stays" })));
    fill(summary, summaryCards(context, report.value, csv));
  });
  fill(view, el("div.page", {}, heading(el("h1", {}, "Reports"), download), card(null, filters.node), results));
}

function reportFilters(context, details, devices) {
  const period = select(PERIODS, "1", { onchange: () => dates.forEach((one) => (one.hidden = period.value !== "dates")) });
  const dates = [["From", 7], ["To", 0]].map(([label, daysAgo]) => {
    const value = new Date(1000 * (nowS() - daysAgo * DAY_S)).toLocaleDateString("sv"); // as 2026-01-31
    return Object.assign(field(label, el("input", { type: "date", value, required: true })), { hidden: true });
  });
  const [type, zone] = [select([], ""), select([], "")];
  const device = select([], "", { onchange: () => context.setPart(device.value) });
  setOptions(device, [], context.part);
  const options = (all, names) => [["", all], ...[...new Set(names)].filter(Boolean).sort(byName).map((name) => [name, name])];
  watch([details, devices], () => {
    const { zones, survey } = details.value;
    setOptions(type, options("All types", devices.value.map((one) => one.type)));
    setOptions(zone, options("All zones", [...zones, ...survey.zones].map((one) => one.name)));
    const listed = devices.value.map((one) => [one.device, one.name ?? one.device]).sort((a, b) => byName(a[1], b[1]));
    setOptions(device, [["", "All devices"], ...listed]);
  });

  const span = () => {
    if (period.value !== "dates") return { since: Math.floor(nowS()) - period.value * DAY_S, until: Math.floor(nowS()) + 1 };
    const [from, to] = dates.map(({ control }) => control.value || control.defaultValue).sort();
    return { since: new Date(`${from}T00:00`) / 1000, until: new Date(`${to}T24:00`) / 1000 };
  };
  const node = row(field("Period", period), dates, field("Type", type), field("Zone", zone), field("Device", device));
  return {
    node,
    chosen: () => [...node.querySelectorAll("select, input")].map((control) => control.value),
    query: () => ({ ...span(), type: type.value, zone: zone.value, device: device.value, timezone: Intl.DateTimeFormat().resolvedOptions().timeZone }),
  };
}
