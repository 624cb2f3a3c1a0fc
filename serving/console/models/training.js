// Models: starting a training, with a method's settings to choose from.

import { call } from "../server/api.js";
import { note, problem } from "../ui/blocks.js";
import { ask, button, checkbox, field, select, textInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";

export function trainingButtons(context, { champion }, start) {
  return [
    button(champion ? "Retrain now" : "Train a model", () => start({ kind: champion ? "retrain" : "train" }), "primary"),
    button("Train with options", () => askForOptions(context, start)),
  ];
}

function askForOptions({ session, signal }, start) {
  const methods = [["", "The best for this survey"], ...session.value.methods.map((name) => [name, name])];
  const method = select(methods, "", { onchange: () => showSettings(method.value) });
  const settings = el("div.settings");
  let known;
  const showSettings = async (name) => {
    fill(settings, name && note("Reading its settings…"));
    try {
      known ??= name ? (await call("GET", "methods", undefined, signal)).methods : undefined;
      if (name && name === method.value) fill(settings, known[name].map(settingField));
    } catch (error) {
      if (!signal.aborted) fill(settings, problem(error.message));
    }
  };
  const send = ({ promote }) => {
    const changed = [...settings.querySelectorAll("[data-setting]")].filter((control) => control.value.trim());
    const values = Object.fromEntries(changed.map((control) => [control.dataset.setting, control.value.trim()]));
    return start({ kind: "train", model: method.value || null, settings: values, promote: Boolean(promote) });
  };
  ask("Train with options", "Train", send, field("Method", method), settings, checkbox("Promote it if it passes the gate", true, { name: "promote" }));
}

/** A field that is left empty keeps the default that it shows. */
function settingField({ name, default: usual, type, choices }) {
  const options = choices ?? (type === "bool" ? ["true", "false"] : undefined);
  const numeric = { int: { type: "number", step: 1 }, float: { type: "number", step: "any" } }[type];
  return field(name, options
    ? select([["", `${usual} (default)`], ...options.map((one) => [one, one])], "", { "data-setting": name })
    : textInput(null, "", { "data-setting": name, placeholder: usual === "null" ? "automatic" : usual, ...numeric }));
}
