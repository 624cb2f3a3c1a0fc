// Narrowing the devices down, and the order in which they are listed.

import { Source } from "../server/feed.js";
import { more, row } from "../ui/blocks.js";
import { button, select, setOptions } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { byName, count } from "../ui/format.js";

export const zonesOf = (at) => (at.zones?.length ? at.zones : [at.zone].filter(Boolean));

const FILTERS = [
  { label: "Zone", all: "All zones", valuesOf: zonesOf },
  { label: "Type", all: "All types", valuesOf: ({ type }) => (type ? [type] : []) },
  { label: "Building", all: "All buildings", valuesOf: ({ building }) => (building ? [building] : []) },
];

/** Its watchers are told when what is asked for changes. */
export class Search extends Source {
  #text = el("input", { type: "search", placeholder: "Search devices and zones", "aria-label": "Search devices and zones", oninput: () => this.changed() });
  #filters = FILTERS.map((filter) => ({ ...filter, control: select([], "", { "aria-label": filter.label, hidden: true, onchange: () => this.changed() }) }));
  #perZone = row();
  #perZoneBox = more("Devices per zone", this.#perZone);
  nodes = [this.#text, row(this.#filters.map(({ control }) => control)), this.#perZoneBox];

  constructor() {
    super();
    this.#perZoneBox.addEventListener("toggle", () => this.changed());
  }

  get #words() {
    return this.#text.value.trim().toLowerCase();
  }

  /** Those that match, in no order. */
  matching(devices, filters = this.#filters) {
    const words = this.#words;
    const set = filters.filter(({ control }) => control.value);
    const text = ({ id, name, at }) => [id, name, at.type, ...zonesOf(at), ...Object.values(at.labels ?? {})].join("\n").toLowerCase();
    return [...devices.values()].filter((device) =>
      set.every(({ control, valuesOf }) => valuesOf(device.at).includes(control.value)) && (!words || text(device).includes(words)));
  }

  /** A device of exactly that name comes first, even if it is stale. Other stale ones come last. */
  sorted(devices) {
    const words = this.#words;
    const rank = ({ id, name, stale }) => ([id, name].some((one) => one.toLowerCase() === words) ? -1 : Number(stale));
    return devices.toSorted((a, b) => rank(a) - rank(b) || byName(a.name, b.name));
  }

  /** Each filter lists its values, with how many devices choosing it would list. */
  offer(devices) {
    for (const filter of this.#filters) {
      const { control, all, valuesOf } = filter;
      const counts = new Map();
      for (const { at } of this.matching(devices, this.#filters.filter((other) => other !== filter))) {
        for (const value of valuesOf(at)) counts.set(value, (counts.get(value) ?? 0) + 1);
      }
      const options = [...counts.keys()].sort(byName).map((value) => [value, `${value} (${count(counts.get(value))})`]);
      if (control !== document.activeElement) setOptions(control, [["", all], ...options]); // or its list may be open
      control.hidden = control.length < 2;
      if (valuesOf === zonesOf) this.#drawPerZone(control, options);
    }
  }

  #drawPerZone(control, options) {
    const choose = (zone) => {
      control.value = control.value === zone ? "" : zone;
      this.changed();
    };
    const pill = ([zone, text]) => button(text, () => choose(zone), "pill", { "data-key": zone, "aria-pressed": String(control.value === zone) });
    this.#perZoneBox.hidden = !options.length;
    fill(this.#perZone, this.#perZoneBox.open && options.map(pill));
  }
}
