// The bar over every page, and the banner that says when the page is out of date.

import { outdated, watch } from "../server/feed.js";
import { message } from "../ui/blocks.js";
import { button, select, setOptions } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { clock, dotted } from "../ui/format.js";
import { addressOf } from "./address.js";

export const brand = () => [el("img", { src: "/console/icon.svg", alt: "" }), "radiofix"];

/** `tabs` holds each page's key and title. */
export function drawBar(bar, { site, page, session, sites }, tabs, signOut) {
  const { name, role } = session.value.grant;
  const chooser = select([], site, { "aria-label": "Site" });
  chooser.addEventListener("change", () => {
    location.hash = chooser.value ? addressOf(chooser.value, page) : addressOf();
    chooser.value = site; // the page may refuse to be left
  });
  watch([sites], () => setOptions(chooser, [["", "All sites"], ...sites.value.map((one) => [one.name, one.name])], site));
  const tab = ([key, title]) => el("a", { href: addressOf(site, key), "aria-current": key === page && "page" }, title);
  fill(bar,
    el("a.brand", { href: addressOf(), "aria-label": "All sites" }, brand()),
    site && [chooser, el("nav", { "aria-label": "Pages" }, tabs.map(tab))],
    el("span.who", {}, dotted(name, role)),
    button("Sign out", signOut, "quiet"));
}

export function warnWhenOutdated(banner) {
  watch([outdated], () => {
    const sources = [...outdated.sources];
    const shown = sources.filter((source) => source.confirmedS);
    const sinceS = Math.min(...shown.map((source) => source.confirmedS));
    const title = shown.length ? `Not up to date since ${clock(sinceS)}. ` : "Part of this page is missing. ";
    document.body.classList.toggle("outdated", shown.length > 0);
    fill(banner, sources.length > 0 && [el("b", {}, title), message(sources[0].problem)]);
  });
}
