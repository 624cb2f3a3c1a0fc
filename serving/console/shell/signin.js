// The sign-in page.

import { card, note, problem } from "../ui/blocks.js";
import { field, form, submit } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { brand } from "./bar.js";
import { signIn } from "./session.js";

export function signInPage(view, reason, done) {
  const token = el("input", { name: "token", type: "password", required: true, autocomplete: "current-password" });
  const send = async () => {
    try {
      await signIn({ token: token.value.trim() });
    } catch (error) {
      throw [400, 401, 422].includes(error.status) ? new Error("That token is unknown or revoked. Make a new one.") : error;
    }
    await done();
  };
  fill(view, el("div.door", {}, card(null,
    el("h1.brand", {}, brand()),
    reason && problem(reason),
    form(send, field("Token", token), submit("Sign in")),
    note("To make a token, run this on the server: `radiofix token create --role admin`"))));
  token.focus();
}
