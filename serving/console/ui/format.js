// Figures and times in words.

const known = (format) => (value) => (value == null ? "–" : format(value));

export const metres = known((value) => `${value.toFixed(value < 10 ? 2 : 1)}\u00a0m`);
export const percent = known((share) => `${(100 * share).toFixed(share > 0.99 && share < 1 ? 1 : 0)}%`);
export const count = known((value) => Math.round(value).toLocaleString());
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const date = (timeS) => new Date(1000 * timeS).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const clock = (timeS) => new Date(1000 * timeS).toLocaleTimeString();

let aheadS = 0;
export const setServerTime = (timeS) => (aheadS = timeS - Date.now() / 1000);
/** By the server's clock, which a phone's may differ from. */
export const nowS = () => Date.now() / 1000 + aheadS;

export function ago(timeS) {
  const seconds = nowS() - timeS;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([least]) => seconds >= least) ?? [];
  return seconds < 3 ? "just now" : `${count(Math.floor(seconds / size))} ${unit} ago`;
}
