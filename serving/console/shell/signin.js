import { call } from "../server/api.js";
import { card, el, field, fill, form, note, submit } from "../ui/dom.js";

export function signInPage(view, problem, done) {
  const token = el("input", { name: "token", type: "password", required: true, autocomplete: "current-password" });
  const send = async () => {
    try {
      await call("POST", "session", { token: token.value.trim() });
    } catch (error) {
      throw [401, 422].includes(error.status) ? new Error("That token is unknown or revoked. Make a new one.") : error;
    }
    await done();
  };
  const brand = el("h1.brand", {}, el("img", { src: "/console/icon.svg", alt: "" }), "radiofix");
  const help = note("To make a token, run this on the server: `radiofix token create --role admin`");
  const fields = form(send, field("Token", token), submit("Sign in"));
  fill(view, el("div.door", {}, card(null, brand, problem && el("p.problem", {}, problem), fields, help)));
  token.focus();
}
