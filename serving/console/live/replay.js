// The bar under the live map, which plays stored positions back.

import { elapsedS, nowS } from "../server/clock.js";
import { Source } from "../server/feed.js";
import { toast } from "../ui/blocks.js";
import { button, select } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { clock, date, duration, plural } from "../ui/format.js";
import { History } from "./history.js";

const SPANS = [[600, "10 min"], [3600, "1 h"], [8 * 3600, "8 h"], [86400, "24 h"]];
const SPEEDS = [1, 10, 60, 600].map((speed) => [speed, `${speed}×`]);

/** Its watchers are told of each moment that is shown, and when the map is live again. */
export class Replay extends Source {
  node = el("div.replay");
  history; // nothing while the map is live
  timeS;
  playing = false;
  #context;
  #details;
  #followed;
  #loads = 0; // a reply is dropped if another period, or Live, was asked for meanwhile
  #frame;
  #span = select(SPANS, 600, { "aria-label": "Length", onchange: () => this.#load() });
  #until = el("input", { type: "datetime-local", "aria-label": "Ending at", onchange: () => this.#load() });
  #speed = select(SPEEDS, 10, { "aria-label": "Speed" });
  #slider = el("input", { type: "range", "aria-label": "Time", oninput: () => this.#seek(Number(this.#slider.value)) });
  #play = button("Play", () => this.#setPlaying(!this.playing), "primary");
  #start = button("Replay history", () => this.#begin());
  #readout = el("output");
  #remark = el("p.note", { role: "status" });

  constructor(context, details) {
    super();
    this.#context = context;
    this.#details = details;
    context.signal.addEventListener("abort", () => cancelAnimationFrame(this.#frame));
    fill(this.node, this.#start);
  }

  /** The chosen device, whose own positions are fetched. */
  async follow(id) {
    this.#followed = id;
    const { history } = this;
    if (!history) return;
    this.#describe();
    if (id) await history.follow(id).catch((error) => this.#fail(error));
    if (history === this.history) this.#show(this.timeS);
  }

  #begin() {
    this.#until.value = "";
    const period = el("label.check", {}, this.#span, "up to", this.#until);
    const live = button("Live", () => this.#end(), "", { "aria-label": "Back to live" });
    fill(this.node, this.#play, this.#slider, this.#readout, this.#speed, period, live, this.#remark);
    live.focus();
    this.#load();
  }

  #end() {
    this.#loads++;
    this.#setPlaying(false);
    this.history = undefined;
    fill(this.node, this.#start);
    this.#start.focus();
    this.changed();
  }

  async #load() {
    const turn = ++this.#loads;
    this.#setPlaying(false);
    this.#play.disabled = this.#slider.disabled = true;
    fill(this.#remark, "Loading…");
    this.#until.valueAsNumber ||= 60_000 * (Math.floor(nowS() / 60) - new Date(1000 * nowS()).getTimezoneOffset());
    const untilS = Math.ceil(Math.min(new Date(this.#until.value).getTime() / 1000 + 60, nowS()));
    try {
      const history = await History.load(this.#context.api, untilS - this.#span.value, untilS, this.#details.value.stale_after_s);
      while (this.#followed && history.wholeCount(this.#followed) === undefined) await history.follow(this.#followed);
      if (turn !== this.#loads) return;
      this.history = history;
      this.#play.disabled = this.#slider.disabled = false;
      this.#show(history.firstOf(this.#followed) ?? history.firstS);
    } catch (error) {
      if (turn !== this.#loads) return;
      this.#end();
      this.#fail(error);
    }
  }

  #fail(error) {
    if (!this.#context.signal.aborted) toast(error.message, "bad");
  }

  #show(timeS) {
    const { firstS, untilS } = this.history;
    Object.assign(this.#slider, { min: Math.min(Math.ceil(firstS), untilS), max: untilS });
    this.#describe();
    this.#seek(Math.max(timeS, Number(this.#slider.min)));
  }

  #describe() {
    const { stepS, leftOut } = this.history;
    const whole = this.history.wholeCount(this.#followed);
    const thinned = `one position every ${duration(Math.round(stepS))}`;
    const sentences = [
      whole !== undefined && `The chosen device shows all of its ${plural(whole, "position")}.`,
      stepS >= 1.5 && (whole === undefined ? `Thinned to ${thinned}. Choose a device to see all of its own.` : `The others are thinned to ${thinned}.`),
      leftOut > 0 && `Left out for the limit: ${plural(leftOut, "device")}.`,
    ];
    fill(this.#remark, sentences.filter(Boolean).join(" "));
  }

  #seek(timeS) {
    this.#slider.value = this.timeS = timeS;
    this.#slider.ariaValueText = this.#readout.textContent = clock(timeS);
    this.#readout.title = date(timeS);
    this.changed();
  }

  #setPlaying(playing) {
    this.playing = playing;
    this.#play.textContent = playing ? "Pause" : "Play";
    cancelAnimationFrame(this.#frame);
    if (!playing) return;
    const { untilS } = this.history;
    if (this.timeS >= untilS) this.timeS = Number(this.#slider.min);
    let lastS = elapsedS();
    const step = () => {
      const passedS = elapsedS() - lastS;
      lastS += passedS;
      const timeS = Math.min(this.timeS + this.#speed.value * passedS, untilS);
      if (timeS >= untilS) this.#setPlaying(false);
      else this.#frame = requestAnimationFrame(step);
      this.#seek(timeS);
    };
    step();
  }
}
