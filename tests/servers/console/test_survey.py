"""Surveying by tapping, on a phone."""

import re
import time

from playwright.sync_api import expect

SCAN = {"scans": [{"device": "cart", "rssi": {"aa:bb:cc:00:00:01": -60}}]}


def visits_of(site):
    return site("GET", "visits")["visits"]


def walk(tab, site, *spots):
    """Taps each spot, a second or more apart, while the device sends scans."""
    for x, y in spots:
        tab.get_by_role("application").tap(position={"x": x, "y": y})
        tapped_s = time.time()
        tab.until(lambda: site("POST", "scans", SCAN) and time.time() > tapped_s + 0.7)  # noqa: B023


def test_a_walk_survives_leaving_and_reloading_and_keeps_the_servers_time(console, site):
    tab = console(site, "survey", phone=True, clock_s=time.time() - 3600)
    tab.sees("Nothing to survey with")
    site("POST", "scans", SCAN)
    tab.skip(5)
    tab.get_by_label("How").select_option("walk")
    tab.locator("input[name=floor]").fill("1")  # which has no plan
    tab.keyboard.press("Tab")
    walk(tab, site, (60, 150), (150, 150), (150, 240))
    tab.press("Undo tap")
    walk(tab, site, (250, 150))
    tab.sees(re.compile(r"\b[1-9]\d* scans?"))
    expect(tab.get_by_label("How")).to_be_disabled()
    tab.visit("Live")
    tab.sees("The walk that you are recording is not saved")
    tab.confirm("Cancel")
    assert tab.url.endswith("/survey")
    tab.reload()
    tab.press("Save it")
    tab.sees("1 visit, 1 new")
    tab.assert_fits()
    [visit] = visits_of(site)
    xs, ys, floors = ([point["truth"][key] for point in visit["waypoints"]] for key in ("x", "y", "floor"))
    assert floors == [1, 1, 1] and len(set(ys)) == 1 and xs == sorted(xs)
    assert abs(visit["waypoints"][0]["time"] - time.time()) < 600

    tab.press(re.compile("^Walk from .*floor 1.*cart"))
    tab.press("Remove waypoint 2")
    tab.confirm("Remove")
    expect(tab.get_by_role("dialog")).to_have_count(0)
    [shorter] = visits_of(site)
    assert shorter["waypoints"] == visit["waypoints"][::2]


def test_every_visit_is_listed_and_a_double_tap_undoes_one(console, site):
    site("POST", "scans", SCAN)
    for n in range(12):
        start_s = time.time() - 1000 + 30 * n
        waypoints = [{"time": start_s + after_s, "truth": {"x": n, "y": 1, "floor": 0}} for after_s in (0, 20)]
        scans = [{"time": start_s + 1, "rssi": SCAN["scans"][0]["rssi"]}]
        site("POST", "visits", {"id": f"stay-{n}", "device": "cart", "waypoints": waypoints, "scans": scans})
    tab = console(site, "survey")
    tab.press("Show more (2 left)")
    undo = tab.get_by_role("button", name="Undo the visit")
    undo.nth(11).dblclick()
    expect(tab.get_by_role("dialog")).to_contain_text("Stay at 0.0, 1.0 · floor 0")
    tab.button("Undo visit").dblclick()
    expect(undo).to_have_count(11)
    assert {visit["id"] for visit in visits_of(site)} == {f"stay-{n}" for n in range(1, 12)}


def test_a_plan_with_no_scale_cannot_be_tapped(console, site):
    site.add_plan(metres_per_px=None)
    site("POST", "scans", SCAN)
    tab = console(site, "survey")
    tab.sees("has no scale yet")
    tab.pick((300, 300))
    expect(tab.get_by_label("How")).to_be_enabled()  # it is not while a visit is being recorded
    expect(tab.button("Cancel")).to_have_count(0)
