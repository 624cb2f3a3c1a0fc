// Each device's latest position, from the server's stream.

import { floorOf } from "../map/paint.js";
import { every, elapsedS, nowS } from "../server/clock.js";
import { Remote } from "../server/feed.js";
import { Device } from "./markers.js";

const PULSE_S = 2; // the server sends one at least this often, so silence means a dead connection
const REOPEN_S = 20; // of silence, after which the connection is given up for a new one
const RETRY_S = 2;

/** A device whose latest scan could not be placed is shown where it was last. */
function withLastFix({ last_fix: fix, ...at }) {
  return fix && at.status !== "ok" ? { ...at, ...fix, status: at.status, time: at.time, placed_time: fix.time } : at;
}

/** Its watchers are told when the stream stops or starts being current. */
export class LiveDevices extends Remote {
  devices = new Map();
  onMove = () => {};
  #url;
  #stream;
  #unconfirmed = new Set(); // those known from before this connection
  #reopenAtS = 0;

  constructor({ api, signal }, details) {
    super(signal);
    this.#url = api.url("stream", { pulse: true });
    signal.addEventListener("abort", () => this.#stream?.close());
    this.#open();
    every(signal, 1, () => {
      // A browser has six connections to a server, so a hidden tab gives its own up.
      if (document.hidden) this.#close(0);
      else if (elapsedS() > this.#reopenAtS) this.#open();
      if (this.problem) this.#age(details.value.stale_after_s);
    });
  }

  /** Whether every device has come, and the connection is alive. */
  get current() {
    return Boolean(this.confirmedS) && !this.problem;
  }

  #open() {
    if (this.#stream && !this.confirmedS) this.setProblem("No positions come from the server. A proxy may be holding the stream back.");
    this.#close(REOPEN_S);
    this.#unconfirmed = new Set(this.devices.keys());
    this.#stream = new EventSource(this.#url);
    const on = (name, handle) => this.#stream.addEventListener(name, ({ data }) => handle(data && JSON.parse(data)));
    on("message", (at) => this.#move(withLastFix(at)));
    on("gone", ({ device }) => this.devices.delete(device));
    on("pulse", () => this.#pulse());
    on("error", () => {
      this.#close(RETRY_S);
      this.setProblem("The stream of positions has stopped.");
    });
  }

  #close(reopenInS) {
    this.#stream?.close();
    this.#stream = undefined;
    this.#reopenAtS = elapsedS() + reopenInS;
  }

  #move(at) {
    const device = this.devices.get(at.device) ?? new Device(at.device);
    this.devices.set(at.device, device);
    this.#unconfirmed.delete(at.device);
    device.move(at);
    this.onMove(device);
  }

  /** The first pulse of a connection comes after every device that there is. */
  #pulse() {
    const isFirst = !this.confirmedS;
    for (const id of this.#unconfirmed) this.devices.delete(id);
    this.#unconfirmed.clear();
    this.#reopenAtS = elapsedS() + REOPEN_S;
    this.confirm(PULSE_S);
    if (isFirst) this.changed();
  }

  /** The server says when a device falls silent. While it cannot, the same rule is applied here. */
  #age(staleAfterS) {
    for (const device of this.devices.values()) {
      if (!device.stale && nowS() - device.at.time > staleAfterS) device.move({ ...device.at, status: "stale" });
    }
  }
}
