// Models: promoting and rolling back. Each order names the champion that the user saw, and fails if that has changed.

import { note } from "../ui/blocks.js";
import { ask, button, checkbox, field, textInput } from "../ui/controls.js";

const sentence = (text) => text.trim().replace(/[^.!?]$/, "$&."); // the gate's reasons follow it
const reasonField = () => field("Why, for the audit trail", textInput("reason", "", { maxlength: 999, autocapitalize: null }));
const NO_CHAMPION = 0;

export function promoteButton(models, { version }, start) {
  const champion = models.champion?.version ?? NO_CHAMPION;
  const send = ({ reason, force }) => start({ kind: "promote", version, champion, reason: sentence(reason), force: Boolean(force) });
  const replaces = champion ? `, in the place of version ${champion}. You can roll back` : "";
  const confirm = () => ask(`Promote version ${version}?`, "Promote", send,
    note(`If it passes the gate, it is served within seconds${replaces}.`), reasonField(), checkbox("Skip the gate", false, { name: "force" }));
  return button(`Promote version ${version}`, confirm, "primary");
}

export function rollBackButton(models, start) {
  const [version, champion] = [models.registry.rollback_to, models.champion?.version ?? NO_CHAMPION];
  const send = ({ reason }) => start({ kind: "rollback", version, champion, reason: sentence(reason) });
  const confirm = () => ask(`Roll back to version ${version}?`, "Roll back", send,
    champion > 0 && note(`It is served within seconds, in the place of version ${champion}.`), reasonField());
  return version && button(`Roll back to version ${version}`, confirm);
}
