// One visit at a time: from the first tap, through a live count of what is heard, to saving it.

import { floorOf } from "../map/paint.js";
import { newId } from "../server/api.js";
import { nowS, sleep } from "../server/clock.js";
import { Source } from "../server/feed.js";
import { message, note, toast } from "../ui/blocks.js";
import { ask, button } from "../ui/controls.js";
import { el } from "../ui/dom.js";
import { clock, plural } from "../ui/format.js";
import { holdWork } from "../ui/unsaved.js";

const MIN_LEG_S = 0.5; // two taps closer together are a slip of the finger
const UPLOAD_S = 1.5; // for the collector's last second to arrive
const FIRST_SCAN_S = 4; // by when a collector that works has been heard from

/** Its watchers are told when a visit begins and ends. */
export class Recorder extends Source {
  visit;
  #context;
  #map;
  #saved;
  #key; // of the copy that outlasts a reload, and a phone that closes the page
  #invitation = "";

  constructor(context, map, saved) {
    super();
    this.#context = context;
    this.#map = map;
    this.#saved = saved;
    this.#key = `visit ${context.session.value.grant.id} ${context.site}`;
    const describe = () => this.visit && `The ${this.visit.walking ? "walk" : "stay"} that you are recording is not saved.`;
    holdWork(context.signal, describe, () => this.#set(undefined));
    const kept = JSON.parse(sessionStorage.getItem(this.#key));
    if (kept?.waypoints.length > 1) {
      this.visit = { ...kept, ended: true };
      this.#offerAgain(`The visit of ${clock(kept.waypoints[0].time)} was interrupted, and is not saved.`, "Save it");
    }
  }

  points(floor) {
    return (this.visit?.waypoints ?? []).map(({ truth }) => truth).filter((at) => at.x != null && floorOf(at) === floor);
  }

  /** What the map says while nothing is being recorded. */
  invite(text) {
    this.#invitation = text;
    if (!this.visit) this.#map.prompt(text && el("span", {}, text));
  }

  /** `choices` has the `device`, whether it is `walking`, and the `seconds` of a stay. */
  tap(truth, choices) {
    const { visit } = this;
    const waypoint = { time: nowS(), truth };
    if (!visit) {
      this.#set({ ...choices, walking: choices.walking && truth.x != null, id: `tap-${newId()}`, waypoints: [waypoint] });
      this.#record(this.visit);
    } else if (visit.walking && !visit.ended && waypoint.time - visit.waypoints.at(-1).time >= MIN_LEG_S) {
      visit.waypoints.push(waypoint);
      this.#set(visit);
    }
  }

  #set(visit) {
    this.visit = visit;
    if (visit) sessionStorage.setItem(this.#key, JSON.stringify(visit));
    else sessionStorage.removeItem(this.#key);
    this.invite(this.#invitation);
    this.#map.redraw({ still: false });
    this.changed();
  }

  #undoTap() {
    this.visit.waypoints.pop();
    this.#set(this.visit.waypoints.length ? this.visit : undefined);
  }

  #discard() {
    const { visit } = this;
    const discard = () => visit === this.visit && this.#set(undefined);
    if (visit.waypoints.length < 2) return discard();
    ask("Discard this visit?", "Discard", discard, note(`Its ${plural(visit.waypoints.length, "waypoint")} will be lost.`));
  }

  async #record(visit) {
    const [{ time: startS, truth }] = visit.waypoints;
    const [status, bar] = [el("span"), el("progress", { max: visit.seconds, value: 0 })];
    const finish = () => (visit.waypoints.length > 1 ? this.#save(visit) : toast("Tap at least one more waypoint first.", "bad"));
    const controls = visit.walking ? [button("Finish", finish, "primary"), button("Undo tap", () => this.#undoTap())] : bar;
    this.#map.prompt(status, controls, button("Cancel", () => this.#discard()));
    const awake = navigator.wakeLock?.request().catch(() => {}); // a phone that sleeps stops the clock
    const going = () => this.visit === visit && !visit.ended && !this.#context.signal.aborted;
    const heard = this.#countScans(visit.device, startS, going);
    while (going()) {
      bar.value = nowS() - startS;
      if (!visit.walking && nowS() >= startS + visit.seconds) {
        visit.waypoints.push({ time: startS + visit.seconds, truth });
        this.#save(visit);
        break;
      }
      const progress = heard.scans || nowS() < startS + FIRST_SCAN_S ? plural(heard.scans, "scan") : "nothing heard yet";
      status.textContent = `${visit.walking ? "Tap each turn as you pass it" : "Stand, and turn slowly"} · ${progress}`;
      await sleep(0.25);
    }
    (await awake)?.release();
  }

  /** Gives a tally that rises for as long as `going` holds. */
  #countScans(device, startS, going) {
    const tally = { scans: 0 };
    const keepCounting = async (sinceS) => {
      while (going()) {
        const path = `devices/${encodeURIComponent(device)}/history`;
        const positions = await this.#context.api.getAll(path, "positions", { since: sinceS }).catch(() => []);
        tally.scans += positions.length;
        sinceS = Math.max(sinceS, ...positions.map(({ time }) => time + 0.001));
        await sleep(1);
      }
    };
    keepCounting(startS);
    return tally;
  }

  /** A visit that cannot be saved is kept, since a phone or a Pi may only be out of range. */
  async #save(visit) {
    visit.ended = true;
    this.#set(visit);
    this.#map.prompt(el("span", {}, "Saving…"));
    await sleep(UPLOAD_S);
    if (visit !== this.visit) return;
    try {
      await this.#context.api.post("taps", { id: visit.id, device: visit.device, waypoints: visit.waypoints });
    } catch (error) {
      return this.#offerAgain(message(error.message), "Save again");
    }
    navigator.vibrate?.(150);
    this.#set(undefined);
    await this.#saved();
  }

  #offerAgain(text, verb) {
    this.#map.prompt(el("span", {}, text), button(verb, () => this.#save(this.visit), "primary"), button("Discard", () => this.#discard()));
  }
}
