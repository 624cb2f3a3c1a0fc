// Set-up: enrolling collectors, and the tags that fixed ones hear.

import { every, onLoopback } from "../server/api.js";
import { ask, badge, button, el, field, fill, form, more, note, row, select, submit, toast } from "../ui/dom.js";
import { clock, nowS } from "../ui/format.js";

const SILENT_S = 45; // four missed heartbeats

export function collectorBadge({ revoked, last_contact: contactS, problems }) {
  if (revoked) return badge("revoked");
  if (contactS === null) return badge("not started", "warn");
  if (nowS() - contactS > SILENT_S) return badge("silent", "bad");
  return problems.length ? badge("has problems", "warn") : badge("online", "good");
}

export function collectorsPart({ api, admin, signal }) {
  const [list, tagList, invitation] = [el("div.list"), el("div.list"), el("div.stack", { role: "status" })];
  const show = ({ collectors, tags }) => {
    const revoke = (name) =>
      ask(`Revoke ${name}?`, "Revoke", async () => show(await api.delete(`collectors/${encodeURIComponent(name)}`)),
        note("It can send nothing more until it is enrolled again."));
    const item = (one) =>
      el("div.item", {}, el("b", {}, one.name), collectorBadge(one), el("span", {}, one.fixed ? "fixed" : "carried"),
        admin && !one.revoked && button("Revoke", () => revoke(one.name), "quiet", { "aria-label": `Revoke ${one.name}` }));
    const tag = ([id, device]) =>
      el("div.item", {}, el("b", {}, device), el("span", {}, id), admin &&
        button("Remove", async () => show(await api.delete(`tags/${encodeURIComponent(id)}`)), "quiet", { "aria-label": `Remove ${id}` }));
    fill(list, collectors.length ? collectors.map(item) : note("No collectors yet. A collector is a Raspberry Pi that listens."));
    fill(tagList, Object.entries(tags).map(tag));
  };
  const invite = async ({ name, kind }) => {
    const { code, url, expires } = await api.post("invitations", { name: name || null, fixed: kind === "fixed" });
    const direct = onLoopback() && url && new URL(url).port === location.port; // not through a proxy or a tunnel
    const commands = `radiofix enrol ${(direct && url) || location.origin} ${code}\nradiofix collect`;
    const copy = async () => (await navigator.clipboard.writeText(commands), toast("Copied."));
    fill(invitation, note(`Run this on the Pi before ${clock(expires)}:`), el("pre", {}, commands),
      navigator.clipboard && row(button("Copy", copy)),
      direct && url.startsWith("http:") && note("Pis can reach the server once it runs with `radiofix up --host 0.0.0.0`."));
  };
  const kinds = [["carried", "Carried: hears anchors"], ["fixed", "Fixed: hears tags"]];
  const addTag = async ({ id, device }) => show(await api.post("tags", { id, device: device || null }));
  every(signal, 4, async () => show(await api.get("collectors")));
  return {
    node: [
      list,
      admin && form(invite, field("Collector name", el("input", { name: "name", placeholder: "the Pi's host name" })),
        field("Kind", select(kinds, "carried", { name: "kind" })), submit("Get an enrolment code")),
      invitation,
      more("Tags for fixed collectors", tagList, admin && form(addTag,
        field("Address or beacon id", el("input", { name: "id", required: true, placeholder: "e7:8f:13:56:24:ce" })),
        field("Device name", el("input", { name: "device", placeholder: "trolley" })), submit("Add tag", ""))),
    ],
  };
}
