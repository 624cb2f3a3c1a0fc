// Building blocks. Text only ever becomes text nodes, so no name can run as markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

/** el("p.note", {title: "…"}, "text", child) */
export function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = build(document.createElement(tag), properties, children);
  for (const name of classes) if (name) node.classList.add(name);
  return node;
}

export const svg = (tag, properties, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

/** Replaces a node's children. The keyboard's focus stays on the control of the same name, if there is one. */
export function fill(node, ...children) {
  const name = (control) => control.dataset.key ?? control.ariaLabel ?? control.textContent;
  const focused = node !== document.activeElement && node.contains(document.activeElement) && document.activeElement;
  node.replaceChildren(...present(children));
  if (focused) {
    const same = (one) => one.tagName === focused.tagName && name(one) === name(focused);
    const controls = [...node.querySelectorAll("a, button, input, select, summary, [tabindex]")];
    (focused.isConnected ? focused : controls.find(same))?.focus({ preventScroll: true });
  }
  return node;
}

/** A message, with what it has in backticks set as code. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", {}, part) : part));

export const note = (text, ...more) => el("p.note", {}, prose(text), more);
export const badge = (text, tone = "") => el(`span.badge.${tone}`, {}, text);
export const row = (...children) => el("div.row", {}, children);
export const card = (title, ...children) => el("section.card", {}, title && el("h2", {}, title), children);
export const field = (label, control) => el("label.field", {}, el("span", {}, label), control);
export const outLink = (text, href) => el("a.out", { href, target: "_blank", rel: "noopener" }, text);
export const stat = (label, value) => el("div.stat", {}, el("b", {}, value), el("span", {}, label));
export const more = (summary, ...children) => el("details", {}, el("summary", {}, summary), el("div.stack", {}, children));

export const numberInput = (name, value, properties) =>
  el("input", { name, value, type: "number", step: "any", required: true, ...properties });

export const select = (options, chosen, properties) =>
  el("select", properties, options.map(([value, text]) => el("option", { value, selected: value === chosen }, text)));

export const checkbox = (label, checked, properties) =>
  el("label.check", {}, el("input", { type: "checkbox", checked, ...properties }), label);

export const empty = (title, text, ...actions) =>
  el("div.empty", {}, el("h3", {}, title), note(text), present(actions).length > 0 && row(actions));

export function table(header, rows) {
  const head = el("thead", {}, el("tr", {}, header.map((text) => el("th", { scope: "col" }, text))));
  const body = rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell ?? "–"))));
  return el("div.scroll", { tabindex: 0 }, el("table", {}, head, el("tbody", {}, body)));
}

let toastTimer;
export function toast(text, tone = "good") {
  const box = document.getElementById("toast");
  fill(box, el(`p.${tone}`, { onclick: () => fill(box) }, prose(text)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), tone === "bad" ? 12000 : 4000);
}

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

export const submit = (text, kind = "primary") => el(`button.${kind}`, {}, text);

/** `work` is given the form's values by name. Its failure shows under the form. */
export function form(work, ...children) {
  const problem = el("p.problem", { role: "alert" });
  const send = () => (fill(problem), work(Object.fromEntries(new FormData(node))));
  const node = el("form.stack", { onsubmit: guarded(send, (error) => fill(problem, prose(error.message))) }, children, problem);
  return node;
}

export function dialog(title, ...children) {
  const node = el("dialog", { "aria-label": title, onclose: () => node.remove() }, el("h2", {}, title), children);
  document.body.append(node);
  node.showModal();
  return node;
}

/** A form in a dialog, which closes once `work` has gone through. */
export function ask(title, verb, work, ...children) {
  const send = async (values) => (await work(values), node.close());
  const node = dialog(title, form(send, children, row(submit(verb), button("Cancel", () => node.close()))));
  return node;
}
