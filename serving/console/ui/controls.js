// Buttons, fields, forms and dialogs.

import { message, row, toast } from "./blocks.js";
import { el, fill } from "./dom.js";
import { count } from "./format.js";

// The second half of a double tap would land on whatever the first has put in that spot, or repeat it.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

/** An event handler that ignores its control while it runs, and shows its failure. */
export function guarded(work, fail = (error) => toast(error.message, "bad")) {
  return async (event) => {
    const control = event.currentTarget;
    event.preventDefault();
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    try {
      await work(event);
    } catch (error) {
      if (error.name !== "AbortError") fail(error);
    } finally {
      control.ariaBusy = null;
    }
  };
}

export const button = (text, work, kind = "", properties = {}) =>
  el(`button.${kind}`, { type: "button", onclick: guarded(work), ...properties }, text);

/** A small button in a list, which a screen reader names with its subject. */
export const action = (verb, subject, work) => button(verb, work, "quiet", { "aria-label": `${verb} ${subject}` });

export const submit = (text, kind = "primary") => el(`button.${kind}`, {}, text);

export const field = (label, control) => el("label.field", {}, el("span", {}, label), control);

export const textInput = (name, value, properties) => el("input", { name, value, autocapitalize: "none", ...properties });

export const nameInput = (name, value, properties) =>
  textInput(name, value, { required: true, maxlength: 200, pattern: ".*\\S.*", title: "A name cannot be blank.", ...properties });

export const numberInput = (name, value, properties) =>
  el("input", { name, value, type: "number", step: "any", required: true, ...properties });

const option = ([value, text], chosen) => el("option", { value, selected: value === chosen }, text);

/** Each option is [value, text]. */
export const select = (options, chosen, properties) => el("select", properties, options.map((one) => option(one, chosen)));

/** Renews a select's options. What is chosen stays, even if it is no longer among them. */
export function setOptions(control, options, chosen = control.value) {
  const all = chosen && !options.some(([value]) => value === chosen) ? [...options, [chosen, chosen]] : options;
  const shown = [...control.options].map(({ value, textContent }) => [value, textContent]);
  if (JSON.stringify(shown) !== JSON.stringify(all)) fill(control, all.map((one) => option(one, chosen))); // or it would close
}

export const checkbox = (label, checked, properties) =>
  el("label.check", {}, el("input", { type: "checkbox", checked, ...properties }), label);

/** `work` is given the form's values by name. Its failure shows under the form. */
export function form(work, ...children) {
  const failure = el("p.problem", { role: "alert" });
  const send = () => {
    fill(failure);
    return work(Object.fromEntries(new FormData(node)), node);
  };
  const node = el("form.stack", { onsubmit: guarded(send, (error) => fill(failure, message(error.message))) }, children, failure);
  return node;
}

export function dialog(title, ...children) {
  const node = el("dialog", { "aria-label": title, onclose: () => node.remove() }, el("h2", {}, title), children);
  document.body.append(node);
  node.showModal();
  return node;
}

/**
 * A form in a dialog, which closes once `work` has gone through. Pages change under an open dialog, so `work` must
 * act on what the title names, as it was when the dialog opened.
 */
export function ask(title, verb, work, ...children) {
  const send = async (values) => {
    await work(values);
    node.close();
  };
  const node = dialog(title, form(send, children, row(submit(verb), button("Cancel", () => node.close()))));
  return node;
}

/** A list that shows `step` items at first, and says how many more it has. */
export function longList(step, draw) {
  const node = el("div.list");
  let listed = step;
  const show = (items) => {
    const showMore = () => {
      listed += 4 * step;
      show(items);
    };
    const rest = items.length - listed;
    fill(node, items.slice(0, listed).map(draw), rest > 0 && button(`Show more (${count(rest)} left)`, showMore, "quiet", { "data-key": "more" }));
  };
  return { node, show };
}
