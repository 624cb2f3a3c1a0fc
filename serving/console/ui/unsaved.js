// Work that exists only in this page. Nothing leaves the page without asking while there is any.

import { note } from "./blocks.js";
import { ask } from "./controls.js";

const holders = new Set();

/** `describe` gives a sentence while there is something unsaved. `discard` runs if the user gives it up. */
export function holdWork(signal, describe, discard = () => {}) {
  const holder = { describe, discard };
  holders.add(holder);
  signal.addEventListener("abort", () => holders.delete(holder));
}

export const unsavedWork = () => [...holders].filter((holder) => holder.describe());

/** Runs `leave` now, or once the user has agreed to lose what is unsaved. */
export function whenSaved(leave) {
  const unsaved = unsavedWork();
  if (!unsaved.length) return leave();
  const discardAndLeave = () => {
    for (const holder of unsaved) {
      holder.discard();
      holders.delete(holder);
    }
    return leave();
  };
  ask("Leave without saving?", "Discard and leave", discardAndLeave, unsaved.map((holder) => note(holder.describe())));
}

addEventListener("beforeunload", (event) => {
  if (unsavedWork().length) event.preventDefault();
});
