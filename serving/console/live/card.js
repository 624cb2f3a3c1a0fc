// The chosen device: where it is or was last, how long it has been there, and its latest stays.

import { nowS } from "../server/clock.js";
import { Feed } from "../server/feed.js";
import { addressOf } from "../shell/address.js";
import { age, heading, more, named, note, row, toast } from "../ui/blocks.js";
import { ask, button, field, longList, textInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { clock, date, dotted, duration, metres } from "../ui/format.js";
import { where } from "./list.js";

const DAY_S = 86400;
const LISTED = 8;

export class DeviceCard {
  #card = el("div.pinned");
  #staysList = longList(LISTED, stayRow);
  #staysHint = el("div");
  #staysBox = more("Its stays in the last day", this.#staysHint, this.#staysList.node);
  nodes = [this.#card, this.#staysBox];
  #context;
  #close;
  #id;
  #stays;
  #leaving = new AbortController();

  constructor(context, close) {
    this.#context = context;
    this.#close = close;
  }

  /** With no id, the card goes. */
  open(id) {
    const { api, signal } = this.#context;
    this.#leaving.abort();
    this.#leaving = new AbortController();
    this.#id = id;
    this.#staysBox.hidden = true;
    this.#stays = id && new Feed(AbortSignal.any([signal, this.#leaving.signal]), 10, () => api.getAll("stays", "stays", { device: id, since: nowS() - DAY_S }));
    this.#stays?.addWatcher(() => {
      const stays = this.#stays.value ?? [];
      this.#staysBox.hidden = false;
      this.#staysList.show(stays.toReversed());
      fill(this.#staysHint, !stays.length && note("It has stayed in no zone."));
    });
  }

  /** `device` is missing if the chosen one has no position at the moment that is shown. */
  draw(device, name, replaying) {
    if (!this.#id) return fill(this.#card);
    const title = heading(el("h2", {}, name ?? this.#id), button("Close", this.#close, "quiet"));
    const missing = replaying ? "It has no position at this time." : "The site has no such device.";
    return fill(this.#card, el("div.chosen", {}, title, device ? this.#facts(device, replaying) : note(missing)));
  }

  #facts(device, replaying) {
    const { admin, site } = this.#context;
    const { x, y, radius_m: radiusM, time, placed_time: placedS, moving, zone, type, labels } = device.at;
    const present = !replaying && device.current;
    const stay = present && this.#stays.value?.find((one) => one.end === null && one.zone === zone);
    const about = dotted(type, device.name !== device.id && device.id, ...Object.entries(labels ?? {}).map(([key, value]) => `${key}: ${value}`));
    return [
      el("p", {}, where(device.at), time > 0 && [" · ", replaying ? clock(time) : age(placedS ?? time)]),
      el("p.note", {}, dotted(stay && `Here for ${duration(stay.duration_s)}`, present && moving != null && (moving ? "moving" : "still"))),
      el("p.note", {}, about),
      device.placed && el("p.note", {}, dotted(`x ${metres(x)}`, `y ${metres(y)}`, `90% within ${metres(radiusM)}`)),
      row(el("a", { href: addressOf(site, "reports", device.id) }, "Report"),
        navigator.clipboard && button("Copy link", copyLink, "quiet"), admin && button("Name it", () => this.#edit(device), "quiet")),
    ];
  }

  #edit({ id, at }) {
    const send = ({ name, type }) => this.#context.api.put(`devices/${encodeURIComponent(id)}`, { name: name.trim() || null, type: type.trim() || null });
    ask(`Name ${id}`, "Save", send,
      field("Name", textInput("name", at.name, { maxlength: 200, placeholder: "Pump 12" })),
      field("Type", textInput("type", at.type, { maxlength: 200, placeholder: "pump" })));
  }
}

async function copyLink() {
  await navigator.clipboard.writeText(location.href);
  toast("The link is copied. Whoever opens it needs a token for this site.");
}

function stayRow({ zone, start, end, duration_s: durationS, reason }) {
  return el("div.item", {}, named(zone, dotted(date(start), duration(durationS), end === null && "still there", reason === "silent" && "then silent")));
}
