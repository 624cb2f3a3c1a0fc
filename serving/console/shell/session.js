// Who is signed in. A browser's tabs share one cookie, so each tells the others when it changes.

import { call } from "../server/api.js";
import { settingClock } from "../server/clock.js";
import { Feed } from "../server/feed.js";

export const otherTabs = new BroadcastChannel("session");

/** The token's role and site, and what the server can do. Reading it also sets the clock. */
export function sessionFeed(signal) {
  return new Feed(signal, 5, async () => {
    const { time, ...session } = await settingClock(() => call("GET", "session", undefined, signal));
    return session;
  });
}

/** With a `token`, or a link's `code`. */
export async function signIn(secret) {
  await call("POST", "session", secret);
  otherTabs.postMessage("changed");
}

export async function signOut() {
  await call("DELETE", "session");
  otherTabs.postMessage("changed");
}
