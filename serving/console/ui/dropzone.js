// A file input that files can also be dropped on.

import { guarded } from "./controls.js";
import { el } from "./dom.js";

export function dropzone(title, hint, properties, work) {
  const take = (files) => files.length && work([...files]);
  const input = el("input.unseen", { type: "file", "aria-label": title, ...properties });
  const over = (state) => (event) => (event.preventDefault(), node.classList.toggle("over", state));
  const node = el("label.drop", {
    ondragover: over(true),
    ondragleave: over(false),
    ondrop: guarded((event) => (over(false)(event), take(event.dataTransfer.files))),
    onchange: guarded(async () => {
      const files = [...input.files];
      input.value = ""; // so that the same file can be chosen again
      await take(files);
    }),
  }, input, el("b", {}, title), el("span.note", {}, hint));
  return node;
}
