// Devices beside the map: a row for each, the chosen one's card, and the tiles of a site of rooms.

import { age, badge, heading, named, note, row, stat } from "../ui/blocks.js";
import { button } from "../ui/controls.js";
import { el } from "../ui/dom.js";
import { clock, count, dotted, metres, place } from "../ui/format.js";
import { zonesOf } from "./search.js";

const STATUSES = { no_signal: "hears no known anchor", no_model: "no model yet", stale: "stale" };
const MOST_IN_A_TILE = 50;

const where = (at) => dotted(STATUSES[at.status], place(at));

function swatch(device) {
  const node = el("i.swatch");
  node.style.background = device.colour;
  return node;
}

export function deviceRow(device, chosen, choose) {
  const content = [swatch(device), named(device.name, where(device.at), device.stale && [" · ", age(device.at.time)])];
  return button(content, choose, "item", { "data-key": device.id, "aria-pressed": String(chosen) });
}

/** `device` is missing if the chosen one has no position at the moment that is shown. */
export function deviceCard(id, device, { replaying, close, actions }) {
  const title = heading(el("h2", {}, device?.name ?? id), button("Close", close, "quiet"));
  if (!device) return el("div.chosen", {}, title, note(replaying ? "It has no position at this time." : "The site has no position for this device."));
  const { x, y, radius_m: radiusM, time, moving } = device.at;
  return el("div.chosen", {}, title,
    el("p.note", {}, where(device.at), " · ", replaying ? clock(time) : age(time), moving != null && !device.stale && (moving ? " · moving" : " · still")),
    device.placed && row(stat("x", metres(x)), stat("y", metres(y)), stat("90% within", metres(radiusM))),
    actions);
}

export function roomTile(name, devices) {
  const inside = devices.filter((device) => zonesOf(device.at).includes(name) && !device.stale);
  const chips = inside.slice(0, MOST_IN_A_TILE).map((device) => badge([swatch(device), device.name]));
  const rest = inside.length - chips.length;
  return el("div.card", {}, el("h2", {}, name), inside.length ? row(chips, rest > 0 && note(`and ${count(rest)} more`)) : note("Empty"));
}
