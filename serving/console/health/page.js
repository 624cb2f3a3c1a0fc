// Health: drift, collectors, and the API's traffic.

import { Feed } from "../server/feed.js";
import { el, fill } from "../ui/dom.js";
import { collectorsCard, collectorsFeed } from "./collectors.js";
import { driftCard } from "./drift.js";
import { trafficCard } from "./traffic.js";

export async function healthPage(view, context) {
  const { api, signal } = context;
  const [details, checkup, collectors] = await Promise.all([
    new Feed(signal, 15, () => api.get()).loaded(),
    new Feed(signal, 5, async () => (await api.get("health")).checkup).loaded(),
    collectorsFeed(context).loaded(),
  ]);
  fill(view, el("div.page", {}, el("h1", {}, "Health"), driftCard(context, details, checkup), collectorsCard(context, collectors), trafficCard(context)));
}
