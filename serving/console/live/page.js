// Live: the map, with the list of devices beside it.

import { FloorMap } from "../map/floormap.js";
import { floorOf, paintCoverage } from "../map/paint.js";
import { every } from "../server/clock.js";
import { watch } from "../server/feed.js";
import { detailsFeed } from "../server/jobs.js";
import { anchorsFeed } from "../setup/advice.js";
import { badge, empty, heading, note } from "../ui/blocks.js";
import { checkbox, longList } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { count, dotted, plural } from "../ui/format.js";
import { DeviceCard } from "./card.js";
import { deviceRow, roomTile } from "./list.js";
import { paintDevices } from "./markers.js";
import { Replay } from "./replay.js";
import { Search } from "./search.js";
import { LiveDevices } from "./stream.js";

const LISTED = 50;
const REACH_PX = 20;
const ROOM_M = 5; // left around the devices, on a map that has nothing else

export async function livePage(view, context) {
  new LivePage(view, context, await detailsFeed(context));
}

class LivePage {
  chosenId;
  replayed; // the devices of the moment that a replay shows
  followedFloor; // the chosen device's, when it was last looked at

  constructor(view, context, details) {
    this.context = context;
    this.map = new FloorMap(context, details);
    this.live = new LiveDevices(context, details);
    this.replay = new Replay(context, details);
    this.search = new Search();
    this.card = new DeviceCard(context, () => this.choose(undefined));
    this.list = longList(LISTED, (device) => deviceRow(device, device.id === this.chosenId, () => this.toggle(device.id)));
    this.boxes = { state: el("span"), summary: el("p.note"), hint: el("div"), rooms: el("div.rooms") };
    this.connectMap();
    const { state, summary, hint, rooms } = this.boxes;
    fill(view, el("div.split", {},
      el("div.stage", {}, this.map.node, rooms, this.replay.node),
      el("aside", {}, heading(el("h1", {}, "Devices"), state), this.card.nodes, this.search.nodes, summary, hint, this.list.node, layerSwitches(this.map))));

    this.live.onMove = (device) => {
      if (device.placed) this.map.addFloor(floorOf(device.at));
      if (device.id === this.chosenId) this.followChosen();
      this.map.redraw({ still: false });
    };
    this.live.addWatcher(() => this.map.refit());
    this.replay.addWatcher(() => this.showMoment());
    this.choose(context.part);
    watch([details, this.live, this.search, this.map], () => this.draw());
    every(context.signal, 1, () => this.draw());
  }

  get devices() {
    return this.replayed ?? this.live.devices;
  }

  get chosen() {
    return this.devices.get(this.chosenId);
  }

  /** Those that match the search, and the chosen one whether or not it does. */
  get onMap() {
    const found = this.search.matching(this.devices);
    return this.chosen && !found.includes(this.chosen) ? [...found, this.chosen] : found;
  }

  connectMap() {
    const { map } = this;
    Object.assign(map.shown, { radius: true, trails: true, anchors: map.details.survey.anchors.length <= 100 });
    const stated = anchorsFeed(this.context, 60);
    stated.addWatcher(() => {
      map.refit();
      map.redraw();
    });
    map.anchors = () => withStatedPlaces(map.details.survey.anchors, stated.value?.anchors ?? []);
    map.otherPoints = () => [...map.anchors(), ...[...this.devices.values()].map(({ at }) => at)].filter((at) => at.x != null)
      .flatMap((at) => [-ROOM_M, ROOM_M].map((away) => ({ x: at.x + away, y: at.y + away })));
    map.paintStill = (canvas) => map.shown.survey && paintCoverage(canvas, map.details.survey);
    map.paintMoving = (canvas) => paintDevices(canvas, this.onMap, this.chosen, map.shown) && map.redraw({ still: false });
    map.onPick = ({ x, y }) => {
      const away = ({ at }) => Math.hypot(at.x - x, at.y - y) * map.scale;
      const near = this.onMap.filter((device) => device.placed && floorOf(device.at) === map.floor && away(device) < REACH_PX);
      this.toggle(near.sort((a, b) => away(a) - away(b))[0]?.id);
    };
  }

  toggle(id) {
    this.choose(id === this.chosenId ? undefined : id);
  }

