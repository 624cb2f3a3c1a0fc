// Set-up: drawing, renaming, reshaping and removing zones. Every change names the very outline that it is for.

import { labelSpot, toPoint } from "../map/geometry.js";
import { line, shape, zonesOn } from "../map/paint.js";
import { watch } from "../server/feed.js";
import { named, note, row } from "../ui/blocks.js";
import { action, ask, button, checkbox, field, longList, nameInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { byName } from "../ui/format.js";

const LISTED = 20;

const floorsOf = (zone) => (zone.floor == null ? "every floor" : `floor ${zone.floor}`);

export function zonesStep({ api, admin }, { map, picker, details }) {
  let chosen; // as JSON, since each reply has new objects
  const isChosen = (zone) => JSON.stringify(zone) === chosen;
  const change = async (remove, add) => {
    try {
      await api.patch("zones", { remove, add });
    } finally {
      await details.refresh();
    }
  };

  /** `zone` has the outline, and `old` is what it replaces. */
  const askForName = (title, zone, old, saved = () => {}) => {
    const { floor } = map;
    const shared = el("p.note", { role: "status" });
    const name = nameInput("name", zone.name, { autocapitalize: null });
    name.addEventListener("input", () => {
      const isTaken = name.value.trim() !== zone.name && map.details.zones.some((one) => one.name === name.value.trim());
      fill(shared, isTaken && "Another outline has this name. Both stay, and count as one zone.");
    });
    const send = async ({ everywhere }) => {
      await change(old, [{ ...zone, name: name.value.trim(), floor: everywhere ? null : floor }]);
      saved();
    };
    ask(title, "Save zone", send, field("Zone name", name), shared, checkbox("On every floor", old.length > 0 && zone.floor == null, { name: "everywhere" }));
  };
  const draw = () => picker.outline((outline, saved) => askForName("Name the zone", { outline }, [], saved));
  const reshape = (zone) => picker.reshape(zone.outline, async (outline, saved) => {
    await change([zone], [{ ...zone, outline }]);
    saved();
  });
  const remove = (zone) => ask(`Remove ${zone.name}?`, "Remove", () => change([zone], []), note(`Only this outline goes, from ${floorsOf(zone)}.`));

  const choose = (zone) => {
    chosen = isChosen(zone) ? undefined : JSON.stringify(zone);
    if (chosen && !map.isInView(labelSpot(zone))) map.centreOn(labelSpot(zone));
    refresh();
  };
  const item = (zone, at) => [
    button(named(zone.name, floorsOf(zone)), () => choose(zone), "item", { "data-key": at, "aria-pressed": String(isChosen(zone)) }),
    admin && isChosen(zone) && !map.held && row(
      action("Rename", zone.name, () => askForName(`Rename ${zone.name}`, zone, [zone])),
      !map.unscaled && action("Move corners", `of ${zone.name}`, () => reshape(zone)),
      action("Remove", zone.name, () => remove(zone))),
  ];
  const [list, hint] = [longList(LISTED, item), el("div")];
  const search = el("input", { type: "search", placeholder: "Search zones", "aria-label": "Search zones", oninput: () => refresh() });
  const drawButton = button("Draw a zone", draw, "primary");
  const refresh = () => {
    const here = zonesOn(map.details.zones, map.floor).sort((a, b) => byName(a.name, b.name));
    search.hidden = here.length <= LISTED && !search.value;
    list.show(here.filter(({ name }) => name.toLowerCase().includes(search.value.trim().toLowerCase())));
    drawButton.disabled = map.unscaled || map.held;
    fill(hint, !here.length && note("No zones on this floor. A zone names the positions inside it, with no retraining."),
      admin && map.unscaled && note("Set the plan's scale first, under Floor plan."));
    map.redraw();
  };
  watch([details, map], refresh);

  const paint = (view) => {
    const zone = zonesOn(map.details.zones, view.floor).find(isChosen);
    if (zone) shape(view, () => line(view, zone.outline.map(toPoint)), { fill: view.colours.zone, alpha: 0.25 });
  };
  return { nodes: [admin && drawButton, hint, search, list.node], paint };
}
