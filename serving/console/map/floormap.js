// A site's map, one floor at a time. Leaflet pans and zooms; two canvases hold what is still and what moves.

import { Source, watch } from "../server/feed.js";
import { button, field, numberInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { toPoint } from "./geometry.js";
import { pointAt } from "./handles.js";
import { cellsOn, floorOf, paintAnchors, paintFootprint, paintGrid, paintPlan, paintZones } from "./paint.js";
import { planCorners } from "./placement.js";

const COLOURS = ["paper", "grid", "wall", "zone", "anchor", "pick", "faint", "ink"];
const PROMPT_PX = 80; // what a prompt with buttons covers of a phone's map
const lastFloors = new Map(); // by site, so that the floor stays from page to page

/** Its watchers are told when the floor changes, and when it is held or let go. */
export class FloorMap extends Source {
  shown = { zones: true, anchors: false, unscaledPlan: false };
  held = false;
  paintStill = () => {};
  paintMoving = () => {};
  onPick = () => {};
  anchors = () => this.details.survey.anchors;
  otherPoints = () => []; // what the view is fitted to on a floor with no plan and no survey
  #details;
  #floors = new Set();
  #pictures = new Map();
  #canvases = [el("canvas"), el("canvas")];
  #floorButtons = el("div.floors", { role: "group", "aria-label": "Floor" });
  #prompt = el("div.prompt", { role: "status" });
  #frame = 0;
  #stillChanged = true;
  #fitted = true;

  /** `details` is the feed of the site's plans, zones and survey. */
  constructor({ api, site, signal }, details, name = "Map") {
    super();
    Object.assign(this, { api, site });
    this.#details = details;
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
    const pick = (spot) => this.onPick(pointAt(spot));
    this.leaflet.on("click", ({ latlng, originalEvent }) => originalEvent.detail > 1 || pick(latlng)); // a double tap is one pick
    this.leaflet.on("move zoom resize", () => this.redraw());
    this.leaflet.on("movestart zoomstart", () => (this.#fitted = false));
    this.surface.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.target !== this.surface) return;
      event.preventDefault(); // or the same press would submit a dialog that the pick opens
      pick(this.leaflet.getCenter());
    });
    const resizing = new ResizeObserver(() => {
      const fitted = this.#fitted;
      this.leaflet.invalidateSize({ animate: false });
      if (fitted) this.fit();
    });
    resizing.observe(this.surface);
    const takeDetails = () => this.#takeDetails();
    signal.addEventListener("abort", () => {
      details.removeWatcher(takeDetails);
      resizing.disconnect();
      cancelAnimationFrame(this.#frame);
      this.#frame = -1;
      this.leaflet.remove();
    });
    watch([details], takeDetails);
  }

  get details() {
    return this.#details.value;
  }

  get plan() {
    return this.details.plans.find((plan) => plan.floor === this.floor);
  }

  /** Whether the floor has a plan whose scale is not set, so that a spot on it has no coordinates yet. */
  get unscaled() {
    return Boolean(this.plan && !this.plan.placement);
  }

  get #drawnPlan() {
    return this.unscaled && !this.shown.unscaledPlan ? undefined : this.plan;
  }

  /** A site whose survey names rooms and has no coordinates. */
  get roomsOnly() {
    const { plans, survey } = this.details;
    return survey.zones.length > 0 && !survey.cells.length && !plans.length;
  }

  get scale() {
    return 2 ** this.leaflet.getZoom();
  }

  #takeDetails() {
    const { plans, zones, survey } = this.details;
    const floors = [...plans.map(floorOf), ...survey.cells.map((cell) => cell[2] ?? 0), ...zones.map((zone) => zone.floor)];
    for (const floor of floors) if (floor != null) this.#floors.add(floor);
    const [ground = 0] = [...this.#floors].sort((a, b) => Math.abs(a) - Math.abs(b) || b - a);
    const last = lastFloors.get(this.site);
    if (this.floor === undefined) this.setFloor(this.#floors.has(last) ? last : ground);
    this.#drawFloors();
    if (!this.held) this.refit();
    this.redraw();
  }

  addFloor(floor) {
    if (this.#floors.has(floor)) return;
    this.#floors.add(floor);
    this.#drawFloors();
  }

  setFloor(floor) {
    if (floor === this.floor) return;
    this.floor = floor;
    lastFloors.set(this.site, floor);
    this.#floors.add(floor);
    this.#drawFloors();
    this.refit();
    this.redraw();
    this.changed();
  }

  /** While something is being picked or moved on this floor, it cannot be changed for another. */
  hold(held) {
    this.held = held;
    this.#drawFloors();
    this.changed();
  }

  /** A field that reaches any floor, also one that has no plan and no survey yet. */
  floorField() {
    const input = numberInput("floor", this.floor, { step: 1, min: -1000, max: 1000 });
    input.addEventListener("change", () => input.reportValidity() && this.setFloor(input.valueAsNumber));
    watch([this], () => Object.assign(input, { value: this.floor, disabled: this.held }));
    return field("Floor", input);
  }

  #drawFloors() {
    const floors = [...this.#floors].sort((a, b) => b - a);
    const choice = (one) => button(String(one), () => this.setFloor(one), "", {
      "aria-label": `Floor ${one}`, "aria-pressed": String(one === this.floor), disabled: this.held,
    });
    fill(this.#floorButtons, floors.length > 1 && [el("span", {}, "Floor"), floors.map(choice)]);
  }

  /** Says over the map what a click or Enter does now. With nothing, the prompt goes. */
  prompt(...children) {
    this.node.classList.toggle("picking", children.length > 0);
    fill(this.#prompt, children);
  }

  /** Brings the floor into view, and `also` with it. */
  fit(also = []) {
    if (!this.surface.clientWidth) return;
    const { survey, zones } = this.details;
    const plan = this.#drawnPlan;
    const cells = this.unscaled && plan ? [] : cellsOn(survey.cells, this.floor).map(toPoint);
    const corners = zones.flatMap((zone) => zone.outline.map(toPoint));
    const blank = [{ x: 0, y: 0 }, { x: 20, y: 15 }];
    const choices = [[...(plan ? planCorners(plan) : []), ...cells, ...also], corners, survey.cells.map(toPoint), this.otherPoints(), blank];
    const bounds = L.latLngBounds(choices.find((points) => points.length).map(({ x, y }) => [y, x]));
    const margin = Math.min(60, this.surface.clientWidth / 30) + (plan ? 0 : 20);
    const clear = this.surface.clientWidth > 440 ? 60 : 0; // of the buttons at each side, where there is room
    const side = Math.max(margin, clear);
    const below = !clear && this.#prompt.firstChild ? PROMPT_PX : margin;
    this.leaflet.fitBounds(bounds, { paddingTopLeft: [side, margin], paddingBottomRight: [side, below], maxZoom: 6, animate: false });
    this.#fitted = !also.length;
  }

  /** Unless the view has been moved by hand. */
  refit() {
    if (this.#fitted) this.fit();
  }

  isInView({ x, y }) {
    return this.leaflet.getBounds().contains([y, x]);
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
    if (!this.#drawnPlan) paintFootprint(view, survey);
    else if (this.#picture().naturalWidth) paintPlan(view, this.plan, this.#picture());
    this.node.classList.toggle("unscaled", this.unscaled && this.shown.unscaledPlan);
    if (this.unscaled && this.shown.unscaledPlan) return; // nothing in metres has a place on it yet
    this.paintStill(view);
    if (this.shown.zones) paintZones(view, zones, survey.zones);
    if (this.shown.anchors) paintAnchors(view, this.anchors());
  }

  #picture() {
    const src = this.api.url(`plans/${this.floor}/picture`, { v: this.plan.picture });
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
