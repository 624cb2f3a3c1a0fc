// Devices on the map: each glides to its latest position, with its error radius and its trail.

import { between } from "../map/geometry.js";
import { disc, floorOf, label, line, shape } from "../map/paint.js";

const PALETTE = ["#2458d3", "#d9480f", "#0b8a6f", "#b0309b", "#a87400", "#0b7fab", "#6741d9", "#c92a4b"];
const STALE = "#8b95a5";
const TRAIL = 20;
const MOST_DETAILED = 12; // with more in view, radii and trails would hide each other and the plan
const MOST_NAMED = 40;
const GLIDE_MS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 1 : 900;

const given = new Map(); // in turn, so that a few devices never share one

function colourOf(id) {
  if (!given.has(id)) given.set(id, PALETTE[given.size % PALETTE.length]);
  return given.get(id);
}

export class Device {
  trail = [];
  #from;
  #movedMs = 0;

  constructor(id) {
    this.id = id;
  }

  get name() {
    return this.at.name ?? this.id;
  }

  get stale() {
    return this.at.status === "stale";
  }

  /** Whether its place is where it is now, and not merely where it was last. A replay's thinned positions have no status. */
  get current() {
    return (this.at.status ?? "ok") === "ok";
  }

  get placed() {
    return this.at.x != null;
  }

  get colour() {
    return this.current ? colourOf(this.id) : STALE;
  }

  move(at) {
    const nowMs = performance.now();
    const continues = this.at && this.placed && at.x != null && floorOf(at) === floorOf(this.at);
    if (!continues) this.trail = [];
    else if (at.time !== this.at.time) this.trail = [...this.trail.slice(1 - TRAIL), this.at];
    this.#from = continues ? this.shownAt(nowMs) : at;
    this.#movedMs = nowMs;
    this.at = at;
  }

  /** Puts it somewhere at once, as a replay does. */
  jump(at, trail) {
    Object.assign(this, { at, trail: trail.slice(-TRAIL).filter((one) => one.x != null && floorOf(one) === floorOf(at)) });
    this.#from = at;
  }

  isGliding(nowMs) {
    return nowMs - this.#movedMs < GLIDE_MS;
  }

  shownAt(nowMs) {
    return between(this.#from, this.at, Math.min((nowMs - this.#movedMs) / GLIDE_MS, 1));
  }
}

/** Gives whether any is still gliding, and so whether another frame is due. */
export function paintDevices(view, devices, chosen, shown) {
  const { pen, px, py, scale, width, height, floor, colours } = view;
  const nowMs = performance.now();
  const marks = [];
  for (const device of devices) {
    if (!device.placed || floorOf(device.at) !== floor) continue;
    const at = device.shownAt(nowMs);
    const [x, y] = [px(at.x), py(at.y)];
    if (x > -50 && x < width + 50 && y > -50 && y < height + 50) marks.push({ device, at, x, y });
  }
  const upTo = (most) => marks.filter(({ device }) => marks.length <= most || device === chosen);
  for (const { device, at, x, y } of upTo(MOST_DETAILED)) {
    const strength = chosen && device !== chosen ? 0.4 : 1;
    if (shown.radius && device.at.radius_m && device.current) {
      const circle = () => disc(pen, x, y, device.at.radius_m * scale);
      shape(view, circle, { fill: device.colour, alpha: 0.11 * strength });
      shape(view, circle, { stroke: device.colour, alpha: 0.45 * strength });
    }
    // Drawn three times over, each shorter, so that it fades with age.
    for (const length of shown.trails ? [TRAIL, TRAIL / 2, TRAIL / 5] : []) {
      const trace = () => line(view, [...device.trail.slice(-length), at]);
      shape(view, trace, { stroke: device.colour, width: 2.5, alpha: 0.22 * strength });
    }
  }
  const paintDot = ({ device, x, y }, radius) => pen.drawImage(dot(device.colour, colours.paper), x - radius, y - radius, 2 * radius, 2 * radius);
  for (const mark of marks) paintDot(mark, marks.length > MOST_NAMED ? 4.5 : 7);
  for (const mark of upTo(MOST_NAMED).sort((a, b) => (b.device === chosen) - (a.device === chosen))) {
    const { device, x, y } = mark;
    if (device === chosen) {
      shape(view, () => disc(pen, x, y, 10), { fill: colours.paper, stroke: colours.ink, width: 2 });
      paintDot(mark, 7);
    }
    label(view, device.name, x + 13, y, colours.ink, { align: "left" });
  }
  return marks.some(({ device }) => device.isGliding(nowMs));
}

const dots = new Map();

/** Copying a small picture is several times quicker than filling a circle. */
function dot(fill, stroke) {
  if (!dots.has(fill)) {
    const pen = new OffscreenCanvas(28, 28).getContext("2d");
    shape({ pen }, () => disc(pen, 14, 14, 12), { fill, stroke, width: 3.5 });
    dots.set(fill, pen.canvas.transferToImageBitmap());
  }
  return dots.get(fill);
}
