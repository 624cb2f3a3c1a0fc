// The bar under the live map, which plays stored positions back.

import { between, Device } from "./markers.js";
import { button, el, fill, guarded, select } from "../ui/dom.js";
import { clock, nowS } from "../ui/format.js";
import { floorOf } from "../map/paint.js";

const SPANS = [[600, "10 min"], [3600, "1 h"], [8 * 3600, "8 h"], [86400, "24 h"]];
const SPEEDS = [1, 10, 60, 600].map((speed) => [speed, `${speed}×`]);
const GONE_S = 120; // a device that is silent for longer leaves the map

/** `show` is given the devices of each moment, and nothing once the map is live again. */
export function replayBar({ api, signal }, show) {
  const node = el("div.replay");
  const span = select(SPANS, 600, { "aria-label": "Length", onchange: guarded(load) });
  const until = el("input", { type: "datetime-local", "aria-label": "Ending at", onchange: guarded(load) });
  const speed = select(SPEEDS, 10, { "aria-label": "Speed" });
  const slider = el("input", { type: "range", "aria-label": "Time", oninput: () => seek(Number(slider.value), true) });
  const play = button("Play", () => setPlaying(!playing), "primary");
  const readout = el("output");
  let tracks, gapS, timeS, playing, frame;

  async function load() {
    until.valueAsNumber ||= 60_000 * (Math.floor(nowS() / 60) - new Date().getTimezoneOffset());
    const untilS = Math.ceil(Math.min(new Date(until.value).getTime() / 1000 + 60, nowS()));
    const reply = await api.get(`history?since=${untilS - span.value}&until=${untilS}`);
    tracks = Object.entries(reply.devices).map(([name, fixes]) => [new Device(name), fixes]);
    gapS = Math.max(GONE_S, 2 * reply.step_s);
    const firstS = tracks.reduce((least, [, fixes]) => Math.min(least, fixes[0].time), untilS);
    Object.assign(slider, { min: Math.ceil(tracks.length ? firstS : untilS - span.value), max: untilS });
    seek(Number(slider.min), true);
  }

  function seek(toS, settled) {
    slider.value = timeS = toS;
    slider.ariaValueText = readout.textContent = clock(timeS);
    const shown = new Map();
    for (const [device, fixes] of tracks) {
      const last = fixes.findLastIndex((fix) => fix.time <= timeS);
      const [at, next] = [fixes[last], fixes[last + 1]];
      if (!at || timeS - at.time > gapS) continue;
      const joined = next && at.x != null && next.time - at.time <= gapS && floorOf(next) === floorOf(at);
      const glided = joined && between(at, next, (timeS - at.time) / (next.time - at.time));
      device.jump({ ...at, ...glided }, fixes.slice(Math.max(0, last - 20), last + 1));
      shown.set(device.name, device);
    }
    show(shown, settled);
  }

  function setPlaying(wanted) {
    playing = wanted;
    play.textContent = playing ? "Pause" : "Play";
    cancelAnimationFrame(frame);
    if (playing && timeS >= slider.max) timeS = Number(slider.min);
    let lastMs = performance.now();
    const step = () => {
      const nowMs = performance.now();
      seek(Math.min(timeS + (speed.value * (nowMs - lastMs)) / 1000, slider.max), false);
      lastMs = nowMs;
      if (timeS >= slider.max || signal.aborted) setPlaying(false);
      else frame = requestAnimationFrame(step);
    };
    if (playing) step();
  }

  const start = button("Replay history", async () => {
    until.value = "";
    await load();
    const period = el("label.check", {}, span, "up to", until);
    fill(node, play, slider, readout, speed, period, button("Live", stop, "", { "aria-label": "Back to live" }));
    play.focus();
  });
  function stop() {
    setPlaying(false);
    show(undefined, true);
    fill(node, start);
    start.focus();
  }
  return fill(node, start);
}
