// The list of sites.

import { call } from "../server/api.js";
import { watch } from "../server/feed.js";
import { badge, card, empty, note, row } from "../ui/blocks.js";
import { field, form, nameInput, submit } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { addressOf } from "./address.js";

export function sitesPage(view, { admin, session, sites }) {
  const mayAdd = admin && !session.value.grant.site;
  const tile = ({ name, model }) =>
    el("a.card.tile", { href: addressOf(name, model || !admin ? "live" : "setup") }, el("h2", {}, name),
      model ? badge(`${model.name}, version ${model.version}`, "good") : badge("no model yet"));
  const none = () => card(null, empty("No sites yet", mayAdd ? "Name your first one below." : "An admin can make one here."));
  const list = el("div");
  watch([sites], () => fill(list, sites.value.length ? el("div.tiles", {}, sites.value.map(tile)) : none()));

  const add = async ({ name }) => {
    await call("POST", "sites", { name: name.trim() });
    location.hash = addressOf(name.trim(), "setup");
  };
  fill(view, el("div.page", {}, el("h1", {}, "Sites"), list,
    mayAdd && card("New site", note("A site is one building or campus. Its name has letters, digits, - and _."),
      form(add, row(field("Name", nameInput("name", "", { placeholder: "office" })), submit("Create site"))))));
}
