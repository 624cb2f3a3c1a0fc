// Asks for points on the map, by click or by keyboard. The floor cannot be changed meanwhile.

import { button } from "../ui/controls.js";
import { el } from "../ui/dom.js";
import { holdWork } from "../ui/unsaved.js";
import { cornerIndex, outlineProblem, toCorner, toPoint } from "./geometry.js";
import { addHandle } from "./handles.js";
import { paintPicked } from "./paint.js";

const CLOSE_PX = 12;

export class Picker {
  #map;
  #points = [];
  #closed = false;
  #handles = [];
  #opener;

  constructor(map, signal) {
    this.#map = map;
    map.node.addEventListener("keydown", (event) => event.key === "Escape" && map.held && this.#stop());
    holdWork(signal, () => this.#points.length > 2 && "The outline that you are drawing is not saved.");
  }

  paint(view) {
    paintPicked(view, this.#closed ? [...this.#points, this.#points[0]] : this.#points);
  }

  /** One point for each prompt. `done` is given them. If it opens a dialog, they stay drawn until that closes. */
  some(prompts, done) {
    const step = () => {
      if (this.#points.length < prompts.length) return this.#prompt(prompts[this.#points.length]);
      const dialog = done([...this.#points]);
      if (dialog instanceof HTMLDialogElement) dialog.addEventListener("close", () => this.#stop());
      else this.#stop();
    };
    this.#start([], (point) => {
      this.#points.push(point);
      step();
    });
    step();
  }

  /** A new outline, corner by corner. `finish` is given it and a function to call once it is saved. */
  outline(finish) {
    const done = () => this.#finishOutline(finish, step);
    const undo = () => {
      this.#points.pop();
      step();
    };
    const step = (text = "Pick each corner, in order.") => {
      const corners = this.#points.length;
      this.#prompt(text, corners > 2 && button("Finish", done, "primary"), corners > 0 && button("Undo", undo));
    };
    this.#start([], (point) => {
      const [first] = this.#points;
      if (this.#points.length > 2 && Math.hypot(first.x - point.x, first.y - point.y) * this.#map.scale < CLOSE_PX) return done();
      this.#points.push(point);
      step();
    });
    step();
  }

  /** Moves, adds and removes the corners of an outline. `finish` is as for a new one. */
  reshape(outline, finish) {
    let chosen;
    const remove = () => {
      this.#points.splice(chosen, 1);
      drawHandles();
    };
    const step = (text = "Drag a corner, or pick a spot to add one.") =>
      this.#prompt(text, button("Save", () => this.#finishOutline(finish, step), "primary"),
        button("Remove corner", remove, "", { disabled: chosen === undefined || this.#points.length <= 3 }));
    const handle = (point, at) => addHandle(this.#map, point, {
      name: `Corner ${at + 1}`,
      moved: (to) => {
        this.#points[at] = to;
        this.#map.redraw({ still: false });
      },
      chosen: () => {
        chosen = at;
        step();
      },
    });
    const drawHandles = () => {
      chosen = undefined;
      this.#setHandles(this.#points.map(handle));
      step();
    };
    this.#start(outline.map(toPoint), (point) => {
      this.#points.splice(cornerIndex(this.#points.map(toCorner), toCorner(point)), 0, point);
      drawHandles();
    });
    this.#closed = true;
    drawHandles();
    if (!this.#points.every((point) => this.#map.isInView(point))) this.#map.fit(this.#points);
  }

  /** An outline that is refused, here or by the server, stays on the map to be mended. */
  #finishOutline(finish, tell) {
    const outline = this.#points.map(toCorner);
    const problem = outlineProblem(outline);
    return problem ? tell(problem) : finish(outline, () => this.#stop());
  }

  #start(points, onPick) {
    if (this.#map.held) throw new Error("Finish or cancel what you are doing on the map first.");
    this.#opener = document.activeElement;
    this.#points = points;
    this.#map.onPick = onPick;
    this.#map.hold(true);
    this.#map.node.scrollIntoView({ block: "nearest" });
    this.#map.surface.focus();
  }

  #prompt(text, ...buttons) {
    this.#map.prompt(el("span", {}, text), buttons, button("Cancel", () => this.#stop()));
    this.#map.redraw({ still: false });
  }

  #setHandles(handles) {
    for (const remove of this.#handles) remove();
    this.#handles = handles;
  }

  #stop() {
    this.#points = [];
    this.#closed = false;
    this.#setHandles([]);
    this.#map.onPick = () => {};
    this.#map.hold(false);
    this.#map.prompt();
    this.#map.redraw({ still: false });
    (this.#opener?.isConnected ? this.#opener : this.#map.surface).focus();
  }
}
