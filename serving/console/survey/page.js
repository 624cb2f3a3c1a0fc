// Surveying by tapping: carry a collector or a tag, and say on the map where it is.

import { call, every, onLoopback } from "../server/api.js";
import { button, dialog, el, empty, field, fill, more, note, numberInput, row, select, toast } from "../ui/dom.js";
import { FloorMap } from "../map/floormap.js";
import { clock, plural } from "../ui/format.js";
import { siteDetails } from "../server/jobs.js";
import { disc, floorOf, line, paintCoverage, paintPicked, shape } from "../map/paint.js";
import { Recorder } from "./recorder.js";

const LISTED = 5;

export async function surveyPage(view, context) {
  const { api, admin, signal, link } = context;
  const map = new FloorMap(context, await siteDetails(context, (details) => map.setDetails(details)));
  const { names, carried } = await deviceNames(api);
  const orders = admin && carried.length > 0 && (await api.get("orders")).orders;
  let coverage = { waiting: [], suggestions: [] };
  const [visits, needs] = [el("div.stack"), el("div.stack")];

  const device = select(names.map((name) => [name, name]), sessionStorage.device, { onchange: () => (sessionStorage.device = device.value) });
  const mode = select([["stand", "Stand at points"], ["walk", "Walk a route"]], "stand", { onchange: () => recorder.idle() });
  const seconds = numberInput("seconds", 20, { min: 2, max: 600 });
  const height = numberInput("z", null, { required: false, placeholder: "none" });
  const zone = el("input", { list: "zones", maxlength: 200, placeholder: "none" });
  const truthAt = (point) => {
    const { cells } = map.details.survey;
    const floorless = cells.length > 0 && map.floor === 0 && cells.every((cell) => cell[2] === null);
    const place = point && { ...point, z: height.value ? height.valueAsNumber : null, floor: floorless ? null : map.floor };
    return { ...place, zone: zone.value.trim() || null };
  };
  const reload = async () => ((coverage = await api.get("coverage")), show(), map.redraw());
  const choices = () => ({ device: device.value, walking: mode.value === "walk", seconds: seconds.valueAsNumber || 20 });
  const recorder = new Recorder(context, map, choices, reload);
  const recordRoom = () => (zone.value.trim() ? recorder.tap(truthAt()) : toast("Name the zone first.", "bad"));

  const show = () => {
    const undo = async ({ id }) => {
      const { state } = await api.delete(`visits/${encodeURIComponent(id)}`);
      if (state === "taken") toast("A training has already taken that visit in. `radiofix exclude` leaves it out.", "bad");
      await reload();
    };
    const item = (visit) => {
      const [first, last] = [visit.waypoints[0], visit.waypoints.at(-1)];
      const kind = JSON.stringify(first.truth) === JSON.stringify(last.truth) && visit.waypoints.length === 2 ? "Stay" : "Walk";
      return el("div.item", {}, el("b", {}, `${kind}, ${Math.round(last.time - first.time)} s`), el("span", {}, clock(first.time)),
        admin && button("Undo", () => undo(visit), "quiet", { "aria-label": `Undo the visit of ${clock(first.time)}` }));
    };
    const { waiting } = coverage;
    fill(visits, waiting.length > 0 && [
      el("h2", {}, `${plural(waiting.length, "new visit")}`), el("div.list", {}, waiting.slice(-LISTED).reverse().map(item)),
      link("Train with them", "models"),
    ]);
    const need = (place, at) =>
      button([el("span.number.need", {}, at + 1), el("span", {}, place.why)], () => map.centreOn(place), "item.wrap");
    const surveyed = map.details.survey.cells.length > 0;
    fill(needs, !map.roomsOnly && [el("h2", {}, "Where more would help most"), suggestions().length
      ? el("div.list", {}, suggestions().map(need))
      : note(surveyed ? "No place on this floor stands out." : "Everywhere, so far. Stand every 2 to 3 m and in each doorway, then add a few walks.")]);
  };
  const suggestions = () => coverage.suggestions.filter((place) => floorOf(place) === map.floor);

  map.onFloor = () => {
    height.value = map.details.survey.heights_m.find(([floor]) => (floor ?? 0) === map.floor)?.[1] ?? "";
    show();
  };
  map.paintStill = (canvas) => (paintCoverage(canvas, map.details.survey), paintVisits(canvas, coverage.waiting));
  map.paintMoving = (canvas) => (paintNeeds(canvas, suggestions()), paintPicked(canvas, recorder.points(map.floor)));
  map.onFloor();
  let controls = note("This is a reader's session. Sign in with an admin's token to survey.");
  if (admin && !names.length) {
    controls = empty("Nothing to survey with", "A survey needs a collector to carry, or a tag that fixed collectors hear.", link("Enrol a collector", "setup/collectors", "primary"));
  } else if (admin) {
    const zones = el("datalist", { id: "zones" }, map.details.survey.zones.map(({ name }) => el("option", { value: name })));
    const details = more("Time, height and zone", row(field("Seconds at a point", seconds), field("Height z (m)", height)), field("Zone", zone), zones,
      !map.details.survey.cells.length && [note("For a site of rooms alone, with no coordinates:"), button("Record this zone", recordRoom)]);
    details.open = map.roomsOnly;
    controls = [
      orders && discovery(api, orders),
      row(field("Collector or tag", device), field("How", mode)),
      details,
    ];
    map.onPick = (point) => map.roomsOnly || recorder.tap(truthAt(point));
    recorder.idle();
  }
  const key = el("p.legend.note", {}, el("i.swatch.surveyed"), "surveyed", el("i.swatch.new"), "new", el("i.swatch.need"), "needs more");
  fill(view, el("div.split.tall", {}, el("div.stage", {}, map.node),
    el("aside", {}, el("div.heading", {}, el("h1", {}, "Survey"), button("Open on a phone", phoneLink, "quiet.desk")), controls, key, visits, needs)));
  await reload();
  every(signal, 10, reload);
}

