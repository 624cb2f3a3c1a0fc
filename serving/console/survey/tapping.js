// Survey: the choices for the next visit, and what a tap on the map then does.

import { paintPicked } from "../map/paint.js";
import { Feed, watch } from "../server/feed.js";
import { empty, more, note, row, warning } from "../ui/blocks.js";
import { button, field, numberInput, select, setOptions, textInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { byName } from "../ui/format.js";
import { Recorder } from "./recorder.js";

const MODES = [["stand", "Stand at points"], ["walk", "Walk a route"]];

/** Carried collectors, enrolled tags, and whatever else has lately sent scans, each as [id, name]. */
async function readSurveyors(api) {
  const [{ collectors, tags }, devices] = await Promise.all([api.get("collectors"), api.getAll("devices", "devices")]);
  const carried = collectors.filter((one) => !one.fixed && !one.revoked).map((one) => one.name);
  const sending = devices.filter((one) => one.status !== "stale").map((one) => one.device);
  const names = new Map(devices.map((one) => [one.device, one.name]));
  const ids = new Set([...carried, ...sending.sort(byName), ...Object.values(tags)]);
  const buildings = [...new Set(devices.map((one) => one.building).filter(Boolean))].sort(byName);
  return { buildings, options: [...ids].map((id) => [id, names.get(id) ?? id]), anyCarried: carried.length > 0 };
}

/** Gives its controls, and what it draws on the map. `saved` runs after each visit. */
export async function tapping(context, map, details, saved) {
  const surveyors = await new Feed(context.signal, 5, () => readSurveyors(context.api)).loaded();
  const recorder = new Recorder(context, map, saved);
  const remembered = `device ${context.site}`;
  const device = select([], "", { onchange: () => sessionStorage.setItem(remembered, device.value) });
  const mode = select(MODES, "stand", { onchange: () => draw() });
  const seconds = numberInput("seconds", 20, { min: 2, max: 600 });
  const height = numberInput("z", null, { required: false, placeholder: "none" });
  const zone = textInput("zone", "", { list: "zones", maxlength: 200, placeholder: "none" });
  const building = textInput("building", "", { list: "buildings", maxlength: 200, placeholder: "none" });
  const [zones, buildings] = ["zones", "buildings"].map((id) => el("datalist", { id }));
  const [hint, roomsOnly] = [el("div"), el("div.stack")];
  const extras = more("Time, height, zone and building", row(field("Seconds at a point", seconds), field("Height z (m)", height)),
    row(field("Zone", zone), field("Building", building)), zones, buildings, roomsOnly);
  const fields = el("div.stack", {}, row(field("Collector or tag", device), field("How", mode)), extras);
  extras.open = map.roomsOnly || surveyors.value.buildings.length > 0;

  const tap = (point) => {
    const { cells } = map.details.survey;
    const floorless = cells.length > 0 && map.floor === 0 && cells.every((cell) => cell[2] === null);
    const spot = point && { ...point, z: height.value ? height.valueAsNumber : null, floor: floorless ? null : map.floor };
    const choices = { device: device.value, walking: mode.value === "walk", seconds: seconds.valueAsNumber };
    if (!seconds.checkValidity()) extras.open = true;
    if (seconds.reportValidity()) recorder.tap({ ...spot, zone: zone.value.trim() || null, building: building.value.trim() || null }, choices);
  };
  const recordRoom = () => {
    if (!zone.value.trim()) throw new Error("Name the zone first.");
    if (!recorder.visit) tap();
  };
  const invitation = () => {
    if (!device.value) return "";
    if (map.unscaled) return "This floor's plan has no scale yet, so it cannot be tapped.";
    if (map.roomsOnly) return "This site has rooms alone. Name the one you are in, and record it.";
    return mode.value === "walk" ? "Tap where the walk starts, and set off." : "Tap where you stand.";
  };
  const draw = () => {
    const { options } = surveyors.value;
    const last = sessionStorage.getItem(remembered);
    setOptions(device, options, device.value || (options.some(([id]) => id === last) ? last : options[0]?.[0]));
    device.disabled = mode.disabled = Boolean(recorder.visit); // a visit keeps what it began with
    fields.hidden = !device.value;
    fill(zones, map.details.survey.zones.map(({ name }) => el("option", { value: name })));
    fill(buildings, surveyors.value.buildings.map((value) => el("option", { value })));
    fill(roomsOnly, !map.details.survey.cells.length && [note("For a site of rooms alone, with no coordinates:"), button("Record this zone", recordRoom)]);
    fill(hint, map.unscaled && context.link("Set the plan's scale", "setup/plan", "primary"), !device.value &&
      empty("Nothing to survey with", "A survey needs a collector to carry, or a tag that fixed collectors hear.", context.link("Enrol a collector", "setup/collectors", "primary")));
    recorder.invite(invitation());
  };
  watch([surveyors, details, map, recorder], draw);
  watch([map], () => {
    height.value = map.details.survey.heights_m.find(([floor]) => (floor ?? 0) === map.floor)?.[1] ?? "";
  });
  map.onPick = (point) => device.value && !map.unscaled && !map.roomsOnly && tap(point);
  return { nodes: [discovery(context, surveyors), hint, fields], paint: (view) => paintPicked(view, recorder.points(map.floor)) };
}

/** A carried Pi keeps only the site's anchors, so a new building or wing needs it to look for more. */
function discovery({ api, signal }, surveyors) {
  const node = el("div.stack");
  const orders = new Feed(signal, 15, async () => {
    const { anchors, discover } = (await api.get("orders")).orders;
    return { knowsAny: anchors.length > 0, looking: discover };
  });
  watch([orders, surveyors], () => {
    if (!orders.value || !surveyors.value.anyCarried) return fill(node);
    const { knowsAny, looking } = orders.value;
    const change = async () => {
      await api.put("discovery", { minutes: looking ? 0 : 60 });
      await orders.refresh();
    };
    fill(node,
      looking && note("Carried Pis look for new anchors, for up to an hour. They begin within 15 s."),
      !looking && !knowsAny && warning("No anchor is known yet, so a carried Pi keeps nothing. Look for them before you tap."),
      button(looking ? "Stop looking" : "Look for new anchors", change, looking || knowsAny ? "" : "primary"));
  });
  return node;
}
