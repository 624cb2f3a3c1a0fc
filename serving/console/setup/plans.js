// Set-up: uploading a floor's plan, and placing it.

import { pinned, placementOf, rescaled, turned } from "../map/placement.js";
import { watch } from "../server/feed.js";
import { note, row, toast, warning } from "../ui/blocks.js";
import { ask, button, checkbox, field, numberInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { dropzone } from "../ui/dropzone.js";
import { metres } from "../ui/format.js";
import { readPicture } from "./pictures.js";

const SAME_SHAPE = 0.01; // within this, the server keeps a replaced plan's place

export function plansStep({ api, admin }, { map, picker, details }) {
  const tools = new PlanTools(api, map, picker, details);
  const about = el("div.stack");
  watch([details, map], () => {
    const { plan } = map;
    if (!plan) return fill(about, note(`Floor ${map.floor} has no plan. That is fine: without one, the map is drawn from the survey.`));
    const size = (pixels) => metres(pixels * plan.placement.metres_per_px);
    fill(about,
      plan.placement ? note(`The plan is ${size(plan.width_px)} by ${size(plan.height_px)}.`) : warning("This plan has no scale yet. Nothing can be placed on it until it has."),
      admin && tools.buttons(plan));
  });
  const upload = dropzone("Choose or drop a plan", "PNG, JPEG, WebP or SVG", { accept: "image/*" }, ([file]) => tools.upload(map.floor, file));
  return { nodes: [admin && [map.floorField(), upload], about] };
}

/** Each tool is given the plan that was on the screen when its button was pressed, and changes that one alone. */
class PlanTools {
  constructor(api, map, picker, details) {
    Object.assign(this, { api, map, picker, details });
  }

  buttons(plan) {
    const tool = (text, work, kind) => button(text, () => work.call(this, plan), kind, { disabled: this.map.held });
    const [numbers, remove] = [tool("Numbers", this.askForNumbers), tool("Remove", this.remove, "quiet")];
    if (!plan.placement) {
      const twin = this.map.details.plans.find((other) => other.placement && other.width_px === plan.width_px && other.height_px === plan.height_px);
      return row(tool("Set scale", this.setScale, "primary"), twin && tool(`Place as floor ${twin.floor}`, () => this.place(plan, twin.placement)), numbers, remove);
    }
    return [
      row(tool("Set scale", this.setScale), tool("Set origin", this.setOrigin)),
      this.map.details.survey.cells.length > 0 && note("The survey is shown in green. Move and turn the plan until they agree."),
      row(tool("Move", this.move), tool("Turn", () => this.place(plan, turned(plan, 90))), numbers, remove),
    ];
  }

  async place(plan, placement) {
    await this.api.put(`plans/${plan.floor}`, placement);
    await this.details.refresh();
    this.map.fit();
  }

  async upload(floor, file) {
    const { pixels, shape } = await readPicture(file);
    const old = this.map.details.plans.find((plan) => plan.floor === floor);
    const store = async () => {
      const plan = await this.api.put(`plans/${floor}/picture`, pixels);
      await this.details.refresh();
      this.map.fit();
      if (!plan.placement && this.map.floor === floor && !this.map.held) this.setScale(plan);
    };
    if (!old) return store();
    const keepsPlace = Math.abs(shape / (old.width_px / old.height_px) - 1) < SAME_SHAPE;
    ask(`Replace the plan of floor ${floor}?`, "Replace", store, old.placement && (keepsPlace
      ? note("The new picture has the same proportions, so it keeps the scale and the origin.")
      : warning("The new picture has other proportions, so you will have to set its scale and origin again. Zones and the survey stay where they are.")));
  }

  setScale(plan) {
    this.picker.some(["Pick one end of a length that you know.", "Pick its other end."], ([a, b]) => {
      const shownM = Math.hypot(a.x - b.x, a.y - b.y);
      if (!shownM) return toast("Those are the same point. Pick two that are far apart.", "bad");
      return ask("Set the scale", "Set scale", ({ length }) => this.place(plan, rescaled(plan, length / shownM)),
        field("Distance between the points, in metres", numberInput("length", null, { min: 0.01 })),
        plan.placement && note("The origin stays where it is. Zones, anchors and visits keep their metres, so they will lie elsewhere on the picture."));
    });
  }

  setOrigin(plan) {
    this.picker.some(["Pick a spot on the plan whose coordinates you know."], ([spot]) =>
      ask("Set the origin", "Set origin", ({ x, y }) => this.place(plan, pinned(plan, spot, { x: Number(x), y: Number(y) })),
        note("Where is that spot in the survey's metres?"), row(field("x", numberInput("x", 0)), field("y", numberInput("y", 0)))));
  }

  move(plan) {
    this.picker.some(["Pick a spot on the plan.", "Pick where it belongs."], ([from, to]) =>
      this.place(plan, pinned(plan, from, to)).catch((error) => toast(error.message, "bad")));
  }

  askForNumbers(plan) {
    const now = placementOf(plan);
    const sizeCm = plan.placement && Number((100 * now.metres_per_px).toPrecision(6));
    const send = ({ size, x, y, turn, mirrored }) =>
      this.place(plan, { ...now, metres_per_px: size / 100, x: Number(x), y: Number(y), rotation_deg: Number(turn), mirrored: Boolean(mirrored) });
    ask("Place the plan by numbers", "Place", send,
      row(field("Centimetres a pixel", numberInput("size", sizeCm, { min: 0.001 })), field("Turn, anticlockwise (°)", numberInput("turn", now.rotation_deg))),
      note("Where the picture's bottom left corner lies, in metres:"),
      row(field("x", numberInput("x", now.x)), field("y", numberInput("y", now.y))),
      checkbox("Mirrored left to right", now.mirrored, { name: "mirrored" }));
  }

  remove({ floor }) {
    const send = async () => {
      await this.api.delete(`plans/${floor}`);
      await this.details.refresh();
    };
    ask(`Remove the plan of floor ${floor}?`, "Remove", send, note("Its scale and origin go with it. Zones and the survey stay."));
  }
}
