// Asks for points on the map, by click or by keyboard.

import { button, el } from "../ui/dom.js";

const CLOSE_PX = 12;

export class Picker {
  points = [];

  constructor(map) {
    this.map = map;
    map.node.addEventListener("keydown", (event) => event.key === "Escape" && this.#stop(true));
  }

  /** One point for each prompt. `done` is given them, and gives the dialog that they stay drawn under. */
  some(prompts, done) {
    this.#start(() => (this.points.length < prompts.length ? this.#prompt(prompts[this.points.length]) : this.#finish(done)));
  }

  /** The corners of a shape, until the first is picked again or Finish is pressed. */
  outline(done) {
    const undo = button("Undo", () => (this.points.pop(), step()));
    const finish = button("Finish", () => this.#finish(done), "primary");
    const step = () => {
      const [first, last] = [this.points[0], this.points.at(-1)];
      if (this.points.length > 3 && Math.hypot(first.x - last.x, first.y - last.y) * this.map.scale < CLOSE_PX) {
        this.points.pop();
        return this.#finish(done);
      }
      this.#prompt("Pick each corner, in order.", this.points.length > 2 && finish, this.points.length > 0 && undo);
    };
    this.#start(step);
  }

  #start(step) {
    this.opener = document.activeElement;
    this.points = [];
    this.map.onPick = (point) => (this.points.push(point), step());
    step();
    this.map.node.scrollIntoView({ block: "nearest" });
    this.map.surface.focus();
  }

  #prompt(text, ...buttons) {
    this.map.prompt(el("span", {}, text), buttons, button("Cancel", () => this.#stop(true)));
    this.map.redraw({ still: false });
  }

  #finish(done) {
    this.#stop(false);
    const dialog = done(this.points);
    if (dialog instanceof HTMLDialogElement) dialog.addEventListener("close", () => this.#stop(true));
    else this.#stop(true);
  }

  #stop(forget) {
    this.map.onPick = () => {};
    this.map.prompt();
    this.map.redraw({ still: false });
    if (forget) {
      this.points = [];
      (this.opener?.isConnected ? this.opener : this.map.surface).focus();
    }
  }
}
