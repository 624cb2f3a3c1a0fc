"""The console in Chromium, against a real `radiofix up`."""

import re
import time
from contextlib import closing

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from radiofix import Client
from radiofix.collectors.upload.enrolment import redeem_code
from radiofix.db.connections import connect
from radiofix.settings import Settings
from radiofix.simulation.office import office_radio, office_walk
from radiofix.store.sites import Site, create_site, load_site
from radiofix.store.tokens import Role, create_token, revoke_token

PATIENCE_MS = 180_000  # jobs run at a low priority, so a busy machine starves them
PHONE = {"viewport": {"width": 360, "height": 720}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=alert(1)>"
PLAN = b"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 240 140" onload="alert(1)">
<script>alert(2)</script><rect width="240" height="140" fill="none" stroke="black"/></svg>"""
DEVICE_INK = """() => {
    const canvas = document.querySelectorAll("canvas")[1];
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [sum, count] = [0, 0];
    for (let at = 0; at < data.length / 4; at++) if (data[4 * at + 3]) (sum += at % canvas.width), count++;
    return count && sum / count / canvas.width;
}"""  # where across the map the moving layer has been drawn on, from 0 to 1

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def database(platform):
    with closing(connect(Settings(platform.path))) as database:
        yield database


@pytest.fixture
def sign_in(browser, platform):
    """Gives a page that is signed in. The test fails on a script error, an alert, a refusal by the policy or a call
    to another host."""
    faults, contexts, url = [], [], platform.urls["api"]

    def sign_in(token, address="", **options):
        contexts.append(browser.new_context(**options))
        contexts[-1].set_default_timeout(PATIENCE_MS)
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda call: call.url.startswith((url, "blob:", "data:")) or faults.append(call.url))
        page.goto(f"{url}/#/{address}")
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(f"{token}\n")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield sign_in
    for context in contexts:
        context.close()
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def visit(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def tab_to(page, control):
    expect(control).to_be_visible()
    for _ in range(40):
        if control.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {control}")


def assert_fits_a_phone(page):
    overflow = "[...document.querySelectorAll('html, main, aside')].map(node => node.scrollWidth - node.clientWidth)"
    assert not any(page.evaluate(overflow)), page.url


def test_from_a_new_site_through_training_and_promotion_to_rollback(sign_in, platform, office_files, eventually):
    page = sign_in(platform.token)
    page.get_by_role("link", name="All sites").click()
    page.get_by_label("Name").fill("tower")
    press(page, "Create site")

    page.get_by_label("Choose or drop a plan").set_input_files(
        {"name": "plan.svg", "mimeType": "image/svg+xml", "buffer": PLAN}
    )
    expect(page.get_by_text("Pick one end")).to_be_visible()
    for x in (200, 600):
        page.get_by_role("application").click(position={"x": x, "y": 300})
    page.keyboard.type("12\n")  # the picks span half of the plan
    expect(page.get_by_text(re.compile(r"The plan is 2[34]\.\d\sm by 1[34]\.\d\sm"))).to_be_visible()

    page.get_by_text("Survey files", exact=True).click()
    page.get_by_label("Choose or drop survey files").set_input_files(sorted(office_files.iterdir())[:8])
    expect(page.locator(".job")).to_contain_text("24 anchors; 8 new tracks")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Data Docs").click()
    report.value.get_by_role("link", name="readings").click()
    expect(report.value.get_by_text("Succeeded")).to_be_visible()
    report.value.close()

    page.get_by_role("link", name="Next: train a model").click()
    for settings, outcome in (("k=1", "Version 1 is now the champion"), ("k=8", "Version 2 is not promoted")):
        press(page, "Train with options")
        page.get_by_label("Method").select_option("wknn")
        page.get_by_label("Settings").fill(settings)
        page.get_by_label("Promote it if").set_checked(settings == "k=1")
        press(page, "Train")
        expect(page.locator(".job")).to_contain_text(outcome)
    expect(page.get_by_role("heading", name="Version 2 beside the champion, version 1")).to_be_visible()
    expect(page.get_by_role("heading", name="The gate passes it")).to_be_visible()
    expect(page.locator(".chart polyline")).to_have_count(2)
    expect(page.get_by_role("application", name="Error map")).to_have_count(2)
    press(page, "Promote version 2")
    page.keyboard.type("more neighbours\n")
    expect(page.locator(".trail")).to_contain_text("more neighbours")

    with Client(platform.urls["api"], platform.token) as client:
        eventually(lambda: client.locate("tower", []).model.version == 2)
        walk = office_walk(office_radio(), np.random.default_rng(9), 400)
        visit(page, "Live")
        for name in ("Radius", "Trails"):
            page.get_by_label(name).uncheck()
        for left_m, seen in ((2, "ink < 0.3"), (20, "ink > 0.7")):
            there = (at.floor == 0 and left_m < at.x < left_m + 2 for at in walk.truth)
            scans = [scan for scan, is_there in zip(walk.scans(MARKUP), there, strict=True) if is_there][:6]
            client.send("tower", [msgspec.structs.replace(scan, time=None) for scan in scans])
            eventually(
                lambda seen=seen: page.evaluate(f"() => {{ const ink = ({DEVICE_INK})(); return ink && {seen} }}")
            )
        page.get_by_role("searchbox").fill("nobody")
        expect(page.get_by_text("Nothing matches")).to_be_visible()
        page.get_by_role("searchbox").fill("<IMG")
        page.get_by_role("button", name=MARKUP).click()
        expect(page.get_by_text("90% within")).to_be_visible()
        press(page, "Replay history")
        page.get_by_role("slider").press("End")
        expect(page.get_by_role("button", name=MARKUP)).to_be_visible()

        visit(page, "Health")
        press(page, "Check now")
        expect(page.get_by_text("too few places to tell")).to_be_visible()
        expect(page.get_by_role("cell", name="scans", exact=True)).to_be_visible()

        visit(page, "Models")
        page.get_by_label("When drift is found").check()
        press(page, "Save schedule")
        expect(page.locator("#toast")).to_contain_text("tower retrains its champion on drift")
        press(page, "Roll back to version 1")
        press(page, "Roll back")
        expect(page.locator(".trail")).to_contain_text("Version 2 is rolled back")
        eventually(lambda: client.locate("tower", []).model.version == 1)

    phone = sign_in(platform.token, "tower/live", **PHONE)
    for name, shown in {
        "Live": MARKUP,
        "Models": "Where version 1",
        "Health": "places",
        "Set-up": "The plan is",
    }.items():
        visit(phone, name)
        expect(phone.get_by_text(shown).first).to_be_visible()
        assert_fits_a_phone(phone)
    visit(phone, "Models")
    expect(phone.get_by_label("When drift is found")).to_be_checked()


def test_a_zone_is_drawn_by_keyboard_alone(sign_in, platform):
    create_site(Settings(platform.path), Site(name="keys"))
    page = sign_in(platform.token, "keys/live")
    for control in (page.get_by_role("link", name="Set-up"), page.locator("summary", has_text="Zones")):
        tab_to(page, control)
        page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("button", name="Draw a zone"))
    page.keyboard.press("Enter")
    for key in ("Enter", "Shift+ArrowRight", "Enter", "Shift+ArrowUp", "Enter"):
        page.keyboard.press(key)
    tab_to(page, page.get_by_role("button", name="Finish"))
    page.keyboard.press("Enter")
    page.keyboard.type(f"{MARKUP}\n")
    expect(page.get_by_role("button", name=f"Remove {MARKUP}")).to_be_visible()
    [zone] = load_site(Settings(platform.path), "keys").zones
    (ax, ay), (bx, by), (cx, cy) = zone.outline
    assert zone.name == MARKUP and (ay, bx) == pytest.approx((by, cx), abs=0.1) and ax + 1 < bx and by + 1 < cy


def test_a_phone_surveys_by_tapping_and_can_undo(sign_in, platform, database):
    create_site(Settings(platform.path), Site(name="tapped"))
    walk = office_walk(office_radio(), np.random.default_rng(1), 10)
    scan = msgspec.structs.replace(walk.scans("cart")[0], time=None)
    with Client(platform.urls["api"], platform.token) as client:
        client.send("tapped", [scan])
        page = sign_in(platform.token, "tapped/survey", **PHONE)
        page.get_by_label("How").select_option("walk")
        page.get_by_role("application").tap(position={"x": 100, "y": 150})
        client.send("tapped", [scan])
        expect(page.get_by_text("1 scan")).to_be_visible()
    page.get_by_role("application").tap(position={"x": 250, "y": 150})
    press(page, "Finish")
    expect(page.get_by_text("1 new visit")).to_be_visible()
    assert_fits_a_phone(page)
    [(stored,)] = database.execute("SELECT visit FROM visits WHERE site = 'tapped'").fetchall()
    stored = msgspec.json.decode(stored)
    start, end = (waypoint["truth"] for waypoint in stored["waypoints"])
    assert [one["rssi"] for one in stored["scans"]] == [scan.rssi] and start["x"] + 5 < end["x"]
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("1 new visit")).to_be_hidden()


def test_a_pi_enrols_by_the_command_shown_and_the_survey_says_what_it_needs_first(sign_in, platform, tmp_path):
    create_site(Settings(platform.path), Site(name="enrolled"))
    page = sign_in(platform.token, "enrolled/setup/collectors")
    press(page, "Get an enrolment code")
    _, _, address, code, *_ = page.locator("pre").inner_text().split()
    redeem_code(Settings(tmp_path), address, code, MARKUP)
    visit(page, "Health")
    expect(page.get_by_role("row", name=MARKUP)).to_contain_text("not started")
    visit(page, "Survey")
    expect(page.get_by_text("No anchor is known yet")).to_be_visible()
    press(page, "Look for new anchors")
    expect(page.get_by_role("button", name="Stop looking")).to_be_visible()
    assert load_site(Settings(platform.path), "enrolled").discover_until_s > time.time() + 3000


def test_a_reader_only_looks_and_is_signed_out_with_the_token(sign_in, platform, database):
    create_site(Settings(platform.path), Site(name="viewed"))
    token, grant = create_token(database, Role.READER, "viewed")
    page = sign_in(token, "viewed/models")
    expect(page.get_by_text("This is a reader's session")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Train|Save"))).to_have_count(0)
    assert token not in page.evaluate("JSON.stringify([document.cookie, location, localStorage, sessionStorage])")
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_focused()
    assert not page.context.cookies()

    page = sign_in(token)  # which goes straight to its only site
    page.get_by_role("link", name="All sites").click()
    page.get_by_role("link", name="viewed").click()
    expect(page.get_by_text("live", exact=True)).to_be_visible()
    revoke_token(database, grant.id)
    expect(page.get_by_text("The session has ended")).to_be_visible()
