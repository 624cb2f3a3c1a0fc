"""Set-up: plans, zones, anchors and collectors."""

import re

import pytest
from playwright.sync_api import expect

from radiofix.collectors.upload.enrolment import redeem_code
from radiofix.settings import Settings

MARKUP = "<img src=x onerror=alert(1)>"
SVG = b"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 240 140" onload="alert(1)">
<script>alert(2)</script><rect width="240" height="140" fill="none" stroke="black"/></svg>"""
SQUARE = [[2, 2], [8, 2], [8, 8], [2, 8]]


def open_step(tab, title):
    tab.locator("summary", has_text=title).first.click()


def zones_of(site):
    return sorted((zone["name"], zone.get("floor", -1)) for zone in site("GET")["zones"])


def origin_m(plan):
    """Where the pinned pixel of an upright plan lies."""
    at = plan["placement"]
    across, down = at["origin_px"]
    return at["x"] + across * at["metres_per_px"], at["y"] + (plan["height_px"] - down) * at["metres_per_px"]


def test_nothing_is_placed_on_a_plan_before_its_scale_and_the_origin_outlasts_corrections(console, site):
    site.add_plan(floor=1)
    tab = console(site, "setup")
    tab.get_by_label("Floor", exact=True).and_(tab.locator("input")).fill("0")
    tab.keyboard.press("Tab")
    upload = tab.get_by_label("Choose or drop a plan")
    upload.set_input_files({"name": "plan.svg", "mimeType": "image/svg+xml", "buffer": SVG})
    tab.sees("Pick one end")
    expect(tab.button("Floor 1")).to_be_disabled()
    tab.press("Cancel")
    expect(tab.button("Set origin")).to_have_count(0)
    open_step(tab, "Zones")
    expect(tab.button("Draw a zone")).to_be_disabled()
    assert site("GET")["plans"][0]["placement"] is None

    open_step(tab, "Floor plan")
    tab.press("Set scale")
    tab.pick((200, 300), (600, 300))  # half of the plan
    tab.keyboard.type("12\n")
    tab.sees(re.compile(r"The plan is 2[34]\.\d\sm by 1[34]\.\d\sm"))
    tab.press("Set origin")
    tab.pick((500, 250))
    tab.get_by_label("x", exact=True).fill("100")
    tab.get_by_label("y", exact=True).fill("50")
    tab.confirm("Set origin")
    expect(tab.get_by_role("dialog")).to_have_count(0)
    tab.press("Set scale")
    tab.pick((200, 300), (600, 300))
    tab.keyboard.type("24\n")
    tab.sees(re.compile(r"The plan is 4[78]\.\d\sm"))
    assert origin_m(site("GET")["plans"][0]) == pytest.approx((100, 50), abs=0.01)

    upload.set_input_files(site.picture(100, 100))
    tab.sees("other proportions")
    tab.confirm("Cancel")
    upload.set_input_files(site.picture(480, 280))
    tab.confirm("Replace")
    plan = tab.until(lambda: (found := site("GET")["plans"][0])["width_px"] == 480 and found)
    assert origin_m(plan) == pytest.approx((100, 50), abs=0.02)


def test_zones_of_one_name_are_drawn_renamed_and_removed_one_at_a_time(console, site):
    site.add_plan()
    for floor in (None, 1):
        site("POST", "zones", {"name": "Toilet", "outline": SQUARE, "floor": floor})
    tab = console(site, "setup/zones")
    tab.press("Draw a zone")
    tab.pick((500, 200), (700, 400), (700, 200), (500, 380))
    tab.press("Finish")
    tab.sees("The outline crosses itself")
    tab.visit("Live")
    tab.confirm("Cancel")  # and the outline is still there to mend
    tab.press("Undo")
    tab.press("Finish")
    tab.keyboard.type("  \n")
    tab.get_by_label("Zone name").fill("Toilet")
    tab.sees("Both stay")
    tab.confirm("Save zone")
    expect(tab.get_by_role("dialog")).to_have_count(0)
    assert zones_of(site) == [("Toilet", -1), ("Toilet", 0), ("Toilet", 1)]

    tab.press("Toilet every floor")
    tab.press("Remove Toilet")
    tab.confirm("Remove")
    expect(tab.button("Toilet every floor")).to_have_count(0)
    tab.press("Toilet floor 0")
    tab.press("Rename Toilet")
    tab.get_by_label("Zone name").fill("Store")
    tab.confirm("Save zone")
    expect(tab.button("Store floor 0")).to_be_visible()
    assert zones_of(site) == [("Store", 0), ("Toilet", 1)]


def test_a_zones_corners_are_dragged_and_a_change_made_meanwhile_is_not_overwritten(console, site):
    site.add_plan()
    site("POST", "zones", {"name": "lab", "outline": SQUARE, "floor": 0})
    tab = console(site, "setup/zones")
    tab.press("lab floor 0")
    tab.press("Move corners of lab")
    tab.button("Corner 3").hover()
    tab.mouse.down()
    tab.mouse.move(600, 300, steps=4)
    tab.mouse.up()
    tab.press("Save")
    expect(tab.button("Corner 3")).to_have_count(0)
    [zone] = site("GET")["zones"]
    assert [zone["outline"][at] for at in (0, 1, 3)] == [[2, 2], [8, 2], [2, 8]] and zone["outline"][2][0] > 14

    tab.press("lab floor 0")
    tab.press("Rename lab")
    site("POST", "zones", {"name": "lab", "outline": SQUARE, "floor": 0})
    tab.keyboard.type("2\n")
    expect(tab.get_by_role("dialog").get_by_role("alert")).not_to_be_empty()
    assert [(one["name"], one["outline"]) for one in site("GET")["zones"]] == [("lab", SQUARE)]


def test_a_zone_is_drawn_by_keyboard_alone(console, site):
    tab = console(site, "live")

    def enter(control):
        expect(control).to_be_visible()
        for _ in range(40):
            if control.evaluate("node => node === document.activeElement"):
                return tab.keyboard.press("Enter")
            tab.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {control}")

    enter(tab.get_by_role("link", name="Set-up"))
    enter(tab.locator("summary", has_text="Zones"))
    enter(tab.button("Draw a zone"))
    for key in ("Enter", "Shift+ArrowRight", "Enter", "Shift+ArrowUp", "Enter"):
        tab.keyboard.press(key)
    enter(tab.button("Finish"))
    tab.keyboard.type(f"{MARKUP}\n")
    expect(tab.button(f"{MARKUP} floor 0")).to_be_visible()
    [zone] = site("GET")["zones"]
    (ax, ay), (bx, by), (cx, cy) = zone["outline"]
    assert (ay, bx) == pytest.approx((by, cx), abs=0.1) and ax + 1 < bx and by + 1 < cy


def test_anchors_are_dragged_onto_the_plan_and_moved(console, site):
    site.add_plan()
    site("POST", "readings", {"readings": [{"receiver": "door", "device": "tag", "rssi": -60}]})
    tab = console(site, "setup/anchors")
    tab.locator("[draggable=true]", has_text="door").drag_to(tab.get_by_role("application"))
    tab.get_by_label("Height z").fill("2.5")
    tab.confirm("Save anchor")
    tab.sees("1 anchor on floor 0")
    [door] = site("GET", "anchors")["anchors"]
    assert (door["x"], door["y"], door["z"]) == pytest.approx((12, 7, 2.5), abs=0.1)

    tab.locator(".handle").hover()
    tab.mouse.down()
    tab.mouse.move(200, 387, steps=4)
    tab.mouse.up()
    tab.confirm("Save anchor")
    expect(tab.get_by_role("dialog")).to_have_count(0)
    [door] = site("GET", "anchors")["anchors"]
    assert door["x"] < 6 and door["z"] == 2.5
    tab.sees("What would help most")


def test_a_collector_is_enrolled_replaced_only_after_a_warning_revoked_and_forgotten(console, site, tmp_path):
    tab = console(site, "setup/collectors")
    tab.press("Get an enrolment code")
    _, _, address, code, *_ = tab.locator("pre").inner_text().split()
    redeem_code(Settings(tmp_path), address, code, MARKUP)
    tab.get_by_label("Collector name").fill(MARKUP)
    tab.press("Get an enrolment code")
    tab.sees("its token ends")
    tab.confirm("Cancel")
    for verb in ("Revoke", "Forget"):
        tab.skip(4)
        tab.press(f"{verb} {MARKUP}")
        tab.confirm(verb)
    tab.sees("No collectors yet")
    assert site("GET", "collectors")["collectors"] == []
