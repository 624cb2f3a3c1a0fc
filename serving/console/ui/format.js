// Figures, times and names in words.

import { nowS } from "../server/clock.js";

const known = (format) => (value) => (value == null ? "–" : format(value));
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

export const metres = known((value) => `${value.toFixed(value < 10 ? 2 : 1)}\u00a0m`);
export const percent = known((share) => `${(100 * share).toFixed(share > 0.99 && share < 1 ? 1 : 0)}%`);
export const count = known((value) => Math.round(value).toLocaleString());
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const date = (timeS, timeZone) => new Date(1000 * timeS).toLocaleString([], { dateStyle: "medium", timeStyle: "short", timeZone });
export const clock = (timeS) => new Date(1000 * timeS).toLocaleTimeString();
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** In its largest unit and the next: "3 h 20 min". */
export function duration(seconds) {
  const at = UNITS.findIndex(([size]) => seconds >= size);
  if (at < 0) return "0 s";
  const [[size, unit], next] = [UNITS[at], UNITS[at + 1]];
  const rest = next ? Math.floor((seconds % size) / next[0]) : 0;
  return `${count(Math.floor(seconds / size))} ${unit}${rest ? ` ${rest} ${next[1]}` : ""}`;
}

export function ago(timeS) {
  const seconds = nowS() - timeS;
  if (seconds < 3) return "just now";
  const [size, unit] = UNITS.find(([least]) => seconds >= least);
  return `${count(Math.floor(seconds / size))} ${unit} ago`;
}

/** A position or a waypoint: its zone, or else its coordinates; then its floor and building. */
export function place({ zone, x, y, floor, building }) {
  return dotted(zone ?? (x != null && `${x.toFixed(1)}, ${y.toFixed(1)}`), floor != null && `floor ${floor}`, building);
}

/** For the map, which has no room for all of a long name. Names such as iBeacon ids differ at the end. */
export function shortened(text, most = 28) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const head = Math.floor(most / 3);
  return `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - most).join("")}`;
}
