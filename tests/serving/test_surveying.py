"""Surveying by tapping, coverage, the checks' reports, and the replay of history."""

import time

import pytest

from radiofix.serving.surveys.coverage import PER_FLOOR, suggest
from radiofix.store.evidence import Cell, Comparison, GateFigures, SurveyMap, load_evidence
from radiofix.store.sites import site_folder
from radiofix.store.surveys.visits import claim_visit, end_claim
from radiofix.types.scans import Truth
from radiofix.types.upkeep.health import Change, Health, Spot
from radiofix.types.visits import Visit, Waypoint
from radiofix.types.zones import Zone

NOW_S = time.time() // 1 - 1000
RSSI = {"02:00:00:00:00:00": -50}
EVEN = SurveyMap(cells=tuple(Cell(x, y, 0, 10) for x in range(30) for y in range(30)))


def send(api, device, *seconds, rssi=RSSI):
    api("scans", {"scans": [{"device": device, "time": NOW_S + second, "rssi": rssi} for second in seconds]})


def tap(api, device="cart", visit="one", x=1.0, start_s=0, **more):
    waypoints = [{"time": NOW_S + start_s + second, "truth": {"x": x, "y": 2.0}} for second in (0, 10)]
    return api("taps", {"id": visit, "device": device, "waypoints": waypoints, **more})


@pytest.mark.usefixtures("either_database")
def test_a_tap_takes_its_devices_scans_of_that_time_once_and_is_erased_with_it(new_api):
    send(new_api, "cart", -1, 0, 5, 10, 11)
    send(new_api, "other", 5)
    assert [tap(new_api).json() for _ in range(2)] == [{"state": "waiting"}] * 2
    [waiting] = new_api("coverage").json()["waiting"]
    assert (waiting["id"], waiting["scans"]) == ("one", None)
    [visit] = (line for line in new_api("devices/cart/export").text.splitlines() if '"visit"' in line)
    assert visit.count('"rssi"') == 3
    assert new_api("devices/cart", method="DELETE").json()["visits"] == 1
    assert new_api("coverage").json()["waiting"] == []


def test_a_tap_needs_something_heard_by_the_device_or_of_it(new_api):
    silent = tap(new_api)
    assert (silent.status_code, "save again" in silent.json()["detail"]) == (409, True)
    new_api("readings", {"readings": [{"receiver": "door", "device": "cart", "time": NOW_S + 3, "rssi": -60}]})
    assert tap(new_api, scans=[]).status_code == tap(new_api, waypoints=[]).status_code == 422
    assert tap(new_api).json() == {"state": "waiting"}


def test_taps_train_a_model_and_draw_the_map(new_api, settings):
    from radiofix.flows.ingest.survey_map import map_survey

    for x in range(12):
        send(new_api, "cart", *range(20 * x, 20 * x + 11), rssi={"west": -40 - 3 * x, "east": -80 + 3 * x})
        tap(new_api, visit=f"at-{x}", x=2.0 * x, start_s=20 * x)
    new_api.train("office")
    assert not new_api("/v1/sites/office").json()["survey_current"]
    map_survey(settings, "office")
    assert new_api("/v1/sites/office").json()["survey_current"]
    survey = load_evidence(settings, "office", SurveyMap)
    assert survey.cells == tuple(Cell(2 * x + 0.5, 2.5, None, 11) for x in range(12))
    assert {anchor.name: anchor.x < 11 for anchor in survey.anchors} == {"west": True, "east": False}
    assert new_api("coverage").json()["waiting"] == []


def test_an_even_survey_and_an_empty_one_need_nothing_in_their_middle():
    assert suggest(SurveyMap(), [], [], None, None) == []
    assert not [at for at in suggest(EVEN, [], [], None, None) if 3 < at.x < 26 and 3 < at.y < 26]


