// One visit at a time: from the first tap, through a live count of what is heard, to saving it.

import { newId, sleep } from "../server/api.js";
import { button, el, prose, toast } from "../ui/dom.js";
import { nowS, plural } from "../ui/format.js";
import { floorOf } from "../map/paint.js";

const MIN_LEG_S = 0.5; // two taps closer together are a slip of the finger
const UPLOAD_S = 1.5; // for the collector's last second to arrive

export class Recorder {
  #visit;

  constructor({ api, signal }, map, choices, saved) {
    Object.assign(this, { api, signal, map, choices, saved });
  }

  points(floor) {
    return (this.#visit?.waypoints ?? []).map(({ truth }) => truth).filter((at) => at.x != null && floorOf(at) === floor);
  }

  idle() {
    this.#visit = undefined;
    const tap = this.choices().walking ? "Tap where the walk starts, and set off." : "Tap where you stand.";
    this.map.prompt(el("span", {}, this.map.roomsOnly ? "This site has rooms alone. Name the one you are in, and record it." : tap));
    this.map.redraw({ still: false });
  }

  tap(truth) {
    const waypoint = { time: nowS(), truth };
    if (!this.#visit) {
      const chosen = this.choices();
      this.#visit = { ...chosen, walking: chosen.walking && truth.x != null, id: `tap-${newId()}`, waypoints: [waypoint], heard: 0 };
      this.#record(this.#visit);
    } else if (this.#visit.walking && !this.#visit.ended && waypoint.time - this.#visit.waypoints.at(-1).time >= MIN_LEG_S) {
      this.#visit.waypoints.push(waypoint);
    }
    this.map.redraw({ still: false });
  }

  async #record(visit) {
    const [{ time: startS, truth }] = visit.waypoints;
    const [status, bar] = [el("span"), el("progress", { max: visit.seconds, value: 0 })];
    const finish = () => (visit.waypoints.length > 1 ? this.#save(visit) : toast("Tap at least one more waypoint first.", "bad"));
    this.map.prompt(status, visit.walking ? button("Finish", finish, "primary") : bar, button("Cancel", () => this.idle()));
    const awake = navigator.wakeLock?.request().catch(() => {}); // a phone that sleeps stops the clock
    for (let turn = 0; this.#visit === visit && !visit.ended && !this.signal.aborted; turn++) {
      const stoodS = (bar.value = nowS() - startS);
      if (!visit.walking && stoodS >= visit.seconds) {
        visit.waypoints.push({ time: startS + visit.seconds, truth });
        this.#save(visit);
        break;
      }
      const heard = visit.heard || stoodS < 4 ? plural(visit.heard, "scan") : "nothing heard yet";
      status.textContent = `${visit.walking ? "Tap each turn as you pass it" : "Stand, and turn slowly"} · ${heard}`;
      if (turn % 4 === 3) {
        this.api.get(`devices/${encodeURIComponent(visit.device)}/history?since=${startS}`)
          .then(({ positions }) => (visit.heard = positions.length), () => {});
      }
      await sleep(0.25);
    }
    (await awake)?.release();
  }

  /** A visit that cannot be saved is kept, since a phone or a Pi may only be out of range. */
  async #save(visit) {
    visit.ended = true;
    this.map.prompt(el("span", {}, "Saving…"));
    await sleep(UPLOAD_S);
    try {
      await this.api.post("taps", { id: visit.id, device: visit.device, waypoints: visit.waypoints });
    } catch (error) {
      const again = button("Save again", () => this.#save(visit), "primary");
      return this.map.prompt(el("span", {}, prose(error.message)), again, button("Discard", () => this.idle()));
    }
    navigator.vibrate?.(150);
    this.idle();
    await this.saved().catch(() => {}); // the page asks again by itself
  }
}
