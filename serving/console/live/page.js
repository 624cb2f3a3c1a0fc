// The live map, with the list of devices beside it.

import { every, sleep } from "../server/api.js";
import { Device, paintDevices } from "./markers.js";
import { badge, button, checkbox, el, empty, fill, note, row, stat } from "../ui/dom.js";
import { FloorMap } from "../map/floormap.js";
import { ago, clock, count, metres, plural } from "../ui/format.js";
import { siteDetails } from "../server/jobs.js";
import { floorOf, paintCoverage } from "../map/paint.js";
import { replayBar } from "./replay.js";

const LISTED = 50;
const REACH_PX = 20;
const ROOM_M = 5; // left around the devices, on a map that has nothing else
const STATUSES = { no_signal: "hears no known anchor", no_model: "no model yet", stale: "stale" };

export async function livePage(view, context) {
  const { api, site, signal, link } = context;
  const map = new FloorMap(context, await siteDetails(context, (details) => map.setDetails(details)));
  const live = new Map();
  let replayed, chosenName;
  const devices = () => replayed ?? live;
  const search = el("input", { type: "search", placeholder: "Search devices and zones", "aria-label": "Search devices and zones" });
  const matching = () => {
    const words = search.value.trim().toLowerCase();
    const all = [...devices().values()];
    return words ? all.filter(({ name, at }) => `${name}\n${at.zone ?? ""}`.toLowerCase().includes(words)) : all;
  };
  const [state, summary, bare, chosenBox, list, rooms] = ["span", "p.note", "div", "div", "div.list", "div.rooms"].map((tag) => el(tag));

  const choose = (device) => {
    chosenName = device?.name === chosenName ? undefined : device?.name;
    if (chosenName && device.placed) {
      map.setFloor(floorOf(device.at));
      if (!map.leaflet.getBounds().contains([device.at.y, device.at.x])) map.centreOn(device.at);
    }
    refresh();
  };
  const refresh = () => {
    const [found, chosen] = [matching(), devices().get(chosenName)];
    const { model, survey, plans } = map.details;
    const stale = found.filter(({ at }) => at.status === "stale").length;
    fill(summary, [plural(found.length, "device"), stale && `${count(stale)} stale`, model && `${model.name}, version ${model.version}`].filter(Boolean).join(" · "));
    fill(chosenBox, chosen && deviceCard(chosen, replayed, () => choose()));
    found.sort((a, b) => (a.at.status === "stale") - (b.at.status === "stale") || order(a.name, b.name));
    fill(list, found.slice(0, LISTED).map((device) => deviceRow(device, device === chosen, () => choose(device))),
      found.length > LISTED && note(`${count(found.length - LISTED)} more. Search to narrow them down.`),
      (!found.length || !model) && nothing());
    fill(rooms, map.roomsOnly && survey.zones.map(({ name }) => roomTile(name, found)));
    fill(bare, model && !map.roomsOnly && !plans.length && !survey.cells.length && note("The map has no plan, and no survey to draw one from. ", el("a", { href: `#/${site}/setup` }, "Add a plan")));
    map.redraw({ still: false });
  };
  const nothing = () => {
    if (!map.details.model) {
      return map.details.survey.dataset || !map.details.survey_current
        ? empty("No model yet", "The site has a survey. Train a model, and devices get positions.", link("Train a model", "models", "primary"))
        : empty("No model yet", "Positions need a survey and a model trained on it.", link("Set the site up", "setup", "primary"));
    }
    if (devices().size) return empty("Nothing matches", "Search for part of a device's or a zone's name.");
    if (replayed) return empty("Nothing at this time", "Move the slider, or choose another period.");
    return empty("No devices yet", `Enrol a collector, or send scans to \`POST ${api.url("scans")}\`.`, link("Enrol a collector", "setup/collectors"));
  };

  Object.assign(map.shown, { radius: true, trails: true, anchors: map.details.survey.anchors.length <= 100 });
  map.otherPoints = () => [...devices().values()].filter((device) => device.placed)
    .flatMap(({ at }) => [-ROOM_M, ROOM_M].map((away) => ({ x: at.x + away, y: at.y + away })));
  map.paintStill = (canvas) => map.shown.survey && paintCoverage(canvas, map.details.survey);
  map.paintMoving = (canvas) => paintDevices(canvas, matching(), devices().get(chosenName), map.shown) && map.redraw({ still: false });
  map.onPick = ({ x, y }) => {
    const away = ({ at }) => Math.hypot(at.x - x, at.y - y) * map.scale;
    const near = matching().filter((device) => device.placed && floorOf(device.at) === map.floor && away(device) < REACH_PX);
    choose(near.sort((a, b) => away(a) - away(b))[0]);
  };
  search.addEventListener("input", refresh);
  const toggle = ([key, text]) =>
    checkbox(text, map.shown[key], { onchange: (event) => ((map.shown[key] = event.target.checked), map.redraw()) });
  const layers = Object.entries({ radius: "Radius", trails: "Trails", zones: "Zones", anchors: ["Anchors", el("i.swatch.anchor")], survey: "Survey" });
  const replay = replayBar(context, (shown, settled) => {
    replayed = shown;
    state.hidden = Boolean(shown);
    if (settled) refresh();
    else map.redraw({ still: false });
  });
  fill(view, el("div.split", {},
    el("div.stage", {}, map.node, rooms, replay),
    el("aside", {}, el("div.heading", {}, el("h1", {}, "Devices"), state), search, summary, bare, chosenBox, list,
      el("div.layers", { role: "group", "aria-label": "Show on the map" }, layers.map(toggle)))));

  listen(context, state, () => live.clear(), (at) => {
    if (!live.has(at.device)) live.set(at.device, new Device(at.device));
    const device = live.get(at.device);
    const changedFloor = at.x != null && device.at && floorOf(device.at) !== floorOf(at);
    device.move(at);
    if (at.x != null) map.addFloor(floorOf(at));
    if (changedFloor && at.device === chosenName && !replayed) map.setFloor(floorOf(at));
    map.redraw({ still: false });
  });
  // A row that is replaced between the press and the release of a button would lose the click.
  every(signal, 1, () => view.querySelector("aside :active") || refresh());
  await sleep(0.25);
  signal.throwIfAborted();
  map.refit();
  refresh();
  every(signal, 15, async () => {
    await sleep(5);
    map.setDetails(await api.get());
    const gone = new Set(live.keys()); // the stream does not say when a device is erased or expires
    for (const { device } of (await api.get("devices")).devices) gone.delete(device);
    for (const name of gone) live.delete(name);
  });
}

