// The pieces that pages show: notes, badges, cards, tables and lists.

import { inConsoleWords } from "../server/wording.js";
import { el, fill, present } from "./dom.js";
import { ago, date } from "./format.js";

/** The console's own words, with what they have in backticks set as code. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", {}, part) : part));

/** The server's words. */
export const message = (text) => prose(inConsoleWords(text));

export const note = (text, ...more) => el("p.note", {}, prose(text), more);
export const warning = (...children) => el("p.warning", {}, children);
export const problem = (text) => el("p.problem.lines", {}, message(text));
export const badge = (text, tone = "") => el(`span.badge.${tone}`, {}, text);
export const row = (...children) => el("div.row", {}, children);
export const stack = (...children) => el("div.stack", {}, children);
export const heading = (...children) => el("div.heading", {}, children);
export const card = (title, ...children) => el("section.card", {}, title && el("h2", {}, title), children);
export const outLink = (text, href) => el("a.out", { href, target: "_blank", rel: "noopener" }, text);
export const stat = (label, value) => el("div.stat", {}, el("b", {}, value), el("span", {}, label));
export const more = (summary, ...children) => el("details", {}, el("summary", {}, summary), stack(children));

/** A name over what there is to say of it. Neither is cut, since long names often differ only at their ends. */
export const named = (name, ...about) => el("span.named", {}, el("b", {}, name), el("span.note", {}, about));

export const empty = (title, text, ...actions) =>
  el("div.empty", {}, el("h3", {}, title), note(text), present(actions).length > 0 && row(actions));

export function table(header, rows) {
  const head = el("thead", {}, el("tr", {}, header.map((text) => el("th", { scope: "col" }, text))));
  const body = rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell ?? "–"))));
  return el("div.scroll", { tabindex: 0 }, el("table", {}, head, el("tbody", {}, body)));
}

/** How long ago something was. It keeps counting, whether or not the server answers. */
export const age = (timeS) => el("time", { "data-since": timeS, title: date(timeS) }, ago(timeS));

setInterval(() => {
  for (const node of document.querySelectorAll("time[data-since]")) node.textContent = ago(Number(node.dataset.since));
}, 1000);

let toastTimer;
export function toast(text, tone = "good") {
  const box = document.getElementById("toast");
  fill(box, el(`p.${tone}`, { onclick: () => fill(box) }, message(text)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), tone === "bad" ? 12000 : 4000);
}