  choose(id) {
    this.chosenId = id;
    this.followedFloor = undefined;
    this.context.setPart(id);
    this.card.open(id);
    this.replay.follow(id);
    this.followChosen();
    this.draw();
  }

  /** The map goes to the chosen device when it is chosen and when it changes floor. In between, it is the user's. */
  followChosen() {
    const { chosen, map } = this;
    if (!chosen?.placed || floorOf(chosen.at) === this.followedFloor) return;
    this.followedFloor = floorOf(chosen.at);
    map.setFloor(this.followedFloor);
    if (!map.isInView(chosen.at)) map.centreOn(chosen.at);
  }

  showMoment() {
    const { history, timeS, playing } = this.replay;
    const about = (id) => {
      const { name, type, labels } = this.live.devices.get(id)?.at ?? {};
      return { name, type, labels };
    };
    this.replayed = history?.devicesAt(timeS, about);
    this.followChosen();
    if (!playing) return this.draw();
    this.drawCard(); // the list is too long to draw for every frame
    this.map.redraw({ still: false });
  }

  draw() {
    const { map, boxes } = this;
    const { model, survey } = map.details;
    const found = this.search.matching(this.devices);
    const stale = found.filter((device) => device.stale).length;
    fill(boxes.state, this.stateBadge());
    fill(boxes.summary, this.loaded && dotted(plural(found.length, "device"), stale && `${count(stale)} stale`, model && `${model.name}, version ${model.version}`));
    fill(boxes.hint, this.mapHint(), this.loaded && (!found.length || !model) && this.nothingToList());
    fill(boxes.rooms, map.roomsOnly && survey.zones.map(({ name }) => roomTile(name, found)));
    this.search.offer(this.devices);
    this.list.show(this.search.sorted(found));
    this.drawCard();
    map.redraw({ still: false });
  }

  get loaded() {
    return Boolean(this.replayed ?? this.live.confirmedS);
  }

  drawCard() {
    if (this.loaded) this.card.draw(this.chosen, this.live.devices.get(this.chosenId)?.name, Boolean(this.replayed));
  }

  stateBadge() {
    if (this.replayed) return badge("replay", "info");
    if (this.live.problem) return badge("not live", "bad");
    return this.live.current ? badge("live", "good") : badge("connecting…");
  }

  mapHint() {
    const { map, context } = this;
    const { model, plans, survey } = map.details;
    if (map.unscaled) return [note("This floor's plan is not shown, since it has no scale yet."), context.adminLink("Set its scale", "setup/plan")];
    if (!model || map.roomsOnly || plans.length || survey.cells.length) return undefined;
    return [note("The map has no plan, and no survey to draw one from."), context.adminLink("Add a plan", "setup/plan")];
  }

  nothingToList() {
    const { adminLink, api } = this.context;
    const { model, survey, survey_current: mapped } = this.map.details;
    if (!model && (survey.dataset || !mapped)) {
      return empty("No model yet", "The site has a survey. Devices get positions once a model is trained.", adminLink("Train a model", "models", "primary"));
    }
    if (!model) return empty("No model yet", "Devices get positions once the site is set up and a model is trained.", adminLink("Set the site up", "setup", "primary"));
    if (this.devices.size) return empty("Nothing matches", "Search for part of a device's or a zone's name.");
    if (this.replayed) return empty("Nothing at this time", "Move the slider, or choose another period.");
    return empty("No devices yet", `They appear when a collector runs, or when scans come to \`POST ${api.url("scans")}\`.`, adminLink("Enrol a collector", "setup/collectors"));
  }
}

/** An anchor is drawn where it is said to be, or else where the survey hears it best. */
function withStatedPlaces(heard, stated) {
  const all = [...heard, ...stated.map((one) => ({ ...one, name: one.anchor }))];
  return [...new Map(all.map((one) => [one.name, one])).values()];
}

function layerSwitches(map) {
  const layers = { radius: "Radius", trails: "Trails", zones: "Zones", anchors: ["Anchors", el("i.swatch.anchor")], survey: "Survey" };
  const toggle = ([key, text]) => checkbox(text, map.shown[key], {
    onchange: (event) => {
      map.shown[key] = event.target.checked;
      map.redraw();
    },
  });
  return el("div.layers", { role: "group", "aria-label": "Show on the map" }, Object.entries(layers).map(toggle));
}
