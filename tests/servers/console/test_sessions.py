"""Signing in and out, and what a reader is offered."""

import re

from playwright.sync_api import expect

from radiofix.db.connections import opened
from radiofix.settings import Settings
from radiofix.store.access.tokens import revoke_token


def test_signing_out_in_one_tab_ends_the_others_and_the_next_person_starts_afresh(console, new_tab, site, new_site):
    token, _ = site.token("reader")
    first = console(site, "live", token)
    expect(first.get_by_text("live", exact=True)).to_be_visible()
    assert token not in first.evaluate("JSON.stringify([document.cookie, location, localStorage, sessionStorage])")
    second = new_tab(first.url, beside=first)
    ended = []
    for ending in ("requestfinished", "requestfailed"):  # by the server, or by the page
        first.on(ending, lambda request: ended.append(request.url))
    second.press("Sign out")
    first.until(lambda: any("/stream" in url for url in ended))
    first.sees("The session has ended")
    assert not first.context.cookies() and site.name not in first.url + second.url

    other = new_site()
    second.sign_in(other.token("reader")[0])
    for tab in (first, second):
        expect(tab.page).to_have_url(re.compile(f"#/{other.name}/live$"))


def test_a_tab_leaves_its_site_when_a_link_signs_the_browser_in_as_someone_else(console, new_tab, site, new_site):
    first, other = console(site, "health", site.token("reader")[0]), new_site()
    headers = {"authorization": f"Bearer {other.token('reader')[0]}"}
    link = other.http.post("links", json={"url": first.url.replace(site.name, other.name)}, headers=headers).json()
    new_tab(link["url"], beside=first)
    expect(first.page).to_have_url(re.compile(f"#/{other.name}/live$"))


def test_a_reader_is_offered_no_change_and_is_signed_out_with_the_token(console, site, platform):
    site.add_plan()
    site("POST", "zones", {"name": "lab", "outline": [[0, 0], [4, 0], [4, 4]]})
    token, grant = site.token("reader")
    tab = console(site, "live", token)
    changes = re.compile("Train|Survey by|Set the|Enrol|Add |Draw|Remove|Set a|Set scale|Check now|Place|Get an")
    for name, shown in {
        "Live": "No model yet",
        "Survey": "Where more would help",
        "Models": "does not retrain",
        "Health": "No collectors",
        "Set-up": "The plan is",
    }.items():
        tab.visit(name)
        tab.sees(shown)
        expect(tab.locator("main").locator("a, button, label").filter(has_text=changes, visible=True)).to_have_count(0)
    with opened(Settings(platform.path)) as database:
        revoke_token(database, grant.id)
    tab.sees("The session has ended")


def test_a_phone_signs_in_by_its_link_over_tls_once(home, new_tab):
    token = home.run("token", "create", "--role", "admin")["token"]
    with home.start("serve", "--tls") as server:
        url = server.urls["api"].replace("127.0.0.1", "server.test")  # a name, as a phone would have it
        desk = new_tab(f"{url}/#/", ignore_https_errors=True)
        desk.sign_in(token)
        desk.get_by_label("Name").fill("hall")
        desk.press("Create site")
        desk.sees("Floor 0 has no plan")
        desk.visit("Survey")
        desk.press("Open on a phone")
        link = desk.locator("img.qr").get_attribute("alt")
        assert link.startswith("https://server.test:") and token not in link

        phone = new_tab(link, phone=True, ignore_https_errors=True)
        phone.sees("Nothing to survey with")
        [cookie] = phone.context.cookies()
        assert cookie["secure"] and cookie["httpOnly"] and phone.url == f"{url}/#/hall/survey"
        phone.visit("Live")
        expect(phone.get_by_text("live", exact=True)).to_be_visible()
        phone.visit("Models")
        phone.sees("This server runs no jobs")
        new_tab(link, ignore_https_errors=True).sees("used or expired")
        for tab in (desk, phone):
            tab.close()
