import { call } from "../server/api.js";
import { badge, card, el, empty, field, fill, form, note, row, submit } from "../ui/dom.js";

export function sitesPage(view, { admin, session }, sites) {
  const mayAdd = admin && !session.grant.site;
  const tile = ({ name, model }) =>
    el("a.card.tile", { href: `#/${name}/${model || !admin ? "live" : "setup"}` }, el("h2", {}, name),
      model ? badge(`${model.name}, version ${model.version}`, "good") : badge("no model yet"));
  const add = async ({ name }) => {
    await call("POST", "sites", { name });
    location.hash = `/${name}/setup`;
  };
  const name = el("input", { name: "name", required: true, placeholder: "office", autocapitalize: "none" });
  const next = mayAdd ? "Name your first one below." : "An admin can make one here, or with `radiofix site create`.";
  fill(view, el("div.page", {},
    el("h1", {}, "Sites"),
    sites.length ? el("div.tiles", {}, sites.map(tile)) : card(null, empty("No sites yet", next)),
    mayAdd && card("New site", note("A site is one building or area. Its name has letters, digits, - and _."),
      form(add, row(field("Name", name), submit("Create site"))))));
}