def test_more_survey_is_asked_for_at_drift_then_bare_zones_then_errors_until_it_is_made():
    moved = Change("ap", "moved", "", [Spot(10, 10, 0, None)])
    wing = Zone("wing", ((50, 0), (54, 0), (54, 4), (50, 4)))
    errors = GateFigures(1, {"mean_m": 1.0}, [], [Cell(20, 20, 0, 5.0), Cell(21, 20, 0, 4.0), Cell(10, 20, 0, 1.2)])
    evidence = (
        [wing],
        Comparison("", 0, 2, errors, None, []),
        Health(site="", champion=1, challenger=None, anchors=[moved]),
    )
    found = suggest(EVEN, [], *evidence)
    assert [(round(at.x), round(at.y)) for at in found[:3]] == [(10, 10), (52, 2), (20, 20)]
    assert "5.0 m off" in found[2].why and len(found) <= PER_FLOOR
    walk = Visit(id="w", device="cart", waypoints=[Waypoint(30.0 * n, Truth(30 * n, 30 * n, None, 0)) for n in (0, 1)])
    assert not [at for at in suggest(EVEN, [walk], *evidence) if at.x == at.y]


def test_no_survey_is_asked_for_beside_a_surveyed_point():
    room = Zone("room", ((0, 0), (8, 0), (8, 8), (0, 8)))
    points = SurveyMap(cells=tuple(Cell(x, y, 0, 10) for x in (1.4, 5.6) for y in (1.4, 5.6)))
    assert suggest(points, [], [room], None, None) == []


def test_visits_are_listed_newest_first_with_what_came_of_them(new_api):
    send(new_api, "cart", 5)
    for name in ("refused", "undone", "waiting"):
        tap(new_api, visit=name)
    new_api("visits/undone", method="DELETE")
    claim_visit(new_api.worker.recorder.database, "office", "refused")
    end_claim(new_api.worker.recorder.database, "office", "refused", "refused", "Too few readings.")
    first = new_api("visits?limit=1").json()
    second = new_api(f"visits?limit=1&cursor={first['next']}").json()
    listed = [(one["id"], one["state"], one["reason"]) for one in first["visits"] + second["visits"]]
    assert listed == [("waiting", "waiting", None), ("refused", "refused", "Too few readings.")]
    assert (second["next"], second["visits"][0]["waypoints"][0]["truth"]) == (None, {"x": 1.0, "y": 2.0})


def test_a_thin_part_of_the_survey_is_pointed_out():
    cells = tuple(Cell(at.x, at.y, 0, 1 if at.x > 20 else 10) for at in EVEN.cells)
    found = suggest(SurveyMap(cells=cells), [], [], None, None)
    assert found and all(at.x > 20 for at in found)


@pytest.mark.usefixtures("either_database")
def test_a_replay_has_each_devices_positions_thinned_evenly_to_the_limit(api):
    send(api, "cart", *range(1, 101))
    send(api, "tag", 50, 200)
    send(api, "deaf", 50, rssi={"unknown": -50})

    def seconds(query=""):
        devices = api(f"history?since={NOW_S}&until={NOW_S + 100}{query}").json()["devices"]
        return {name: [fix["time"] - NOW_S for fix in fixes] for name, fixes in devices.items()}

    assert seconds() == {"cart": list(range(1, 101)), "tag": [50]}
    assert seconds("&limit=12") == {"cart": [25, 50, 75, 100], "tag": [50]}
    assert sum(map(len, seconds("&limit=1").values())) <= 1
    api("devices/cart", method="DELETE")
    assert seconds() == {"tag": [50]}
    bad = ("", "since=5&until=5", "since=noon&until=5", "since=1&until=5&limit=0")
    assert {api(f"history?{query}").status_code for query in bad} == {422}


def test_a_report_is_served_without_scripts_or_other_hosts_and_nothing_beside_it_is(new_api, settings):
    report = f"checks/{'a' * 16}"
    folder = site_folder(settings, "office") / report / "data-docs"
    (folder / "validations" / "readings").mkdir(parents=True)
    (folder / "index.html").write_text("<script>fill()</script>")
    page = '<head><link href="https://cdn.example/a.css"></head><script>alert(1)</script>Succeeded'
    (folder / "validations" / "readings" / "run.html").write_text(page)
    assert new_api(f"{report}/data-docs/index.html").text.endswith("<h2>The checks of the readings</h2>Succeeded")
    served = new_api(f"{report}/data-docs/validations/readings/run.html")
    assert served.text.startswith("<head><style>") and served.text.endswith("</style></head>Succeeded")
    assert served.headers["content-security-policy"].startswith("sandbox allow-same-origin; default-src 'none'")
    outside = ("..%2F..%2Fsite.json", "data-docs/%2E%2E/data-docs/index.html", "absent.html")
    assert {new_api(f"{report}/{name}").status_code for name in outside} == {404}
