// Health: the collectors, the tags that they listen for, and the link to MQTT.

import { Feed, watch } from "../server/feed.js";
import { age, badge, card, empty, message, row, table, warning } from "../ui/blocks.js";
import { el, fill } from "../ui/dom.js";
import { count, date } from "../ui/format.js";

const STATES = { online: ["online", "good"], problems: ["has problems", "warn"], silent: ["silent", "bad"], "not started": ["not started", "warn"] };
const LINK_TONES = { connected: "good", connecting: "warn", failed: "bad" };
const HEADER = ["Name", "State", "Kind", "Last contact", "Readings/s", "Backlog", "Dropped", "Clock ahead", "Version"];

export const collectorsFeed = ({ api, signal }) => new Feed(signal, 4, () => api.get("collectors"));

/** While the server is out of reach, nothing is known of a collector. */
export function collectorBadge(feed, { state, revoked }) {
  return feed.problem && !revoked ? badge("unknown") : badge(...(STATES[state] ?? [state]));
}

export function collectorsCard({ adminLink }, feed) {
  const node = el("div.stack.wide");
  const cells = (one) => [
    el("b", {}, one.name), collectorBadge(feed, one), one.fixed ? "fixed" : "carried", one.last_contact && age(one.last_contact),
    one.readings_per_s?.toFixed(1), count(one.backlog), count(one.dropped),
    one.clock_offset_s === null ? null : `${Number(one.clock_offset_s.toFixed(1)) + 0} s`, one.version,
  ];
  watch([feed], () => {
    const { collectors, mqtt } = feed.value;
    const problems = collectors.flatMap((one) => one.problems.map((text) => warning(el("b", {}, `${one.name}: `), message(text))));
    const none = empty("No collectors", "Devices that send scans with a token of their own are not listed here.", adminLink("Enrol a collector", "setup/collectors"));
    fill(node, card("Collectors", collectors.length ? [table(HEADER, collectors.map(cells)), problems] : none, unheardTags(feed.value)), mqtt && mqttCard(feed, mqtt));
  });
  return node;
}

function unheardTags({ tags, tags_heard: heard }) {
  const never = Object.entries(tags).filter(([id]) => heard?.[id] === null);
  return never.length > 0 && warning("These tags have never been heard. Check that each is on, and that its id is right:",
    el("ul", {}, never.map(([id, device]) => el("li", {}, device, device !== id && [" ", el("code", {}, id)]))));
}

function mqttCard(feed, { state, text, since }) {
  return card("MQTT", row(feed.problem ? badge("unknown") : badge(state, LINK_TONES[state]), el("span.note", {}, `since ${date(since)}`)), el("p.lines", {}, message(text)));
}
