// The API's request rate and latency, from the differences between readings of its counters.

import { call } from "../server/api.js";
import { Feed } from "../server/feed.js";
import { card, note, stat, table } from "../ui/blocks.js";
import { lineChart } from "../ui/charts.js";
import { el, fill } from "../ui/dom.js";
import { count } from "../ui/format.js";

const ROUTES = ["locate", "scans", "readings", "find3"]; // those that carry positions, and not the console's own
const [STEP_S, KEPT_S] = [2, 100];

const sum = (lists) => lists.reduce((total, list) => list.map((value, at) => value + (total[at] ?? 0)), []);
const milliseconds = (value) => (value === null ? "–" : `${value.toPrecision(value < 100 ? 2 : 4)} ms`);

/** Within a bucket, requests are taken as evenly spread. */
function percentileMs(within, boundsS, share) {
  if (!within.at(-1)) return null;
  const wanted = share * within.at(-1);
  const at = within.findIndex((reached) => reached >= wanted);
  const [lowS, below] = [boundsS[at - 1] ?? 0, within[at - 1] ?? 0];
  return 1000 * (lowS + (((boundsS[at] ?? lowS) - lowS) * (wanted - below)) / (within[at] - below));
}

export function trafficCard({ session, signal }) {
  if (session.value.grant.site) return card("Requests", note("Requests are counted over all sites. Sign in with a token that is not held to one."));
  const body = el("div.stack.wide");
  const servers = new Map(); // each replica's last reading, and its rate
  let points = [];
  const counters = new Feed(signal, STEP_S, () => call("GET", "traffic", undefined, signal));
  counters.addWatcher(() => {
    if (!counters.value) return;
    const { server, time, bounds_s: boundsS, routes } = counters.value;
    if (servers.get(server)?.time === time) return;
    const within = sum([[...boundsS, 0].map(() => 0), ...ROUTES.filter((name) => name in routes).map((name) => routes[name].within)]);
    const last = servers.get(server);
    const perS = last && within.at(-1) >= last.within.at(-1) ? within.map((value, at) => (value - last.within[at]) / (time - last.time)) : [];
    servers.set(server, { time, within, perS, routes });
    const replicas = [...servers.values()].filter((one) => time - one.time < KEPT_S);
    const used = ROUTES.filter((name) => replicas.some((one) => name in one.routes));
    const all = sum(replicas.filter((one) => one.perS.length).map((one) => one.perS));
    if (all.length) points = [...points.filter((point) => time - point.time < KEPT_S), { time, all }];
    const recent = sum(points.slice(-5).map((point) => point.all));
    const series = (name, tone, value) =>
      ({ name, tone, points: points.map((point) => [time - point.time, value(point.all)]).filter(([, y]) => y !== null) });
    const chart = (title, ...lines) => lineChart({ title, series: lines, xLabel: "seconds ago", xMost: KEPT_S, reversed: true });
    const latency = (counts, share) => milliseconds(percentileMs(counts, boundsS, share));
    const cells = (name) => {
      const [failed, ...counts] = sum(replicas.filter((one) => name in one.routes).map(({ routes }) => [routes[name].failed, ...routes[name].within]));
      return [name, count(counts.at(-1)), count(failed), latency(counts, 0.5), latency(counts, 0.95)];
    };
    fill(body, !used.length ? note("No scans or locate requests have come since the server started. They are counted here as they do.") : [
      el("div.stats", {}, stat("requests a second", all.length ? (recent.at(-1) / Math.min(points.length, 5)).toFixed(1) : "–"),
        stat("median latency", latency(recent, 0.5)), stat("95% within", latency(recent, 0.95))),
      el("div.columns", {}, chart("Requests a second", series("", "ours", (counts) => counts.at(-1))),
        chart("Latency (ms)", series("median", "ours", (counts) => percentileMs(counts, boundsS, 0.5)), series("95%", "theirs", (counts) => percentileMs(counts, boundsS, 0.95)))),
      table(["Route, since the start", "Requests", "Failed", "Median", "95% within"], used.map(cells)),
      replicas.length > 1 && note(`Summed over the ${replicas.length} replicas that have answered this page.`),
    ]);
  });
  return card("Requests, over all sites", body);
}
