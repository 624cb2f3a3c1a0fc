// Set-up: uploading a floor's plan, and placing it.

import { MAX_BODY_BYTES } from "../server/api.js";
import { ask, button, checkbox, el, field, fill, note, numberInput, row, toast } from "../ui/dom.js";
import { dropzone } from "../ui/dropzone.js";
import { metres } from "../ui/format.js";
import { changed, placementOf, planCorners } from "../map/placement.js";

const MAX_PIXELS = 24e6; // just under the API's limit
const DRAWN_SIDE_PX = 4000;

export function plansPart({ api, admin }, { map, picker, reload }) {
  const floor = numberInput("floor", map.floor, { step: 1, min: -1000, max: 1000 });
  floor.addEventListener("change", () => floor.reportValidity() && map.setFloor(floor.valueAsNumber));
  const place = async (placement) => (await api.put(`plans/${map.floor}`, placement), await reload());
  const failed = (error) => toast(error.message, "bad");

  const upload = dropzone("Choose or drop a plan", "PNG, JPEG, WebP or SVG", { accept: "image/*" }, async ([file]) => {
    await api.put(`plans/${map.floor}/picture`, await asPixels(file));
    await reload();
    map.fit();
    if (!map.plan.placement) setScale();
  });
  const setScale = () =>
    picker.some(["Pick one end of a length that you know.", "Pick its other end."], ([a, b]) => {
      const shownM = Math.hypot(a.x - b.x, a.y - b.y);
      if (!shownM) return toast("Those are the same point. Pick two that are far apart.", "bad");
      const send = async ({ length }) => {
        const now = placementOf(map.plan);
        await place(changed(map.plan, { metres_per_px: (now.metres_per_px * length) / shownM }, { x: 0, y: 0 }));
        map.fit();
      };
      return ask("Set the scale", "Set scale", send, field("Distance between the points, in metres", numberInput("length", null, { min: 0.01 })));
    });
  const setOrigin = () =>
    picker.some(["Pick a spot on the plan whose coordinates you know."], ([spot]) => {
      const send = async ({ x, y }) => (await place(changed(map.plan, {}, spot, { x: Number(x), y: Number(y) })), map.fit());
      return ask("Set the origin", "Set origin", send, note("Where is that spot in the survey's metres?"),
        row(field("x", numberInput("x", 0)), field("y", numberInput("y", 0))));
    });
  const move = () =>
    picker.some(["Pick a spot on the plan.", "Pick where it belongs."], ([from, to]) => place(changed(map.plan, {}, from, to)).catch(failed));
  const turn = () => {
    const [first, , , last] = planCorners(map.plan);
    const middle = { x: (first.x + last.x) / 2, y: (first.y + last.y) / 2 };
    return place(changed(map.plan, { rotation_deg: (placementOf(map.plan).rotation_deg + 90) % 360 }, middle));
  };
  const remove = () =>
    ask(`Remove the plan of floor ${map.floor}?`, "Remove", async () => (await api.delete(`plans/${map.floor}`), await reload()));

  const exact = () => {
    const now = placementOf(map.plan);
    const send = async ({ size, x, y, turn, mirrored }) => {
      await place({ metres_per_px: size / 100, x: Number(x), y: Number(y), rotation_deg: Number(turn), mirrored: Boolean(mirrored) });
      map.fit();
    };
    const sizeCm = Number((100 * now.metres_per_px).toPrecision(6));
    ask("Place the plan by numbers", "Place", send,
      row(field("Centimetres a pixel", numberInput("size", sizeCm, { min: 0.001 })), field("Turn, anticlockwise (°)", numberInput("turn", now.rotation_deg))),
      note("Where the picture's bottom left corner lies, in metres:"),
      row(field("x", numberInput("x", now.x)), field("y", numberInput("y", now.y))),
      checkbox("Mirrored left to right", now.mirrored, { name: "mirrored" }));
  };

  const tools = el("div.stack");
  const refresh = () => {
    floor.value = map.floor;
    const { plan } = map;
    if (!plan) return fill(tools, note(`Floor ${map.floor} has no plan. That is fine: without one, the map is drawn from the survey.`));
    const size = (pixels) => metres(pixels * plan.placement.metres_per_px);
    const twin = map.details.plans.find((other) => other.placement && other !== plan);
    fill(tools,
      plan.placement ? note(`The plan is ${size(plan.width_px)} by ${size(plan.height_px)}.`) : el("p.warning", {}, "This plan has no scale yet."),
      admin && row(button("Set scale", setScale, plan.placement ? "" : "primary"), button("Set origin", setOrigin),
        !plan.placement && twin && button(`Place as floor ${twin.floor}`, async () => (await place(twin.placement), map.fit()))),
      admin && map.details.survey.cells.length > 0 && note("The survey is shown in green. Move and turn the plan until they agree."),
      admin && row(button("Move", move), button("Turn", turn), button("Numbers", exact), button("Remove", remove, "quiet")));
  };
  return { node: [field("Floor", floor), admin && upload, tools], refresh };
}

/** The API takes pixels alone. An SVG is drawn as an image, where its scripts never run; a huge picture is shrunk. */
async function asPixels(file) {
  const picture = el("img", { src: URL.createObjectURL(file) });
  try {
    await picture.decode();
    const [width, height] = [picture.naturalWidth || 300, picture.naturalHeight || 150];
    if (/^image\/(png|jpeg|webp)$/.test(file.type) && width * height <= MAX_PIXELS && file.size <= MAX_BODY_BYTES) return file;
    const zoom = DRAWN_SIDE_PX / Math.max(width, height);
    const canvas = el("canvas", { width: Math.ceil(width * zoom), height: Math.ceil(height * zoom) });
    canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
    return await new Promise((done) => canvas.toBlob(done, file.type === "image/jpeg" ? file.type : "image/png"));
  } catch {
    throw new Error(`${file.name} cannot be read as a picture. Export the plan as PNG, JPEG, WebP or SVG.`);
  } finally {
    URL.revokeObjectURL(picture.src);
  }
}
