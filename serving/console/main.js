// Signs in, draws the bar, and shows the page that the address names: #/SITE/PAGE.

import { call, siteApi } from "./server/api.js";
import { button, el, empty, fill, select } from "./ui/dom.js";
import { setServerTime } from "./ui/format.js";
import { healthPage } from "./health/page.js";
import { livePage } from "./live/page.js";
import { modelsPage } from "./models/page.js";
import { setupPage } from "./setup/page.js";
import { signInPage } from "./shell/signin.js";
import { sitesPage } from "./shell/sites.js";
import { surveyPage } from "./survey/page.js";

const PAGES = {
  live: ["Live", livePage],
  survey: ["Survey", surveyPage],
  models: ["Models", modelsPage],
  health: ["Health", healthPage],
  setup: ["Set-up", setupPage],
};
const [bar, main] = ["bar", "view"].map((id) => document.getElementById(id));
let leaving = new AbortController();
let arriving = true;

function leave() {
  leaving.abort();
  leaving = new AbortController();
  for (const open of document.querySelectorAll("dialog")) open.close();
  // A page that is still loading when it is left draws into a view that is no longer shown.
  return [fill(main, el("div.view")).firstChild, leaving.signal];
}

function signIn(problem) {
  fill(bar);
  document.title = "Sign in · radiofix";
  signInPage(leave()[0], problem, show);
}

async function show() {
  const [view, signal] = leave();
  const [address, code] = location.hash.slice(1).split("?code=");
  try {
    if (code) {
      history.replaceState(null, "", `#${address}`);
      await call("POST", "session", { code });
    }
    const session = await call("GET", "session", undefined, signal);
    setServerTime(session.time);
    const { sites } = await call("GET", "sites", undefined, signal);
    const [, name, wanted, part] = address.split("/");
    const site = name || (arriving && sites.length === 1 ? sites[0].name : "");
    const page = Object.hasOwn(PAGES, wanted) ? wanted : "live";
    arriving = false;
    if (site && !name) history.replaceState(null, "", `#/${site}/${page}`); // or "All sites" would be no change of address
    drawBar(session, sites, site, page);
    document.title = `${site ? `${PAGES[page][0]} · ${site}` : "Sites"} · radiofix`;
    const context = {
      site, part, session, signal,
      api: siteApi(site, signal),
      admin: session.grant.role === "admin",
      runsJobs: session.runs_jobs,
      link: (text, to, kind = "") => el(`a.button.${kind}`, { href: `#/${site}/${to}` }, text),
    };
    await (site ? PAGES[page][1](view, context) : sitesPage(view, context, sites));
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) return signIn(code && error.message);
    const allSites = el("a.button", { href: "#/" }, "All sites");
    fill(view, empty("This page could not be shown", error.message, button("Try again", show, "primary"), allSites));
    if (error.status === undefined) throw error;
  }
}

function drawBar(session, sites, site, page) {
  const change = (event) => (location.hash = event.target.value ? `/${event.target.value}/${page}` : "/");
  const choices = [["", "All sites"], ...sites.map(({ name }) => [name, name])];
  const tab = ([key, [text]]) => el("a", { href: `#/${site}/${key}`, "aria-current": key === page && "page" }, text);
  const signOut = async () => (await call("DELETE", "session"), signIn());
  fill(
    bar,
    el("a.brand", { href: "#/", "aria-label": "All sites" }, el("img", { src: "/console/icon.svg", alt: "" }), "radiofix"),
    site && select(choices, site, { "aria-label": "Site", onchange: change }),
    site && el("nav", { "aria-label": "Pages" }, Object.entries(PAGES).map(tab)),
    el("span.who", {}, [session.grant.name, session.grant.role].filter(Boolean).join(" · ")),
    button("Sign out", signOut, "quiet"),
  );
}

addEventListener("hashchange", show);
addEventListener("signedout", () => signIn("The session has ended. Sign in again."));
show();
