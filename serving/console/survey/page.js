// Survey: carry a collector or a tag, and say on the map where it is.

import { FloorMap } from "../map/floormap.js";
import { paintCoverage } from "../map/paint.js";
import { call, onLoopback } from "../server/api.js";
import { Feed } from "../server/feed.js";
import { detailsFeed } from "../server/jobs.js";
import { heldTracks } from "../setup/held.js";
import { heading, note, stack } from "../ui/blocks.js";
import { button, dialog } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { needList } from "./needs.js";
import { tapping } from "./tapping.js";
import { visitList } from "./visits.js";

export async function surveyPage(view, context) {
  const { api, admin, signal } = context;
  const [details, visits, suggestions] = await Promise.all([
    detailsFeed(context),
    new Feed(signal, 10, () => api.getAll("visits", "visits")).loaded(),
    new Feed(signal, 15, async () => (await api.get("coverage")).suggestions).loaded(),
  ]);
  const refresh = () => Promise.all([details, visits, suggestions].map((feed) => feed.refresh()));
  const map = new FloorMap(context, details);
  const taps = admin ? await tapping(context, map, details, refresh) : undefined;
  const list = visitList(context, map, visits, refresh);
  const needs = needList(map, details, suggestions);
  map.paintStill = (canvas) => {
    paintCoverage(canvas, map.details.survey);
    list.paint(canvas);
  };
  map.paintMoving = (canvas) => {
    needs.paint(canvas);
    taps?.paint(canvas);
  };
  const key = el("p.legend.note", {}, el("i.swatch.surveyed"), "surveyed", el("i.swatch.new"), "new", el("i.swatch.need"), "needs more");
  fill(view, el("div.split.tall", {},
    el("div.stage", {}, map.node),
    el("aside", {}, heading(el("h1", {}, "Survey"), button("Open on a phone", phoneLink, "quiet.desk")),
      taps && [taps.nodes, map.floorField()], key, needs.node, heldTracks(context, details), list.nodes)));
}

async function phoneLink() {
  const link = !onLoopback() && (await call("POST", "links", { url: location.href }));
  const content = link
    ? [el("img.qr", { src: link.qr, alt: link.url }), note("Scan this to sign the phone in as you. It works once, for ten minutes.")]
    : note("A phone cannot reach this address. Start `radiofix up --host 0.0.0.0`, open the console by the machine's name, and press this again.");
  const node = dialog("Open on a phone", stack(content, button("Close", () => node.close())));
}
