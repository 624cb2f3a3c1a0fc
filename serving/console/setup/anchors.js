// Set-up: where the anchors are. Three or more give positions with no survey.

import { addHandle, pointAt } from "../map/handles.js";
import { disc, floorOf, line, paintAnchors, shape } from "../map/paint.js";
import { watch } from "../server/feed.js";
import { badge, named, note, row, warning } from "../ui/blocks.js";
import { action, ask, button, field, longList, nameInput, numberInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { metres, place, plural } from "../ui/format.js";

const LISTED = 8;
const MOST_HANDLES = 200; // on a floor with more, they are moved from the list
const DRAGGED = "application/x-radiofix-anchor";

export function anchorsStep({ api, admin }, { map, picker, details, anchors, isOpen }) {
  let lastZ = null; // anchors mostly hang at one height
  let handles = [];
  const here = () => anchors.value.anchors.filter((one) => floorOf(one) === map.floor);
  const editable = () => admin && !map.unscaled && !map.held;

  /** `anchor` is missing for one that is typed in. */
  const confirmPlace = (anchor, { x, y }) => {
    const { floor } = map;
    const old = anchors.value.anchors.find((one) => one.anchor === anchor);
    const send = async (values) => {
      const z = values.z === "" ? null : Number(values.z);
      const floorless = floor === 0 && old?.floor === null;
      await api.post("anchors", { anchors: [{ anchor: anchor ?? values.anchor.trim(), x: Number(values.x), y: Number(values.y), z, floor: floorless ? null : floor }] });
      lastZ = { floor, z };
      await anchors.refresh();
    };
    const usualZ = lastZ?.floor === floor ? lastZ.z : null;
    const dialog = ask(`${old ? "Move" : "Place"} ${anchor ?? "an anchor"}, on floor ${floor}`, "Save anchor", send,
      !anchor && field("Its address, id or name", nameInput("anchor", "")),
      row(field("x", numberInput("x", x)), field("y", numberInput("y", y)),
        field("Height z (m)", numberInput("z", old ? old.z : usualZ, { required: false, placeholder: "unknown" }))));
    dialog.addEventListener("close", draw); // a handle whose move is cancelled goes back
    return dialog;
  };
  const pick = (anchor) => picker.some([`Pick where ${anchor ?? "the anchor"} is.`], ([point]) => confirmPlace(anchor, point));
  const remove = ({ anchor }) => ask(`Remove the place of ${anchor}?`, "Remove", async () => {
    await api.delete(`anchors/${encodeURIComponent(anchor)}`);
    await anchors.refresh();
  });
  map.surface.addEventListener("dragover", (event) => event.dataTransfer.types.includes(DRAGGED) && event.preventDefault());
  map.surface.addEventListener("drop", (event) => {
    event.preventDefault();
    confirmPlace(event.dataTransfer.getData(DRAGGED), pointAt(map.leaflet.mouseEventToLatLng(event)));
  });

  const unplacedItem = (anchor) =>
    el("div.item", { draggable: String(editable()), ondragstart: (event) => event.dataTransfer.setData(DRAGGED, anchor) },
      el("i.swatch.anchor"), named(anchor), editable() && action("Place", anchor, () => pick(anchor)));
  const placedItem = (one) => {
    const doubted = anchors.value.contradicted.some(({ anchor }) => anchor === one.anchor);
    return el("div.item", {}, named(one.anchor, doubted && [badge("doubted", "bad"), " "], place({ x: one.x, y: one.y })),
      editable() && [action("Move", one.anchor, () => pick(one.anchor)), action("Remove", one.anchor, () => remove(one))]);
  };
  const doubt = (heard) => {
    const stated = anchors.value.anchors.find(({ anchor }) => anchor === heard.anchor);
    const apart = stated && floorOf(stated) === floorOf(heard) && `, ${metres(Math.hypot(stated.x - heard.x, stated.y - heard.y))} from where it is placed`;
    return warning(`The signals put ${heard.anchor} at ${place(heard)}`, apart, ". Check its place.");
  };

  const [unplaced, placed] = [longList(LISTED, unplacedItem), longList(LISTED, placedItem)];
  const [doubts, unplacedTitle, placedTitle, tools] = [el("div.stack"), el("div.stack"), el("h3"), el("div")];
  function draw() {
    if (!anchors.value || document.querySelector(".leaflet-drag-target")) return;
    fill(doubts, anchors.value.contradicted.map(doubt));
    fill(unplacedTitle, anchors.value.unplaced.length > 0 && [el("h3", {}, "Heard, and not placed yet"), editable() && note("Drag each onto the plan, or press Place.")]);
    fill(placedTitle, `${plural(here().length, "anchor")} on floor ${map.floor}`);
    fill(tools, editable() && button("Add an anchor", () => pick(undefined)), admin && map.unscaled && note("Set the plan's scale first, under Floor plan."));
    unplaced.show(anchors.value.unplaced);
    placed.show(here());
    for (const removeHandle of handles) removeHandle();
    const draggable = isOpen() && editable() && here().length <= MOST_HANDLES ? here() : [];
    handles = draggable.map((one) => addHandle(map, one, { name: one.anchor, kind: "anchor", dropped: (point) => confirmPlace(one.anchor, point) }));
    map.redraw();
  }
  watch([anchors, details, map], draw);

  const paint = (view) => {
    if (!anchors.value) return;
    paintAnchors(view, here().map((one) => ({ ...one, name: one.anchor })), { named: isOpen() });
    for (const heard of anchors.value.contradicted.filter((one) => floorOf(one) === view.floor)) {
      const stated = here().find(({ anchor }) => anchor === heard.anchor);
      const trace = () => {
        line(view, [stated ?? heard, heard]);
        disc(view.pen, view.px(heard.x), view.py(heard.y), 8);
      };
      shape(view, trace, { stroke: view.colours.pick, width: 2, dash: [4, 4] });
    }
  };
  const about = note("An anchor is an access point, a beacon or a fixed receiver. With the places of three or more, a model can be trained with no survey.");
  return { nodes: [about, doubts, unplacedTitle, unplaced.node, placedTitle, placed.node, tools], paint, toggled: draw };
}
