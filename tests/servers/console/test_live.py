"""The live map, at a site of 300 devices."""

import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from radiofix.simulation.office import office_radio, office_walk

MARKUP = "<img src=x onerror=alert(1)>"
BEACON = "ibeacon:f7826da6-4fa2-4e98-8024-bc5b71e0893e:100:17"
WALK_S = 555
DEVICE_INK = """() => {
    const canvas = document.querySelectorAll("canvas")[1];
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [sum, count] = [0, 0];
    for (let at = 0; at < data.length / 4; at++) if (data[4 * at + 3]) (sum += at % canvas.width), count++;
    return { across: count && sum / count / canvas.width, share: count / (data.length / 4) };
}"""  # where on the map the moving layer has been drawn on, and how much of it, from 0 to 1
# Sets the replay's slider to each second in turn, and reads the chosen device's card.
CARD_AT = """(seconds) => seconds.map((second) => {
    const slider = document.querySelector("input[type=range]");
    slider.value = second;
    slider.dispatchEvent(new Event("input"));
    return [".chosen p", ".floors [aria-pressed=true]"].map((part) => document.querySelector(part).textContent);
})"""


@pytest.fixture(scope="module")
def walk():
    return office_walk(office_radio(), np.random.default_rng(9), WALK_S)


@pytest.fixture(scope="module")
def ward(platform, new_site, office_files, walk, eventually):
    """`pump-1` fell silent ten minutes ago, after a walk. `send` puts devices at steps of that walk now."""
    platform.run("train", "ward", office_files, "--model", "wknn")
    ward, heard = new_site("ward"), [scan.rssi for scan in walk.scans("pump-1")]
    eventually(lambda: ward.http.get("sites/ward").json().get("model"))
    ward.started_s = int(time.time()) - 600 - WALK_S
    scans = [{"device": "pump-1", "time": ward.started_s + n, "rssi": rssi} for n, rssi in enumerate(heard)]
    ward("POST", "scans", {"scans": scans, "sent": time.time()})
    ward.send = lambda steps: ward("POST", "scans", {"scans": [{"device": one, "rssi": heard[n]} for one, n in steps]})
    ward.crowd = [(name, n) for n, name in enumerate([MARKUP, BEACON, *(f"pump-{n}" for n in range(2, 299))])]
    ward.send(ward.crowd)
    return ward


def live_badge(tab):
    return tab.locator("aside .heading .badge").first


def test_a_stale_device_is_found_among_300_and_its_card_opens_in_sight(console, ward):
    ward.send(ward.crowd)
    tab = console(ward, "live", phone=True)
    tab.sees(re.compile(r"30\d devices"))
    tab.get_by_role("searchbox").fill("Pump-1")
    expect(tab.locator("aside .item").first).to_contain_text(re.compile(r"^pump-1stale"))
    tab.get_by_role("searchbox").fill("")
    tab.press(re.compile(r"^pump-45\b"))
    expect(tab.get_by_role("heading", name="pump-45")).to_be_in_viewport()
    expect(tab.get_by_text("90% within")).to_be_in_viewport()
    name = tab.get_by_text(BEACON)
    assert name.evaluate("node => node.scrollWidth <= node.parentNode.clientWidth")
    tab.assert_fits()

    colleague = console(ward, tab.url.partition("/ward/")[2], ward.token("reader")[0])
    expect(colleague.get_by_role("heading", name="pump-45")).to_be_visible()
    colleague.press("Close")
    assert 0 < colleague.until(lambda: colleague.evaluate(DEVICE_INK)["share"]) < 0.1  # radii would cover it all
    colleague.get_by_role("searchbox").fill("nobody")
    colleague.sees("Nothing matches")


def test_a_device_is_drawn_where_it_is_and_goes_when_it_is_erased(console, ward, walk):
    tab = console(ward, "live")
    tab.get_by_role("searchbox").fill("runner")
    for name in ("Radius", "Trails"):
        tab.get_by_label(name).uncheck()
    for left_m, least, most in ((2, 0.01, 0.35), (20, 0.65, 1)):
        steps = [n for n, at in enumerate(walk.truth) if at.floor == 0 and left_m < at.x < left_m + 2]
        ward.send([(f"runner-{left_m}", steps[1])])
        tab.until(lambda: least < tab.evaluate(DEVICE_INK)["across"] < most)  # noqa: B023
        ward("DELETE", f"devices/runner-{left_m}")
        tab.sees("Nothing matches")


