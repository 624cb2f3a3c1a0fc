// Set-up: enrolling collectors, and the tags that fixed ones hear.

import { collectorBadge, collectorsFeed } from "../health/collectors.js";
import { onLoopback } from "../server/api.js";
import { watch } from "../server/feed.js";
import { badge, more, named, note, row, toast, warning } from "../ui/blocks.js";
import { action, ask, button, field, form, nameInput, select, submit, textInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { clock } from "../ui/format.js";

const KINDS = [["carried", "Carried: hears anchors"], ["fixed", "Fixed: hears tags"]];

/** The server takes a fixed collector's name, or a tag's id, in any letter case and with any separators of an address. */
const plain = (name) => name.toLowerCase().replace(/[\s:.-]/g, "");

export function collectorsStep(context) {
  const { api, admin } = context;
  const feed = collectorsFeed(context);
  const confirmDelete = (title, verb, path, query, text) => ask(title, verb, async () => {
    await api.delete(path, query);
    await feed.refresh();
  }, note(text));

  const collector = (one) => {
    const { name } = one;
    const path = `collectors/${encodeURIComponent(name)}`;
    const revoke = () => confirmDelete(`Revoke ${name}?`, "Revoke", path, {}, "It can send nothing more until it is enrolled again.");
    const forget = () => confirmDelete(`Forget ${name}?`, "Forget", path, { forget: true }, "It leaves this list. What it has sent stays.");
    return el("div.item", {}, named(name, collectorBadge(feed, one), one.fixed ? " fixed" : " carried"),
      admin && (one.revoked ? action("Forget", name, forget) : action("Revoke", name, revoke)));
  };
  const tag = ([id, device]) => {
    const remove = () => confirmDelete(`Remove the tag of ${device}?`, "Remove", `tags/${encodeURIComponent(id)}`, {}, "Fixed collectors stop listening for it.");
    return el("div.item", {}, named(device, feed.value.tags_heard?.[id] === null && [badge("never heard", "warn"), " "], id), admin && action("Remove", id, remove));
  };
  const [collectors, tags] = [el("div.list"), el("div.list")];
  watch([feed], () => {
    if (!feed.value) return;
    fill(collectors, feed.value.collectors.length ? feed.value.collectors.map(collector) : note("No collectors yet. A collector is a Raspberry Pi that listens."));
    fill(tags, Object.entries(feed.value.tags).map(tag));
  });
  return { nodes: [collectors, admin && invitationForm(api), more("Tags for fixed collectors", tags, admin && tagForm(api, feed))] };
}

function invitationForm(api) {
  const shown = el("div.stack", { role: "status" });
  const invite = async (name, fixed) => {
    const { code, url, expires } = await api.post("invitations", { name: name || null, fixed });
    const direct = onLoopback() && url && new URL(url).port === location.port; // not through a proxy or a tunnel
    const commands = `radiofix enrol ${direct ? url : location.origin} ${code}\nradiofix collect`;
    const copy = async () => {
      await navigator.clipboard.writeText(commands);
      toast("Copied.");
    };
    fill(shown, note(`Run this on the Pi before ${clock(expires)}:`), el("pre", {}, commands),
      navigator.clipboard && row(button("Copy", copy)),
      direct && url.startsWith("http:") && note("Pis can reach the server once it runs with `radiofix up --host 0.0.0.0`."));
  };
  const send = async (values) => {
    const [name, fixed] = [values.name.trim(), values.kind === "fixed"];
    const sameName = (one) => (fixed ? plain(one.name) === plain(name) : one.name === name);
    const holder = (await api.get("collectors")).collectors.find((one) => !one.revoked && sameName(one));
    if (!holder) return invite(name, fixed);
    ask(`Replace ${holder.name}?`, "Get a code to replace it", () => invite(name, fixed),
      warning(`A collector called ${holder.name} is enrolled. Once this code is used, its token ends and it can send nothing more.`));
  };
  const name = textInput("name", "", { placeholder: "the Pi's host name", maxlength: 200 });
  return [form(send, field("Collector name", name), field("Kind", select(KINDS, "carried", { name: "kind" })), submit("Get an enrolment code")), shown];
}

function tagForm(api, feed) {
  const send = ({ id, device }, node) => {
    const add = async () => {
      await api.post("tags", { id: id.trim(), device: device.trim() || null });
      node.reset();
      await feed.refresh();
    };
    const [, holder] = Object.entries(feed.value?.tags ?? {}).find(([known]) => plain(known) === plain(id)) ?? [];
    if (!holder) return add();
    ask("Give this tag to another device?", "Change the tag", add, warning(`It now stands for ${holder}, which will no longer be placed by it.`));
  };
  return form(send,
    field("Address or beacon id", nameInput("id", "", { placeholder: "e7:8f:13:56:24:ce" })),
    field("Device name", textInput("device", "", { placeholder: "trolley", maxlength: 200 })), submit("Add tag", ""));
}
