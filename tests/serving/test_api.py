import asyncio
import gzip
import json

import msgspec
import numpy as np
import pytest

from radiofix.models.inference.locator import Locator
from radiofix.serving.http.bodies import MAX_BODY_BYTES
from radiofix.serving.routes import ROUTES
from radiofix.simulation.office import office_radio, office_walk
from radiofix.store.access.tokens import Role

pytestmark = pytest.mark.usefixtures("either_database")


@pytest.fixture(scope="module")
def scans():
    walk = office_walk(office_radio(), np.random.default_rng(7), 30)
    return [{"id": f"s{n}", **scan} for n, scan in enumerate(msgspec.to_builtins(walk.scans("cart", 1.7e9)))]


def xyz(response):
    assert response.status_code == 200, response.text
    return np.array([[at["x"], at["y"], at["z"]] for at in response.json()["positions"]], float)


def located(api, scans):
    """What /locate says of each scan, given all that came before it."""
    return xyz(api("locate", {"tracks": [{"scans": scans[: n + 1]} for n in range(len(scans))]}))


def test_scans_sent_one_by_one_through_two_workers_agree_with_locate(api, start_api, scans):
    workers = [api, start_api()]
    answers = [xyz(workers[n // 3 % 2]("scans", {"scans": [scan]}))[0] for n, scan in enumerate(scans)]
    assert np.abs(answers - located(api, scans)).max() < 1e-3


@pytest.mark.parametrize("budget_bytes", [0, 1 << 20])
def test_sites_share_a_cache_that_keeps_one_window_a_device_at_most(
    api, scans, office_model, monkeypatch, budget_bytes
):
    monkeypatch.setattr("radiofix.serving.positioning.tails.MAX_BYTES", budget_bytes)
    api.promote(office_model(), 1, "empty")
    answers = [xyz(api("scans", {"scans": [scan]}, site=site))[0] for scan in scans for site in ("office", "empty")]
    assert np.abs(answers - located(api, scans).repeat(2, axis=0)).max() < 1e-3
    kept = [len(tail.window) for tail in api.worker.recorder.placer.tails._tails.values()]
    assert kept == ([Locator(office_model()).card.window] * 2 if budget_bytes else [])


def test_scans_out_of_order_are_answered_in_the_order_sent(api, scans):
    assert np.abs(xyz(api("scans", {"scans": scans[::-1]}))[::-1] - located(api, scans)).max() < 1e-3
    assert api("devices").json()["devices"][0]["time"] == scans[-1]["time"]


def test_a_new_champion_continues_the_track(api, scans, office_model):
    api("scans", {"scans": scans[:20]})
    api.promote(office_model(seed=1, epochs=2), 2)
    reply = api("scans", {"scans": scans[20:]})
    assert reply.json()["model"] == {"name": "tcn", "version": 2}
    assert np.abs(xyz(reply) - located(api, scans)[20:]).max() < 1e-3


def test_a_version_that_does_not_load_leaves_the_old_one_serving(api, scans):
    (api.models / "office" / "1").rename(api.models / "office" / "2")
    (api.models / "office" / "2" / "model.onnx").write_bytes(b"junk")
    api.worker.champions.refresh()
    assert api("scans", {"scans": scans[:1]}).json()["model"]["version"] == 1


def test_a_repeated_id_is_stored_once_and_answered_alike(api, scans):
    first, again = api("scans", {"scans": scans[:5]}), api("scans", {"scans": [*scans[3:7], scans[6]]})
    assert (again.json()["accepted"], again.json()["duplicates"]) == (2, 3)
    assert np.array_equal(xyz(again)[:2], xyz(first)[3:])
    assert len(api("devices/cart/history").json()["positions"]) == 7


def test_unknown_anchors_placeholders_and_spelling_change_nothing(api, scans):
    rssi = scans[0]["rssi"]
    unheard = next(anchor.id for anchor in office_radio().anchors if anchor.id not in rssi)
    messy = {anchor.upper().replace(":", "-"): value for anchor, value in rssi.items()} | {"passer-by": -40}
    tracks = [
        {"scans": [{"rssi": heard}]}
        for heard in (rssi, *(messy | {unheard: v} for v in (127, 0, -127, -100, None, 1e300)))
    ]
    assert np.ptp(xyz(api("locate", {"tracks": tracks})), axis=0).max() < 1e-3


def test_no_known_anchor_is_no_signal_even_after_good_scans(api, scans):
    track = [*scans[:3], {"time": scans[3]["time"], "rssi": {"stranger": -50}}]
    [position] = api("locate", {"tracks": [{"scans": track}]}).json()["positions"]
    assert (position["status"], position["x"], position["radius_m"]) == ("no_signal", None, None)


def test_scans_too_old_to_matter_are_left_out_of_a_window(api, scans, office_model):
    late = {**scans[9], "time": scans[8]["time"] + Locator(office_model()).card.history_s + 1}
    assert (
        np.ptp(xyz(api("locate", {"tracks": [{"scans": [*scans[:9], late]}, {"scans": [late]}]})), axis=0).max() < 1e-3
    )


def test_a_site_without_a_model_stores_scans(api, scans):
    reply = api("scans", {"scans": scans[:2]}, site="empty").json()
    assert (reply["accepted"], reply["model"], reply["positions"][0]["status"]) == (2, None, "no_model")
    assert len(api("devices/cart/history", site="empty").json()["positions"]) == 2


def test_silent_devices_are_stale_and_a_future_clock_does_not_pin_one(api, scans):
    rssi = scans[0]["rssi"]
    api(
        "scans",
        {
            "scans": [
                {"device": "old", "time": "2020-01-01T00:00:00Z", "rssi": rssi},
                {"device": "a/b", "time": 9e9, "rssi": rssi},
            ]
        },
    )
    api("scans", {"scans": [{"device": "a/b", "rssi": rssi}]})
    live, old = api("devices").json()["devices"]
    assert (live["status"], live["time"] < 9e9, old["status"], old["time"]) == ("ok", True, "stale", 1577836800)
    assert len(api("devices/a%2Fb/history?until=8e9").json()["positions"]) == 2


def test_concurrent_requests_share_a_batch_and_a_bad_one_fails_alone(api, scans, monkeypatch):
    sizes, work = [], api.worker.locating._small._work
    monkeypatch.setattr(api.worker.locating._small, "_work", lambda jobs: (sizes.append(len(jobs)), work(jobs))[1])
    bodies = [{"tracks": [{"scans": scans[: n + 1]}]} for n in range(8)]
    bodies.append({"tracks": [{"scans": [scans[0], {"rssi": {}}]}]})

    async def all_at_once():
        return await asyncio.gather(*(api.send("locate", body) for body in bodies))

    *good, bad = asyncio.run(all_at_once())
    assert (sizes[0], bad.status_code) == (9, 422)
    assert np.abs(np.vstack([xyz(reply) for reply in good]) - located(api, scans[:8])).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "status", "detail"),
    [
        ({"json": {"scans": [{"rssi": {}}]}}, 422, "`device`"),
        ({"json": {"scans": [{"device": "d", "rssi": {"a": "loud"}}]}}, 422, "$.scans[0].rssi"),
        ({"json": {"scans": [{"device": "d", "time": 1.7e12, "rssi": {}}]}}, 422, "Unix seconds"),
        ({"content": b"{"}, 400, "JSON"),
        ({"content": b'{"other": ' + b"[" * 100_000}, 400, "JSON"),
        ({"content": gzip.compress(bytes(MAX_BODY_BYTES + 1), 1), "headers": {"content-encoding": "gzip"}}, 413, "MiB"),
        ({"json": {"scans": []}, "site": "nowhere"}, 404, "nowhere"),
        ({"json": {"scans": []}, "site": "..%2Fsites%2Foffice"}, 404, "cannot name a site"),
        ({"json": {"scans": []}, "token": "wrong"}, 401, "token"),
        ({"method": "GET"}, 405, "POST"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_are_problem_details_that_name_the_cause(api, options, status, detail):
    reply = api("scans", **options)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json")
    assert detail in reply.json()["detail"]


def test_a_gzip_body_is_accepted(api, scans):
    body = gzip.compress(json.dumps({"scans": scans}).encode())
    assert api("scans", content=body, headers={"content-encoding": "gzip"}).json()["accepted"] == len(scans)


def test_collectors_cannot_read_readers_cannot_write_and_a_token_keeps_to_its_site(api):
    collector, reader, other = api.token(Role.COLLECTOR), api.token(Role.READER), api.token(Role.ADMIN, "empty")
    assert [api("scans", {"scans": []}, token=token).status_code for token in (collector, reader, other)] == [
        200,
        403,
        403,
    ]
    assert [api("devices", token=token).status_code for token in (collector, reader, other)] == [403, 200, 403]
    assert {route.path for route in ROUTES if not route.roles} == {"/v1/enrol", "/v1/session"}
    for route in (route for route in ROUTES if route.roles):
        assert api(route.path, method=route.method, headers={"authorization": ""}).status_code == 401


def test_a_request_of_a_thousand_tracks_is_answered_in_order(api, scans):
    tracks = [{"scans": scans[: n % 10 + 1]} for n in range(1000)]
    assert np.abs(xyz(api("locate", {"tracks": tracks})) - np.tile(located(api, scans[:10]), (100, 1))).max() < 1e-3


def test_endless_unknown_anchors_change_nothing_and_are_not_remembered(api, scans, monkeypatch):
    monkeypatch.setattr("radiofix.models.inference.encoding.MAX_SPELLING_CHARS", 1000)
    crowds = [{"scans": [{"rssi": scans[0]["rssi"] | {f"phone-{n}-{k}": -50 for k in range(50)}}]} for n in range(9)]
    assert (
        np.abs(np.vstack([xyz(api("locate", {"tracks": [crowd]})) for crowd in crowds]) - located(api, scans[:1])).max()
        < 1e-3
    )
    assert len(api.worker.champions.get("office").locator.encode._spellings) < 150


def test_ages_and_steps_reach_the_model_as_they_do_in_locate(api, start_api, scans):
    walked = [scan | {"moved_m": [1.0, 0.25], "age_s": {next(iter(scan["rssi"])): 20}} for scan in scans]
    workers = [api, start_api()]
    answers = np.array([xyz(workers[n // 3 % 2]("scans", {"scans": [scan]}))[0] for n, scan in enumerate(walked)])
    assert np.abs(answers - located(api, walked)).max() < 1e-3 < np.abs(answers - located(api, scans)).max()


def test_a_parked_device_is_held_still_whichever_worker_answers(api, start_api, scans):
    parked = [{"device": "pump", "time": 1.7e9 + n, "rssi": scans[0]["rssi"]} for n in range(40)]
    workers = [api, start_api()]
    singly = [workers[n % 2]("scans", {"scans": [scan]}).json()["positions"][0] for n, scan in enumerate(parked)]
    at_once = api("scans", {"scans": [scan | {"device": "twin"} for scan in parked]}).json()["positions"]
    assert [at["moving"] for at in singly] == [at["moving"] for at in at_once] and singly[-1]["moving"] is False
    assert singly[-1]["x"] == pytest.approx(at_once[-1]["x"], abs=1e-3)


def test_scans_that_came_before_the_model_had_loaded_get_their_positions(api, scans, office_model, eventually):
    api("scans", {"scans": scans[:5]}, site="empty")
    api.promote(office_model(), 1, "empty")
    eventually(lambda: api("devices/cart/history", site="empty").json()["positions"][0]["status"] == "ok")
    assert np.abs(xyz(api("devices/cart/history", site="empty")) - located(api, scans[:5])).max() < 1e-3


def test_a_collector_token_learns_nothing_of_where_another_senders_scans_were(api, scans):
    own, other, guess = api.token(Role.COLLECTOR), api.token(Role.COLLECTOR), {**scans[29], "id": "s9"}
    first = xyz(api("scans", {"scans": scans[:10]}, token=own))
    assert np.abs(first - located(api, scans[:10])).max() < 1e-3
    assert np.array_equal(xyz(api("scans", {"scans": [guess]}, token=own)), first[9:])
    for scan in (guess, {**guess, "id": "new", "time": scans[10]["time"]}):
        for _ in range(2):
            assert np.abs(xyz(api("scans", {"scans": [scan]}, token=other)) - located(api, [scan])).max() < 1e-3
    api("scans", {"scans": scans[11:12]}, token=own)
    assert np.abs(xyz(api("scans", {"scans": [scan]}, token=other)) - located(api, [scan])).max() < 1e-3


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", "9999-01-01T00:00:00"])
def test_a_date_out_of_range_is_refused_as_a_number_is(api, time):
    reading = {"receiver": "r", "device": "d", "rssi": -50, "time": time}
    for path, body in (
        ("scans", {"scans": [{"device": "d", "rssi": {}, "time": time}]}),
        ("scans", {"scans": [], "sent": time}),
        ("readings", {"readings": [reading]}),
        ("locate", {"tracks": [{"scans": [{"rssi": {}, "time": time}]}]}),
    ):
        reply = api(path, body)
        assert reply.status_code == 422 and "1970 and 2286" in reply.json()["detail"]
