// Set-up: drawing zones.

import { ask, button, checkbox, el, field, fill, note } from "../ui/dom.js";

export function zonesPart({ api, admin }, { map, picker, reload }) {
  const draw = () =>
    picker.outline((corners) => {
      const send = async ({ name, everywhere }) => {
        await api.post("zones", { name, floor: everywhere ? null : map.floor, outline: corners.map(({ x, y }) => [x, y]) });
        await reload();
      };
      return ask("Name the zone", "Save zone", send,
        field("Zone name", el("input", { name: "name", required: true, maxlength: 200 })),
        checkbox("On every floor", false, { name: "everywhere" }));
    });
  const remove = ({ name, floor }) =>
    ask(`Remove ${name}?`, "Remove", async () => {
      await api.delete(`zones/${encodeURIComponent(name)}${floor == null ? "" : `?floor=${floor}`}`);
      await reload();
    });
  const item = (zone) =>
    el("div.item", {}, el("b", {}, zone.name), el("span", {}, zone.floor == null ? "every floor" : `floor ${zone.floor}`),
      admin && button("Remove", () => remove(zone), "quiet", { "aria-label": `Remove ${zone.name}` }));
  const list = el("div.list");
  const refresh = () => {
    const here = map.details.zones.filter((zone) => (zone.floor ?? map.floor) === map.floor);
    fill(list, here.length ? here.map(item) : note("No zones on this floor. A zone names the positions inside it, with no retraining."));
  };
  return { node: [list, admin && button("Draw a zone", draw, "primary")], refresh };
}