/** A carried Pi keeps only the site's anchors, so a new building or wing needs it to look for more. */
function discovery(api, { anchors, discover }) {
  const node = el("div.stack");
  const show = (looking) => {
    const change = async () => (await api.put("discovery", { minutes: looking ? 0 : 60 }), show(!looking));
    fill(node,
      looking ? note("Carried Pis look for new anchors, for up to an hour. They begin within 15 s.")
        : !anchors.length && el("p.warning", {}, "No anchor is known yet, so a carried Pi keeps nothing. Look for them before you tap."),
      button(looking ? "Stop looking" : "Look for new anchors", change, looking || anchors.length ? "" : "primary"));
  };
  show(discover);
  return node;
}

/** Carried collectors, enrolled tags, and whatever else has lately sent scans. */
async function deviceNames(api) {
  const [{ collectors, tags }, { devices }] = await Promise.all([api.get("collectors"), api.get("devices")]);
  const carried = collectors.filter((one) => !one.fixed && !one.revoked).map((one) => one.name);
  const sending = devices.filter((one) => one.status !== "stale").map((one) => one.device);
  return { names: [...new Set([...carried, ...Object.values(tags), ...sending])], carried };
}

async function phoneLink() {
  const close = button("Close", () => node.close());
  const link = !onLoopback() && (await call("POST", "links", { url: location.href }));
  const node = dialog("Open on a phone", el("div.stack", {}, link
    ? [el("img.qr", { src: link.qr, alt: link.url }), note("Scan this to sign the phone in as you. It works once, for ten minutes.")]
    : note("A phone cannot reach this address. Start `radiofix up --host 0.0.0.0`, open the console by the machine's name, and press this again."), close));
}

function paintVisits(view, visits) {
  const trace = () => {
    for (const { waypoints } of visits) {
      const points = waypoints.map(({ truth }) => truth).filter((at) => at.x != null && floorOf(at) === view.floor);
      if (points.length) line(view, [{ x: points[0].x + 0.01, y: points[0].y }, ...points]); // a stay is then a dot
    }
  };
  shape(view, trace, { stroke: "#2458d3", alpha: 0.45, width: Math.max(10, 1.5 * view.scale) });
}

function paintNeeds(view, places) {
  const { pen, px, py, scale, colours } = view;
  places.forEach(({ x, y }, at) => {
    shape(view, () => disc(pen, px(x), py(y), Math.max(16, 1.5 * scale)), { stroke: colours.anchor, width: 2, dash: [5, 5] });
    shape(view, () => disc(pen, px(x), py(y), 11), { fill: colours.anchor });
    Object.assign(pen, { fillStyle: "#fff", font: "700 12px system-ui, sans-serif", textAlign: "center" });
    pen.fillText(at + 1, px(x), py(y) + 1);
  });
}