const order = new Intl.Collator(undefined, { numeric: true }).compare;

function listen({ api, signal }, state, opened, heard) {
  const stream = new EventSource(api.url("stream"));
  signal.addEventListener("abort", () => stream.close());
  stream.onopen = () => (opened(), fill(state, badge("live", "good")));
  stream.onmessage = (event) => heard(JSON.parse(event.data));
  stream.onerror = async () => {
    stream.close();
    fill(state, badge("reconnecting…", "bad"));
    await sleep(1);
    await api.get("devices/-/history?limit=1").catch(() => sleep(2)); // a stream does not say if the session has ended
    if (!signal.aborted) listen({ api, signal }, state, opened, heard);
  };
}

function where({ status, zone, floor, x, y }) {
  const place = [zone ?? (x != null && `${x.toFixed(1)}, ${y.toFixed(1)}`), floor != null && `floor ${floor}`];
  return [STATUSES[status], ...place].filter(Boolean).join(" · ");
}

function swatch(device) {
  const node = el("i.swatch");
  node.style.background = device.colour;
  return node;
}

function deviceRow(device, chosen, choose) {
  const content = [swatch(device), el("b", {}, device.name), el("span", {}, where(device.at))];
  return button(content, choose, "item", { "data-key": device.name, "aria-pressed": String(chosen) });
}

function deviceCard(device, replayed, close) {
  const { x, y, radius_m: radiusM, time } = device.at;
  return el("div.chosen", {},
    el("div.heading", {}, el("h2", {}, device.name), button("Close", close, "quiet")),
    note(`${where(device.at)} · ${replayed ? clock(time) : ago(time)}`.replaceAll("`", "'")),
    device.placed && row(stat("x", metres(x)), stat("y", metres(y)), stat("90% within", metres(radiusM))));
}

function roomTile(name, devices) {
  const inside = devices.filter(({ at }) => at.zone === name && at.status !== "stale");
  const chip = (device) => el("span.badge", {}, swatch(device), device.name);
  return el("div.card", {}, el("h2", {}, name), inside.length ? row(inside.slice(0, LISTED).map(chip)) : note("Empty"));
}
