"""/locate gives the same answer whatever form the tracks come in, and whatever it has seen before."""

import shutil
import struct
import threading

import msgspec
import numpy as np
import pytest

from radiofix.serving.positioning.locating import json_tracks
from radiofix.simulation.office import office_radio, office_walk
from radiofix.store.sites import change_site
from radiofix.types.scans import Scan, Track
from radiofix.types.signals.track_columns import COLUMNS_MEDIA, to_columns


@pytest.fixture(scope="module")
def scans():
    walk = office_walk(office_radio(), np.random.default_rng(7), 40)
    return [Scan(rssi=scan.rssi, time=scan.time) for scan in walk.scans("cart", 1.7e9)]


def as_json(api, tracks, **options):
    return api("locate", content=msgspec.json.encode({"tracks": tracks}), **options)


def as_columns(api, columns, **options):
    return api("locate", content=msgspec.msgpack.encode(columns), headers={"content-type": COLUMNS_MEDIA}, **options)


def xy(reply):
    assert reply.status_code == 200, reply.text
    return np.array([[at["x"], at["y"]] for at in reply.json()["positions"]], float)


def changed(scans, **fields):
    return [msgspec.structs.replace(scan, **fields) for scan in scans]


def test_columns_and_json_agree_on_tracks_of_every_kind(api, scans):
    old = dict.fromkeys(list(scans[0].rssi)[::2], 60.0)
    kinds = [scans, scans[::-1], changed(scans, time=None), changed(scans, moved_m=(1, 0)), changed(scans, age_s=old)]
    kinds.append(changed(scans, rssi={"stranger": -50, next(iter(old)): 127}))
    tracks = [Track(kind[:count]) for count in range(1, 41) for kind in kinds]
    alone = np.vstack([xy(as_json(api, [track])) for track in tracks[-6:]])
    together = xy(as_json(api, tracks))
    np.testing.assert_allclose(xy(as_columns(api, to_columns(tracks))), together, atol=1e-3)
    np.testing.assert_allclose(together[-6:], alone, atol=1e-3)
    assert [np.allclose(alone[0], at, atol=1e-3) for at in alone] == [True, True, True, False, False, False]
    assert len(xy(as_columns(api, to_columns(tracks), site="empty"))) == len(tracks)
    assert as_columns(api, to_columns([])).json()["positions"] == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("scan_counts", struct.pack("<2I", 0, 2)),
        ("scan_counts", b"abc"),
        ("reading_counts", struct.pack("<2I", 1, 2001)),
        ("anchor", struct.pack("<2I", 0, 1)),
        ("anchors", ["a" * 201]),
        ("rssi", b""),
        ("time", struct.pack("<2d", 5, 1.7e12)),
        ("time", struct.pack("<2d", 5, np.nan)),
        ("age_s", struct.pack("<2f", 0, -1)),
        ("moved_m", struct.pack("<4d", 0, 0, 0, np.inf)),
    ],
)
def test_a_column_that_is_wrong_is_named(api, field, value):
    columns = to_columns([Track([Scan(rssi={"a": -50}, time=time) for time in (1.0, 2.0)])])
    reply = as_columns(api, msgspec.structs.replace(columns, **{field: value}))
    assert (reply.status_code, field in reply.json()["detail"]) == (422, True)


def test_nothing_is_answered_no_model_while_the_champion_may_be_loading(api, eventually):
    api.worker.champions.stop()
    eventually(lambda: "champions" not in {thread.name for thread in threading.enumerate()})
    api.worker.champions.ready = False
    scan, reading = {"device": "cart", "rssi": {}}, {"device": "cart", "receiver": "door", "rssi": -50}
    bodies = {
        "locate": {"tracks": [{"scans": [scan]}]},
        "scans": {"scans": [scan]},
        "readings": {"readings": [reading]},
    }
    for site, status in (("empty", 503), ("office", 200)):
        assert {api(path, body, site=site).status_code for path, body in bodies.items()} == {status}
    assert api("/readyz", token="").status_code == 503


def test_a_version_or_an_alias_may_be_named(api, scans, office_model):
    tracks = [Track(scans)]
    first = xy(as_json(api, tracks))
    api.promote(office_model(seed=1, epochs=2), 2)
    api.worker.champions.stop()
    shutil.copytree(office_model(), api.models / "office" / "1")
    for reply in (
        as_json(api, tracks, params={"version": 1}),
        as_columns(api, to_columns(tracks), params={"version": 1}),
    ):
        np.testing.assert_allclose(xy(reply), first, atol=1e-3)
        assert reply.json()["model"] == reply.json()["positions"][0]["model"] == {"name": "tcn", "version": 1}
    shutil.rmtree(api.models / "office" / "1")
    assert as_json(api, tracks, params="alias=champion").json()["model"]["version"] == 2
    queries = "version=9", "alias=nobody", "version=0", "version=1&alias=champion"
    assert [as_json(api, tracks, params=query).status_code for query in queries] == [404, 404, 422, 422]


def test_a_bad_scan_is_named_by_its_place_in_the_body(api, scans):
    reply = as_json(api, [Track(scans[:2]), {"scans": [scans[0], {"rssi": {"a": "loud"}}]}])
    assert (reply.status_code, "$.tracks[1].scans[1].rssi" in reply.json()["detail"]) == (422, True)


@pytest.mark.parametrize("budget_bytes", [0, 1 << 20])
def test_a_scan_is_encoded_once_for_each_model_within_a_budget(api, scans, monkeypatch, budget_bytes):
    monkeypatch.setattr(json_tracks, "MAX_REMEMBERED_BYTES", budget_bytes)
    scans = [Scan(rssi=scan.rssi | {"new": -30}, time=scan.time) for scan in scans]
    tracks = [Track(scans[max(end - 8, 0) : end]) for end in range(1, 21)]
    expected = xy(as_columns(api, to_columns(tracks)))
    locator, encoded = api.worker.champions.get("office").locator, []
    encode = locator.encode
    locator.encode = lambda heard, ages: (encoded.extend(heard), encode(heard, ages))[1]
    np.testing.assert_allclose(np.vstack([xy(as_json(api, [track])) for track in tracks]), expected, atol=1e-3)
    assert (len(encoded) == 21) == bool(budget_bytes)  # only a track's second request shows that it goes on
    replaced = {"new": min(scans[0].rssi)}
    change_site(api.settings, "office", lambda site: msgspec.structs.replace(site, successors=replaced))
    api.worker.champions.refresh()
    after = xy(as_json(api, tracks))
    np.testing.assert_allclose(after, xy(as_columns(api, to_columns(tracks))), atol=1e-3)
    assert not np.allclose(after, expected, atol=1e-3)


def test_scans_that_never_come_again_push_no_followed_device_out_of_memory(api, scans, monkeypatch):
    monkeypatch.setattr(json_tracks, "MAX_REMEMBERED_BYTES", 20_000)
    track = Track([Scan(rssi=scan.rssi, time=scan.time, moved_m=(0.5, 0.0)) for scan in scans[:4]])
    read, remembered = (xy(as_json(api, [track])) for _ in range(2))
    np.testing.assert_allclose(remembered, read, atol=1e-3)
    others = [Track([Scan(rssi=scans[0].rssi, time=8 * number + n) for n in range(8)]) for number in range(40)]
    assert len(xy(as_json(api, others))) == 40
    monkeypatch.setattr(api.worker.champions.get("office").locator, "encode", None)
    np.testing.assert_allclose(xy(as_json(api, [track])), read, atol=1e-3)
