// Devices beside the map: a row for each, and the tiles of a site of rooms.

import { age, badge, named, note, row } from "../ui/blocks.js";
import { button } from "../ui/controls.js";
import { el } from "../ui/dom.js";
import { count, dotted, place } from "../ui/format.js";
import { zonesOf } from "./search.js";

const STATUSES = { no_signal: "hears no known anchor", no_model: "no model yet", stale: "stale" };
const MOST_IN_A_TILE = 50;

export function where(at) {
  if (!at.time) return "never heard";
  const known = place(at);
  return dotted(STATUSES[at.status], known && at.status in STATUSES ? `last at ${known}` : known);
}

function swatch(device) {
  const node = el("i.swatch");
  node.style.background = device.colour;
  return node;
}

export function deviceRow(device, chosen, choose) {
  const content = [swatch(device), named(device.name, where(device.at), !device.current && device.at.time > 0 && [" · ", age(device.at.placed_time ?? device.at.time)])];
  return button(content, choose, "item", { "data-key": device.id, "aria-pressed": String(chosen) });
}

export function roomTile(name, devices) {
  const inside = devices.filter((device) => zonesOf(device.at).includes(name) && device.current);
  const chips = inside.slice(0, MOST_IN_A_TILE).map((device) => badge([swatch(device), device.name]));
  const rest = inside.length - chips.length;
  return el("div.card", {}, el("h2", {}, name), inside.length ? row(chips, rest > 0 && note(`and ${count(rest)} more`)) : note("Empty"));
}
