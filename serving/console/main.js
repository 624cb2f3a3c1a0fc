// Signs in, and shows the page that the address names.

import { healthPage } from "./health/page.js";
import { livePage } from "./live/page.js";
import { modelsPage } from "./models/page.js";
import { reportsPage } from "./reports/page.js";
import { call, siteApi } from "./server/api.js";
import { Feed, watch } from "./server/feed.js";
import { setupPage } from "./setup/page.js";
import { addressOf, readAddress, rewriteAddress } from "./shell/address.js";
import { drawBar, warnWhenOutdated } from "./shell/bar.js";
import { otherTabs, sessionFeed, signIn, signOut } from "./shell/session.js";
import { signInPage } from "./shell/signin.js";
import { sitesPage } from "./shell/sites.js";
import { surveyPage } from "./survey/page.js";
import { empty, problem } from "./ui/blocks.js";
import { button } from "./ui/controls.js";
import { el, fill } from "./ui/dom.js";
import { unsavedWork, whenSaved } from "./ui/unsaved.js";

const PAGES = {
  live: { title: "Live", draw: livePage },
  reports: { title: "Reports", draw: reportsPage },
  survey: { title: "Survey", draw: surveyPage },
  models: { title: "Models", draw: modelsPage },
  health: { title: "Health", draw: healthPage },
  setup: { title: "Set-up", draw: setupPage },
};
const TABS = Object.entries(PAGES).map(([key, { title }]) => [key, title]);

const [bar, banner, main] = ["bar", "banner", "view"].map((id) => document.getElementById(id));
let leaving = new AbortController();
let session; // the feed of whoever this tab is signed in as

/** Ends the page's feeds and streams. Gives the next page's view, and the signal that will end that. */
function leavePage() {
  leaving.abort();
  leaving = new AbortController();
  for (const open of document.querySelectorAll("dialog")) open.close();
  const view = el("div.view"); // a page that is still loading when it is left draws into one that is no longer shown
  fill(main, view);
  return [view, leaving.signal];
}

function showSignIn(reason) {
  fill(bar);
  document.title = "Sign in · radiofix";
  signInPage(leavePage()[0], reason, show);
}

/** Whoever signs in next starts from the list of sites, and not from the last person's page. */
function endSession(reason) {
  session = undefined;
  rewriteAddress(addressOf());
  fill(document.getElementById("toast"));
  showSignIn(reason);
}

async function show() {
  const [view, signal] = leavePage();
  const address = readAddress();
  try {
    if (address.code) {
      rewriteAddress(addressOf(address.site, address.page, address.part));
      session = undefined;
      await signIn({ code: address.code });
    }
    const context = await openContext(address, signal);
    const { title, draw } = context.site ? PAGES[context.page] : { title: "Sites", draw: sitesPage };
    const leave = () => whenSaved(() => signOut().then(() => endSession()));
    drawBar(bar, context, TABS, leave);
    document.title = [title, context.site, "radiofix"].filter(Boolean).join(" · ");
    await draw(view, context);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) return showSignIn(address.code && error.message);
    const allSites = el("a.button", { href: addressOf() }, "All sites");
    fill(leavePage()[0], empty("This page could not be shown", "", problem(error.message), button("Try again", show, "primary"), allSites));
    if (error.status === undefined) throw error;
  }
}

/** What every page is given. */
async function openContext(address, signal) {
  const before = session;
  const current = await sessionFeed(signal).loaded();
  const { id, role } = (before ?? current).value.grant;
  session = current;
  watch([current], () => {
    if (current.value.grant.id === id) return;
    endSession(); // another tab has signed in with another token
    show();
  });
  const sites = await new Feed(signal, 15, async () => (await call("GET", "sites", undefined, signal)).sites).loaded();
  const page = Object.hasOwn(PAGES, address.page) ? address.page : "live";
  let { site } = address;
  if (!site && !before && sites.value.length === 1) {
    site = sites.value[0].name;
    rewriteAddress(addressOf(site, page));
  }
  const admin = role === "admin";
  const link = (text, to, kind = "") => el(`a.button.${kind}`, { href: addressOf(site, ...to.split("/")) }, text);
  return {
    site, page, part: address.part, session, sites, signal, admin, link,
    api: siteApi(site, signal),
    adminLink: (...given) => admin && link(...given),
    setPart: (part) => signal.aborted || rewriteAddress(addressOf(site, page, part)),
  };
}

addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (!unsavedWork().length) return show();
  rewriteAddress(oldURL);
  whenSaved(() => location.assign(newURL));
});
addEventListener("signedout", () => session && endSession("The session has ended. Sign in again."));
otherTabs.addEventListener("message", () => (session && !session.signal.aborted ? session.refresh() : show()));
warnWhenOutdated(banner);
show();
