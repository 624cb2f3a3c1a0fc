// A site's map, one floor at a time. Leaflet pans and zooms; two canvases hold what is still and what moves.

import { button, el, fill } from "../ui/dom.js";
import { cellsOn, floorOf, paintAnchors, paintFootprint, paintGrid, paintPlan, paintZones } from "./paint.js";
import { planCorners } from "./placement.js";

const COLOURS = ["paper", "grid", "wall", "zone", "anchor", "pick", "faint", "ink"];
const lastFloors = new Map(); // by site, so that the floor stays from page to page

export class FloorMap {
  shown = { zones: true, anchors: false };
  paintStill = () => {};
  paintMoving = () => {};
  onFloor = () => {};
  onPick = () => {};
  otherPoints = () => []; // what the view is fitted to on a floor with no plan and no survey
  #floors = new Set();
  #pictures = new Map();
  #canvases = [el("canvas"), el("canvas")];
  #floorButtons = el("div.floors", { role: "group", "aria-label": "Floor" });
  #prompt = el("div.prompt", { role: "status" });
  #frame = 0;
  #stillChanged = true;
  #fitted = true;

  constructor({ api, site, signal }, details, name = "Map") {
    Object.assign(this, { api, site });
    const keys = "Arrow keys move it, plus and minus zoom, and Enter picks its centre.";
    this.surface = el("div.surface", { role: "application", "aria-label": name, "aria-description": keys }, this.#canvases);
    const fit = button("Fit", () => this.fit(), "fit", { "aria-label": "Fit the floor into view" });
    this.node = el("div.map", {}, this.surface, el("div.sight"), this.#floorButtons, fit, this.#prompt);
    this.leaflet = L.map(this.surface, {
      crs: L.CRS.Simple, center: [0, 0], zoom: 4, minZoom: -4, maxZoom: 9, zoomSnap: 0, keyboardPanDelta: 20,
      zoomAnimation: false, doubleClickZoom: false, attributionControl: false, inertia: false,
    });
    // Leaflet drops an arrow key that comes while it is still gliding from the last one.
    this.leaflet.panBy = (offset) => L.Map.prototype.panBy.call(this.leaflet, offset, { animate: false });
    L.control.scale({ imperial: false }).addTo(this.leaflet);
    const pick = ({ lng, lat }) => this.onPick({ x: Number(lng.toFixed(2)), y: Number(lat.toFixed(2)) });
    this.leaflet.on("click", (event) => pick(event.latlng));
    this.leaflet.on("move zoom resize", () => this.redraw());
    this.leaflet.on("movestart zoomstart", () => (this.#fitted = false));
    this.surface.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.target !== this.surface) return;
      event.preventDefault(); // or the same press would submit a dialog that the pick opens
      pick(this.leaflet.getCenter());
    });
    this.watcher = new ResizeObserver(() => {
      const fitted = this.#fitted;
      this.leaflet.invalidateSize({ animate: false });
      if (fitted) this.fit();
    });
    this.watcher.observe(this.surface);
    signal.addEventListener("abort", () => {
      this.watcher.disconnect();
      cancelAnimationFrame(this.#frame);
      this.#frame = -1;
      this.leaflet.remove();
    });
    this.setDetails(details);
  }

  get plan() {
    return this.details.plans.find((plan) => plan.floor === this.floor);
  }

  /** A site whose survey names rooms and has no coordinates. */
  get roomsOnly() {
    const { plans, survey } = this.details;
    return survey.zones.length > 0 && !survey.cells.length && !plans.length;
  }

  get scale() {
    return 2 ** this.leaflet.getZoom();
  }

  setDetails(details) {
    this.details = details;
    const { plans, zones, survey } = details;
    const floors = [...plans.map(floorOf), ...survey.cells.map((cell) => cell[2] ?? 0), ...zones.map((zone) => zone.floor)];
    for (const floor of floors) if (floor != null) this.#floors.add(floor);
    const lowest = this.#floors.size ? Math.min(...this.#floors) : 0;
    const last = lastFloors.get(this.site);
    this.setFloor(this.floor ?? (this.#floors.has(last) ? last : lowest));
  }

  addFloor(floor) {
    if (this.#floors.has(floor)) return;
    this.#floors.add(floor);
    this.setFloor(this.floor);
  }

  setFloor(floor) {
    lastFloors.set(this.site, (this.floor = floor));
    const floors = [...this.#floors.add(floor)].sort((a, b) => b - a);
    const choice = (one) =>
      button(String(one), () => this.setFloor(one), "", { "aria-label": `Floor ${one}`, "aria-pressed": String(one === floor) });
    fill(this.#floorButtons, floors.length > 1 && [el("span", {}, "Floor"), floors.map(choice)]);
    this.refit();
    this.redraw();
    this.onFloor();
  }

  /** Says over the map what a click or Enter does now. With nothing, the prompt goes. */
  prompt(...children) {
    this.node.classList.toggle("picking", children.length > 0);
    fill(this.#prompt, children);
  }

  fit() {
    if (!this.surface.clientWidth) return;
    const cells = cellsOn(this.details.survey.cells, this.floor).map(([x, y]) => ({ x, y }));
    const corners = this.details.zones.flatMap((zone) => zone.outline.map(([x, y]) => ({ x, y })));
    const blank = [{ x: 0, y: 0 }, { x: 20, y: 15 }];
    const choices = [[...(this.plan ? planCorners(this.plan) : []), ...cells], corners, this.otherPoints(), blank];
    const bounds = L.latLngBounds(choices.find((points) => points.length).map(({ x, y }) => [y, x]));
    const margin = Math.min(60, this.surface.clientWidth / 30) + (this.plan ? 0 : 20);
    const clear = this.surface.clientWidth > 440 ? 60 : 0; // of the buttons at each side, where there is room
    this.leaflet.fitBounds(bounds, { padding: [Math.max(margin, clear), margin], maxZoom: 6, animate: false });
    this.#fitted = true;
  }

  /** Unless the view has been moved by hand. */
  refit() {
    if (this.#fitted) this.fit();
  }

  centreOn({ x, y }) {
    this.leaflet.panTo([y, x], { animate: false });
  }

  redraw({ still = true } = {}) {
    this.#stillChanged ||= still;
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.#stillChanged) this.#paintBase();
      this.#stillChanged = false;
      this.paintMoving(this.#view(this.#canvases[1]));
    });
  }

  #paintBase() {
    const style = getComputedStyle(this.node);
    this.colours = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--map-${name}`)]));
    const view = this.#view(this.#canvases[0]);
    const { survey, zones } = this.details;
    paintGrid(view);
    if (!this.plan) paintFootprint(view, survey);
    else if (this.#picture().naturalWidth) paintPlan(view, this.plan, this.#picture());
    this.paintStill(view);
    if (this.shown.zones) paintZones(view, zones, survey.zones);
    if (this.shown.anchors) paintAnchors(view, survey.anchors);
  }

  #picture() {
    const src = this.api.url(`plans/${this.floor}/picture?v=${this.plan.picture}`);
    if (!this.#pictures.has(src)) this.#pictures.set(src, el("img", { src, onload: () => this.redraw() }));
    return this.#pictures.get(src);
  }

  #view(canvas) {
    const { x: width, y: height } = this.leaflet.getSize();
    const density = Math.min(devicePixelRatio, 2);
    const size = { width: Math.round(width * density), height: Math.round(height * density) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    const pen = canvas.getContext("2d");
    pen.setTransform(density, 0, 0, density, 0, 0);
    pen.clearRect(0, 0, width, height);
    Object.assign(pen, { lineJoin: "round", lineCap: "round", textBaseline: "middle" });
    const { lng: left, lat: top } = this.leaflet.containerPointToLatLng([0, 0]);
    const { scale, floor, colours } = this;
    return { pen, width, height, scale, floor, colours, labels: [], px: (x) => (x - left) * scale, py: (y) => (top - y) * scale };
  }
}
