// Making and replacing elements. Text only ever becomes text nodes, so no name can run as markup.

export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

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
  node.classList.add(...classes.filter(Boolean));
  return node;
}

export const svg = (tag, properties, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

// A button that is replaced between its press and its release would lose the click, so such a change waits.
let pressed;
const postponed = new Map();
addEventListener("pointerdown", (event) => (pressed = event.target.closest?.("button, a")), true);
for (const release of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(release, () => {
    pressed = undefined;
    setTimeout(() => [...postponed].forEach(([node, children]) => fill(node, children)));
  }, true);
}

/** Replaces a node's children. Its tables stay scrolled, and the focus stays on the control of the same name. */
export function fill(node, ...children) {
  postponed.delete(node);
  if (pressed && node.contains(pressed)) {
    postponed.set(node, children);
    return node;
  }
  const focused = node !== document.activeElement && node.contains(document.activeElement) && document.activeElement;
  const scrolled = [...node.querySelectorAll(".scroll")].map((one) => [one.scrollLeft, one.scrollTop]);
  node.replaceChildren(...present(children));
  node.querySelectorAll(".scroll").forEach((one, at) => scrolled[at]?.some(Boolean) && one.scrollTo(...scrolled[at]));
  if (focused) {
    const name = (control) => control.dataset.key ?? control.ariaLabel ?? control.textContent;
    const same = (one) => one.tagName === focused.tagName && name(one) === name(focused);
    const controls = [...node.querySelectorAll("a, button, input, select, summary, [tabindex]")];
    (focused.isConnected ? focused : controls.find(same))?.focus({ preventScroll: true });
  }
  return node;
}
