// Makes a picture that the API takes of whatever the browser can show.

import { MAX_BODY_BYTES } from "../server/api.js";
import { el } from "../ui/dom.js";

const MAX_PIXELS = 24e6; // just under the API's limit
const DRAWN_SIDE_PX = 4000;

/** Gives its `pixels`, and its `shape` as width over height. An SVG is drawn as an image, where its scripts never run. */
export async function readPicture(file) {
  const picture = el("img", { src: URL.createObjectURL(file) });
  try {
    await picture.decode();
    const [width, height] = [picture.naturalWidth || 300, picture.naturalHeight || 150];
    const asItIs = /^image\/(png|jpeg|webp)$/.test(file.type) && width * height <= MAX_PIXELS && file.size <= MAX_BODY_BYTES;
    return { pixels: asItIs ? file : await redrawn(picture, width, height, file.type), shape: width / height };
  } catch {
    throw new Error(`${file.name} cannot be read as a picture. Export the plan as PNG, JPEG, WebP or SVG.`);
  } finally {
    URL.revokeObjectURL(picture.src);
  }
}

function redrawn(picture, width, height, type) {
  const zoom = DRAWN_SIDE_PX / Math.max(width, height);
  const canvas = el("canvas", { width: Math.ceil(width * zoom), height: Math.ceil(height * zoom) });
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  return new Promise((done) => canvas.toBlob(done, type === "image/jpeg" ? type : "image/png"));
}
