// Reports: the tables, the chart of occupancy and the heat map.

import { CellMap, heatLegend } from "../map/cellmap.js";
import { watch } from "../server/feed.js";
import { addressOf } from "../shell/address.js";
import { age, card, empty, heading, note, stat, table } from "../ui/blocks.js";
import { lineChart } from "../ui/charts.js";
import { el, fill } from "../ui/dom.js";
import { count, date, duration, percent } from "../ui/format.js";

const MOST_ROWS = 100;
const TIME_MARKS = 4;

/** `csv` gives the link to one of the report's tables. */
export function summaryCards({ site }, report, csv) {
  const section = (title, key, ...children) => card(null, heading(el("h2", {}, title), csv(key)), children);
  const rows = (header, items, cells) => [
    el("div.long", {}, table(header, items.slice(0, MOST_ROWS).map(cells))),
    items.length > MOST_ROWS && note(`These are the first ${MOST_ROWS} of ${count(items.length)}. The CSV has them all.`),
  ];
  const deviceLink = ({ device, name }) => el("a", { href: addressOf(site, "live", device) }, name ?? device);
  const period = `${date(report.since)} to ${date(report.until)}`;
  const unseen = report.unseen.length > 0 && section("Not seen lately", "unseen",
    rows(["Device", "Type", "Last heard", "Last place"], report.unseen, (one) => [deviceLink(one), one.type, one.time ? age(one.time) : "never", one.zone]));
  if (!report.duration_s && !report.zones.length) return [card(null, empty("Nothing in this period", `No such device had a position from ${period}.`)), unseen];

  const longestS = Math.max(...report.zones.map((one) => one.duration_s));
  const zoneCells = (one) => [
    one.zone, [el("meter", { value: one.duration_s / longestS, "aria-hidden": "true" }), " ", duration(one.duration_s)],
    count(one.stays), count(one.devices), one.mean_devices < 0.01 ? "under 0.01" : one.mean_devices.toFixed(2),
  ];
  return [
    card(null, note(period), el("div.stats", {},
      stat("devices", count(report.devices.length)), stat("with a position, in all", duration(report.duration_s)), stat("of it in motion", percent(report.moving_share)))),
    report.zones.length > 0 && section("Time per zone", "zones", rows(["Zone", "Time", "Stays", "Devices", "Devices at once"], report.zones, zoneCells)),
    el("div.columns", {},
      section("Occupancy", "occupancy", occupancyChart(report)),
      section("Devices", "devices", rows(["Device", "Type", "Time", "In motion"], report.devices,
        (one) => [deviceLink(one), one.type, duration(one.duration_s), percent(one.moving_share)]))),
    unseen,
  ];
}

function occupancyChart({ zone, occupancy: { times, total } }) {
  const [startS, spanS] = [times[0], times.at(-1) - times[0]];
  const style = spanS > 8 * 86400 ? { month: "short", day: "numeric" } : { weekday: "short", hour: "numeric" };
  const mark = (_, at) => [(at * spanS) / TIME_MARKS, new Date(1000 * (startS + (at * spanS) / TIME_MARKS)).toLocaleString([], style)];
  const points = total.flatMap((devices, at) => [[times[at] - startS, devices], [times[at + 1] - startS, devices]]);
  return lineChart({
    title: `Mean number of devices${zone ? ` in ${zone}` : ""}`,
    xMarks: Array.from({ length: TIME_MARKS + 1 }, mark),
    series: [{ tone: "ours", points }],
  });
}

/** On a square-root scale, since one store room would otherwise leave all else the same colour. */
export function heatCard(context, details, report) {
  const map = new CellMap(context, details, "Heat map");
  const legend = el("span");
  const node = card(null, el("figure.small", {}, el("figcaption", {}, el("h2", {}, "Where the time was spent"), legend), map.node));
  watch([report], () => {
    const { cells, cell_m: cellM } = report.value.heat;
    const mostS = Math.max(1, ...cells.map((cell) => cell[3]));
    node.hidden = !cells.length;
    fill(legend, heatLegend(duration(mostS)));
    map.showCells(cells, cellM, (seconds) => Math.sqrt(seconds / mostS));
  });
  return node;
}
