// What a page knows of the server. Each feed keeps one reply current, and says so when it cannot.

import { ApiError } from "./api.js";
import { nowS } from "./clock.js";

const GRACE_S = 10; // an answer may be this late before what is shown counts as out of date
const RETRY_S = 2;
const SILENCE = "The server does not answer.";

/** Something that changes, and that can be watched. */
export class Source {
  #watchers = new Set();

  addWatcher(draw) {
    this.#watchers.add(draw);
  }

  removeWatcher(draw) {
    this.#watchers.delete(draw);
  }

  changed() {
    for (const draw of [...this.#watchers]) draw();
  }
}

/** Runs `draw` now, and whenever one of `sources` changes. */
export function watch(sources, draw) {
  for (const source of sources) source.addWatcher(draw);
  draw();
}

/** The sources that are out of date, for the banner over the page. */
export const outdated = Object.assign(new Source(), { sources: new Set() });

/** A source whose truth is on the server. It is out of date after a failure, and after too long without news. */
export class Remote extends Source {
  problem; // why it is out of date, if it is
  confirmedS; // when it was last known to be current
  #deadline;

  constructor(signal) {
    super();
    this.signal = signal;
    signal.addEventListener("abort", () => {
      clearTimeout(this.#deadline);
      outdated.sources.delete(this);
      outdated.changed();
    });
  }

  /** It is current, and the next news is due in `nextS`. */
  confirm(nextS) {
    this.confirmedS = nowS();
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(() => this.setProblem(this.problem ?? SILENCE), 1000 * (nextS + GRACE_S));
    this.setProblem(undefined);
  }

  setProblem(problem) {
    if (problem === this.problem || this.signal.aborted) return;
    this.problem = problem;
    if (problem) outdated.sources.add(this);
    else outdated.sources.delete(this);
    outdated.changed();
    this.changed();
  }
}

export class Feed extends Remote {
  value; // undefined until the first reply
  #read;
  #pauseS;
  #json;
  #timer;
  #asked = 0;
  #answered = 0;

  /** `pauseS` is the time between two reads, or a function that gives it for a value. */
  constructor(signal, pauseS, read) {
    super(signal);
    this.#read = read;
    this.#pauseS = typeof pauseS === "function" ? pauseS : () => pauseS;
    document.addEventListener("visibilitychange", () => this.#poll(), { signal });
    this.first = this.refresh();
  }

  /** Gives the feed once it has a value, and throws if the first read fails. */
  async loaded() {
    const error = await this.first;
    this.signal.throwIfAborted();
    if (error) throw error;
    return this;
  }

  /** Reads now, as after a change. A failure is shown as being out of date, and is returned. */
  async refresh() {
    const turn = ++this.#asked;
    let value, error;
    try {
      value = await this.#read();
    } catch (thrown) {
      if (!(thrown instanceof ApiError || this.signal.aborted)) throw thrown;
      error = thrown;
    }
    if (this.signal.aborted || turn < this.#answered) return error; // a later read has overtaken this one
    this.#answered = turn;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#poll(), 1000 * (error ? RETRY_S : this.#pauseS(value)));
    if (error) this.setProblem(error.message);
    else this.#take(value);
    return error;
  }

  #take(value) {
    const json = JSON.stringify(value);
    const differs = json !== this.#json;
    if (differs) [this.value, this.#json] = [value, json];
    this.confirm(this.#pauseS(value));
    if (differs) this.changed();
  }

  #poll() {
    if (!document.hidden && !this.signal.aborted) this.refresh();
  }
}