def test_a_hung_connection_is_not_shown_as_live(console, ward, network):
    ward.send(ward.crowd)
    tab = console(ward, "live/pump-2", through=network.url, clock_s=time.time() + 86400)  # a wrong clock
    expect(live_badge(tab)).to_have_text("live")
    expect(tab.locator(".chosen")).to_contain_text(re.compile("just now|s ago|[1-2] min ago"))
    network.flowing.clear()
    tab.until(lambda: tab.skip(180) or live_badge(tab).inner_text() == "not live")
    tab.sees("Not up to date since")
    tab.sees(re.compile(r"(30\d) devices · \1 stale"))
    ward.send(ward.crowd)
    network.flowing.set()
    expect(live_badge(tab)).to_have_text("live")
    expect(tab.locator("#banner")).to_be_hidden()
    expect(tab.locator(".chosen")).not_to_contain_text("stale")


def test_pressing_live_while_a_replay_loads_leaves_the_map_live(console, ward):
    tab = console(ward, "live")
    held = tab.hold("**/history?*")
    tab.press("Replay history")
    tab.until(lambda: held)
    tab.press("Back to live")
    with tab.expect_event("requestfinished", lambda request: "/history" in request.url):
        held[0].continue_()
    tab.skip(2)
    expect(live_badge(tab)).to_have_text("live")
    tab.sees(re.compile(r"30\d devices"))


def test_a_day_of_replay_has_every_position_of_the_chosen_device_and_follows_it_across_floors(console, ward):
    stored = ward("GET", "devices/pump-1/history")["positions"]
    assert len(stored) == WALK_S and {at["floor"] for at in stored} == {0, 1}
    tab = console(ward, "live/pump-1")
    tab.route("**/pump-1/history?*", lambda route: route.continue_(url=route.request.url.replace("=20000", "=200")))
    tab.press("Replay history")
    tab.get_by_label("Length").select_option("24 h")
    tab.sees(f"all of its {WALK_S} positions. The others are thinned to one position every 14 min")
    shown = tab.evaluate(CARD_AT, [int(np.ceil(at["time"])) for at in stored])
    assert [(text.split(" · ")[0], int(floor)) for text, floor in shown] == [(at["zone"], at["floor"]) for at in stored]


def test_which_pumps_are_on_a_ward_where_one_was_last_and_how_long_it_stayed(console, ward, walk, eventually):
    wing = [[-5, -5], [12, -5], [12, 20], [-5, 20]]
    ward("POST", "zones", {"name": "ward 3", "outline": wing, "floor": 0})
    inside = next(n for n, at in enumerate(walk.truth) if at.floor == 0 and 2 < at.x < 6)
    outside = next(n for n, at in enumerate(walk.truth) if at.floor == 0 and at.x > 20)
    things = {
        "tag-a": ("Drip A", "drip", inside),
        "tag-b": ("Drip B", "drip", outside),
        "tag-c": ("Bed", "bed", inside),
    }
    heard = walk.scans("any")
    probe = {"tracks": [{"scans": [{"rssi": heard[inside].rssi}]}]}
    eventually(lambda: "ward 3" in ward("POST", "locate", probe)["positions"][0]["zones"])
    now_s = time.time()
    for device, (name, kind, step) in things.items():
        ward("PUT", f"devices/{device}", {"name": name, "type": kind})
        scans = [{"device": device, "time": now_s - ago_s, "rssi": heard[step].rssi} for ago_s in range(330, -1, -10)]
        ward("POST", "scans", {"scans": scans})
    tab = console(ward, "live")
    tab.get_by_label("Type", exact=True).select_option("drip")
    tab.get_by_text("Devices per zone").click()
    tab.press("ward 3 (1)")
    expect(tab.locator("aside button.item b")).to_have_text(["Drip A"])
    tab.press(re.compile("^Drip A"))
    tab.sees(re.compile(r"Here for [5-9] min"))

    zone = ward("GET", "devices/tag-a")["zone"]
    tab.get_by_role("link", name="Report", exact=True).click()
    expect(tab.get_by_role("row", name="ward 3")).to_contain_text(re.compile(r"[5-9] min"))
    with tab.expect_download() as download:
        tab.get_by_role("link", name="All stays as CSV").click()
    assert "Drip A" in (text := download.value.path().read_text()) and "Drip B" not in text

    tab.get_by_role("link", name="Drip A").click()
    ward("POST", "scans", {"scans": [{"device": "tag-a", "time": time.time() + n, "rssi": {}} for n in range(2)]})
    expect(tab.locator(".chosen")).to_contain_text(f"hears no known anchor · last at {zone} · floor 0")
    tab.press("Name it")
    tab.get_by_label("Name", exact=True).fill("Drip 12")
    tab.confirm("Save")
    expect(tab.get_by_role("heading", name="Drip 12")).to_be_visible()
