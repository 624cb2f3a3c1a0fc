// The server's clock, by which every age is judged. The browser's own may be wrong, and may be set while a page is open.

let offsetS;

/** Seconds from some start, on a clock that nobody can set. */
export const elapsedS = () => performance.now() / 1000;

export const nowS = () => elapsedS() + offsetS;

/** Runs `read`, which gives the server's `time`. A slow reply says little, so it corrects only what it rules out. */
export async function settingClock(read) {
  const askedS = elapsedS();
  const reply = await read();
  const [leastS, mostS] = [reply.time - elapsedS(), reply.time - askedS];
  offsetS = Math.min(Math.max(offsetS ?? (leastS + mostS) / 2, leastS), mostS);
  return reply;
}

export const sleep = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));

/** Runs `work` at that interval until `signal` ends. */
export function every(signal, seconds, work) {
  const timer = setInterval(work, 1000 * seconds);
  signal.addEventListener("abort", () => clearInterval(timer));
}
