// Stored positions over a period, and where each device was at a moment of it.

import { between } from "../map/geometry.js";
import { floorOf } from "../map/paint.js";
import { Device } from "./markers.js";

const PAGE = 20_000;
const TRAIL = 20;

/** The index of the last position at or before `timeS`, or -1. */
function lastIndexAt(positions, timeS) {
  let [low, high] = [0, positions.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (positions[middle].time <= timeS) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** The position at `timeS`, on the way to the next one, with those before it. Nothing after a silence of `gapS`. */
export function positionAt(positions, timeS, gapS) {
  const last = lastIndexAt(positions, timeS);
  const [at, next] = [positions[last], positions[last + 1]];
  if (!at || timeS - at.time > gapS) return undefined;
  const joined = at.x != null && next?.x != null && next.time - at.time <= gapS && floorOf(next) === floorOf(at);
  const glided = joined && between(at, next, (timeS - at.time) / (next.time - at.time));
  return { at: { ...at, ...glided }, trail: positions.slice(Math.max(0, last - TRAIL), last + 1) };
}

/** The whole site comes thinned, to share one limit. A device that is followed has every position of its own. */
export class History {
  #tracks = new Map(); // by device: its marker, its positions, and the longest silence that it stays on the map for

  static async load(api, sinceS, untilS, staleAfterS) {
    const reply = await api.get("history", { since: sinceS, until: untilS });
    const history = Object.assign(new History(), { api, sinceS, untilS, staleAfterS, stepS: reply.step_s, leftOut: reply.left_out });
    for (const [id, positions] of Object.entries(reply.devices)) {
      history.#tracks.set(id, { device: new Device(id), positions, gapS: Math.max(staleAfterS, 2 * reply.step_s) });
    }
    return history;
  }

  get firstS() {
    const firstS = [...this.#tracks.values()].reduce((least, { positions }) => Math.min(least, positions[0]?.time ?? least), Infinity);
    return firstS === Infinity ? this.sinceS : firstS;
  }

  /** When a device's first position was, if it has any. */
  firstOf(id) {
    return this.#tracks.get(id)?.positions[0]?.time;
  }

  /** How many positions a followed device has, and nothing for one that is thinned. */
  wholeCount(id) {
    const track = this.#tracks.get(id);
    return track?.whole ? track.positions.length : undefined;
  }

  async follow(id) {
    if (this.#tracks.get(id)?.whole) return;
    const query = { since: this.sinceS, until: this.untilS, limit: PAGE };
    const positions = await this.api.getAll(`devices/${encodeURIComponent(id)}/history`, "positions", query);
    positions.sort((a, b) => a.time - b.time);
    this.#tracks.set(id, { device: new Device(id), positions, gapS: this.staleAfterS, whole: true });
  }

  /** `about` gives what a device is called today. */
  devicesAt(timeS, about) {
    const devices = new Map();
    for (const [id, { device, positions, gapS }] of this.#tracks) {
      const found = positionAt(positions, timeS, gapS);
      if (!found) continue;
      device.jump({ ...found.at, ...about(id) }, found.trail);
      devices.set(id, device);
    }
    return devices;
  }
}
