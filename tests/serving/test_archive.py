"""Scans and readings give the same answers from Parquet as from the database."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest import mock

import msgspec
import numpy as np
import pandas as pd
import pytest

from radiofix.db.connections import opened
from radiofix.serving.housekeeping import tidy_sites
from radiofix.simulation.office import office_radio, office_walk
from radiofix.store.archive import catalogue, compaction, parquet
from radiofix.store.archive.removal import disk_use
from radiofix.store.live.devices import read_devices
from radiofix.store.live.packing import pack_scan, unpack_scan
from radiofix.store.live.retention import expire, tidy
from radiofix.store.live.scans import latest_scans
from radiofix.store.messages.outbox import ALERTS, waiting_messages
from radiofix.store.sites import save_site
from radiofix.store.surveys.refused import keep_refused
from radiofix.types.scans import Position, Scan
from radiofix.types.sites import Site

START_S = time.time() // 1 - 5000
SITE = Site(name="office")
either = pytest.mark.usefixtures("either_database")


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(compaction, "FILE_ROWS", {"scans": 50, "readings": 200})
    monkeypatch.setattr(parquet, "GROUP_ROWS", {"scans": 16, "readings": 64})
    monkeypatch.setattr(compaction, "CHUNK", 20)
    monkeypatch.setattr(compaction, "ROWS_A_TURN", 20)
    monkeypatch.setattr("radiofix.serving.state.tidy_sites", lambda _, __, stop: stop.wait())  # each test says when


@pytest.fixture
def database(settings):
    with opened(settings) as database:
        yield database


def walk(device, seed=7):
    scans = msgspec.to_builtins(office_walk(office_radio(), np.random.default_rng(seed), 40).scans(device, START_S))
    scans[3] |= {"age_s": dict.fromkeys(scans[3]["rssi"], 1.5), "moved_m": [0.5, -0.25]}
    scans[4]["rssi"] |= {"Not A Mac": -60.25, "silent": None}
    return [{**scan, "id": f"s{n}", "truth": None} for n, scan in enumerate(scans)]


def readings(device):
    return [
        {"id": f"{device}{n}", "receiver": receiver, "device": device, "time": scan["time"] + 0.25, "rssi": dbm}
        for n, scan in enumerate(walk(device)[5:25])
        for receiver, dbm in scan["rssi"].items()
    ]


def fill(api):
    api("scans", {"scans": [*walk("ann"), *walk("bob", 8), *walk("cy", 9)]}).raise_for_status()
    api("readings", {"readings": readings("tag")}).raise_for_status()


def answers(api):
    paths = ["devices", f"history?since={START_S - 1}&until={START_S + 50}&limit=40"]
    paths += [f"devices/{name}/history{query}" for name in ("bob", "tag") for query in ("", "?limit=7")]
    paths += [f"devices/bob/history?since={START_S + 10}&until={START_S + 20}"]
    exports = [api(f"devices/{name}/export").text.splitlines() for name in ("bob", "tag")]
    records = [
        record for lines in exports for line in lines if (record := json.loads(line))["kind"] in ("scan", "reading")
    ]
    return [api(path).raise_for_status().json() for path in paths], records


def in_files(settings, source="scans"):
    return pd.concat(map(pd.read_parquet, settings.home.glob(f"sites/office/history/{source}/*/*.parquet")))


def rows(database, table="scans"):
    return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize(
    "scan",
    [
        Scan(rssi={"aa:bb:cc:00:11:22": -61.0, "aa:bb:cc:00:11:23": 127.0}),
        Scan(rssi={"AA:BB:CC:00:11:22": -61.5, "x": None, "y": 1e300}, age_s={"x": 2.0}, moved_m=(1.0, -2.0)),
        Scan(rssi={"aa:bb:cc": -1.0, "00:11:22:33:44:55:66:77:88": -300.0}),
        Scan(rssi={}),
    ],
)
def test_a_packed_scan_comes_back_exactly(scan):
    assert unpack_scan(pack_scan(scan), None) == scan


def test_a_usual_reading_takes_seven_bytes():
    assert len(pack_scan(Scan(rssi={f"aa:bb:cc:00:11:{n:02x}": -60.0 for n in range(100)}))) < 710


def test_every_stored_field_of_a_position_has_a_column_and_keeps_its_place():
    assert set(Position.__struct_fields__) - set(parquet.POSITION_NAMES) <= {"latitude", "longitude"}
    assert Position.__struct_fields__[:7] == ("status", "x", "y", "z", "floor", "zone", "radius_m")
    assert Position.__struct_fields__[12:15] == ("runner_up_zone_probability", "building", "moving")


@either
def test_every_answer_is_the_same_after_compaction_and_pandas_reads_the_files(api, database, settings):
    fill(api)
    before, latest = answers(api), [(row.time_s, row.scan) for row in latest_scans(database, "office", "bob", 30)]
    tidy(database, SITE)
    assert rows(database) == 140  # they are recent
    tidy(database, SITE, now=True)
    assert (rows(database), rows(database, "readings")) == (4, 0)
    assert answers(api) == before
    assert [(row.time_s, row.scan) for row in latest_scans(database, "office", "bob", 30)] == latest
    bob = in_files(settings).query("device == 'bob'").sort_values("time")
    assert bob["x"].tolist() == [at["x"] for at in before[0][2]["positions"]]
    assert dict(bob["rssi"].iloc[0]) == walk("bob", 8)[0]["rssi"]


@either
def test_a_history_is_paged_across_the_archive_and_the_database(api, database):
    api("scans", {"scans": walk("ann")[:25]})
    tidy(database, SITE, now=True)
    api("scans", {"scans": walk("ann")[25:]})
    pages = [api("devices/ann/history?limit=9").json()]
    while cursor := pages[0].get("next"):
        pages.insert(0, api("devices/ann/history", params={"limit": 9, "cursor": cursor}).json())
    assert [at["time"] for page in pages for at in page["positions"]] == [scan["time"] for scan in walk("ann")]


@either
def test_new_late_and_repeated_scans_and_readings_are_handled_as_if_nothing_were_archived(api, database, settings):
    def send(device, between):
        scans, heard = walk(device), readings(f"{device}-tag")
        api("scans", {"scans": scans[:10] + scans[11:30]})
        api("readings", {"readings": heard[:60] + heard[63:]})
        between()
        replies = [api("scans", {"scans": part}).json() for part in (scans[30:], scans[8:13])]
        between()
        replies.append(api("readings", {"readings": heard[50:70]}).json())
        between()
        found = [api(f"devices/{name}/history").json()["positions"] for name in (device, f"{device}-tag")]
        placed = [
            [(at["x"], at["zone"]) for at in part] for part in (*found, *(r.pop("positions", ()) for r in replies))
        ]
        return replies, placed

    archived = send("archived", lambda: tidy(database, SITE, now=True))
    assert archived == send("recent", lambda: None)
    assert (archived[0][1]["duplicates"], archived[0][2]) == (4, {"accepted": 3, "duplicates": 17})
    assert len(in_files(settings).query("device == 'archived'")) == 40


@either
def test_erasure_reaches_the_archive_and_leaves_the_others(api, database, settings):
    fill(api)
    tidy(database, SITE, now=True)
    others = api("devices/cy/history").json()
    assert api("devices/bob", method="DELETE").json() == {"scans": 40, "readings": 0, "visits": 0}
    assert api("devices/tag", method="DELETE").json()["readings"] == len(readings("tag"))
    assert set(in_files(settings)["device"]) == {"ann", "cy"} and api("devices/cy/history").json() == others
    assert not list(settings.home.glob("sites/office/history/readings/*/*"))
    assert "bob" not in str(catalogue.site_archives(database, "office"))


def test_expiry_and_the_disk_budget_drop_whole_files_and_say_so(api, database, settings):
    api("scans", {"scans": walk("old")})
    database.execute("UPDATE scans SET received_s = received_s - 10 * 86400")
    api("scans", {"scans": walk("older")})
    database.execute("UPDATE scans SET received_s = received_s - 10 * 86400 WHERE device = 'older'")
    api("scans", {"scans": walk("new")})
    tidy(database, SITE, now=True)
    assert expire(database, Site(name="office", keep_scans_days=5)).scans == 80
    assert set(in_files(settings)["device"]) == {"new"}
    assert expire(database, Site(name="office", disk_budget_gb=1e-9, webhook="http://127.0.0.1:9")).scans == 40
    assert b"40 scans" in waiting_messages(database, "office", ALERTS)[0].body


def test_a_quick_sender_is_not_looked_for_in_the_archive_just_after_a_prune(api, database):
    now_s = time.time()
    scans = [scan | {"time": now_s - n / 100} for n, scan in enumerate(walk("quick"))]
    api("scans", {"scans": [*walk("quick", 8), *({**scan, "id": None} for scan in scans)]}).raise_for_status()
    with mock.patch.object(compaction, "time", mock.Mock(time=lambda: now_s + 1)):
        tidy(database, SITE, now=True)
    [device] = read_devices(database, [("office", "quick")]).values()
    assert rows(database) == 40 and not device.may_have_archived(now_s - 2)


def test_the_days_left_follow_from_how_fast_the_archive_grows(database):
    now_s = time.time()
    day = catalogue.Archive("office", "scans", "a", "", "", 0, 0, now_s - 86_400, now_s, 1, 10**6, now_s, True)
    catalogue.add_archive(database, day)
    assert disk_use(database, Site(name="office", disk_budget_gb=0.011)).days_left == pytest.approx(10)
    assert disk_use(database, SITE).days_left is None


def test_truth_that_training_has_yet_to_take_and_ids_without_a_time_stay_in_the_database(api, database):
    first, second, *rest = walk("ann")
    api("scans", {"scans": [first | {"truth": {"x": 1}}, second, *rest]})
    untimed = {"scans": [{"id": str(n), "device": "bob", "rssi": {}} for n in range(50)]}
    api("scans", untimed)
    tidy(database, SITE, now=True)
    assert rows(database) == 2 + 50 and api("scans", untimed).json()["duplicates"] == 50


class Killed(BaseException):
    pass


def test_a_kill_at_any_point_of_compaction_loses_and_doubles_nothing(api, database, settings, monkeypatch):
    fill(api)
    before, execute = answers(api), database.execute

    def dying(query, *values):
        if query.startswith(("INSERT", "UPDATE", "DELETE")) and next(writes) == fatal:
            raise Killed
        return execute(query, *values)

    monkeypatch.setattr(database, "execute", dying)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    for fatal in count():  # noqa: B007  (`dying` reads it)
        writes = count()
        try:
            compaction.compact(database, SITE, time.time())
            break
        except Killed:
            assert answers(api) == before
    assert fatal > 3 and answers(api) == before
    assert (len(in_files(settings)), len(in_files(settings, "readings"))) == (140, len(readings("tag")))


def test_the_archive_may_be_in_s3(large_settings, start_api):
    save_site(large_settings, SITE)
    api = start_api(large_settings)
    fill(api)
    before = answers(api)
    with opened(large_settings) as database:
        tidy(database, SITE, now=True)
        assert rows(database) == 4 and answers(api) == before
    assert api("devices/bob", method="DELETE").json()["scans"] == 40


@either
def test_a_row_received_in_the_future_stops_no_expiry_and_other_sites_are_not_touched(api, database):
    for site, device, days in (("office", "odd", -999), ("office", "old", 31), ("empty", "other", 31)):
        api("scans", {"scans": [{"device": device, "rssi": {}}]}, site=site)
        database.execute("UPDATE scans SET received_s = received_s - ? WHERE device = ?", (days * 86_400, device))
    assert expire(database, SITE).scans == 1
    assert sorted(database.execute("SELECT device FROM scans")) == [("odd",), ("other",)]


def test_refused_uploads_are_exported_erased_and_expired(api, database, settings, tmp_path):
    for device in ("ann", "bob"):
        (tmp_path / f"{len(device)}{device[0]}.csv").write_text(f"track,device,zone\nwalk,{device},ward 3\n")
        kept = keep_refused(settings, "office", tmp_path / f"{len(device)}{device[0]}.csv")
    assert json.loads(api("devices/ann/export").text)["zone"] == "ward 3"
    api("devices/ann", method="DELETE")
    expire(database, SITE)
    assert list(kept.parent.iterdir()) == [kept]
    expire(database, Site(name="office", keep_scans_days=1e-9))
    assert not kept.exists()


def test_erasing_during_a_long_read_holds_up_no_scan(api, database, settings, eventually):
    api("scans", {"scans": walk("ann")})
    with opened(settings) as backup, ThreadPoolExecutor() as pool:
        backup.execute("BEGIN")
        assert rows(backup) == 40
        erasing = pool.submit(api, "devices/ann", method="DELETE")
        eventually(lambda: not rows(database, "devices"))
        assert api("scans", {"scans": walk("bob")}).json()["accepted"] == 40 and not erasing.done()
        backup.commit()
        assert erasing.result().json()["scans"] == 40


@either
def test_a_server_archives_by_itself_unless_it_is_a_bento_whose_replicas_share_no_files(api, database, settings):
    api("scans", {"scans": walk("ann")})
    database.execute("UPDATE scans SET received_s = received_s - 4000")
    stop = threading.Event()
    stop.wait = lambda _: stop.set()
    tidy_sites(["office"], database, stop)
    assert rows(database) == (40 if settings.database_url else 1)


def test_a_request_that_is_replayed_unchanged_after_compaction_is_stored_once(api, database):
    for path, body in (("scans", {"scans": walk("ann")}), ("readings", {"readings": readings("tag")})):
        api(path, body | {"sent": time.time()})
        tidy(database, SITE, now=True)
        assert api(path, body | {"sent": time.time() - 2000}).json()["accepted"] == 0


@pytest.mark.parametrize("archived", [False, True])
def test_a_waiting_visit_keeps_its_own_scans_from_expiring_and_no_others(api, database, archived):
    fill(api)
    waypoints = [{"time": START_S + at_s, "truth": {"x": 1, "y": 2}} for at_s in (10, 19.5)]
    api("taps", {"id": "one", "device": "bob", "waypoints": waypoints}).raise_for_status()
    tidy(database, SITE, now=archived)
    expire(database, Site(name="office", keep_scans_days=1e-9))
    kept = {name: len(api(f"devices/{name}/history").json()["positions"]) for name in ("ann", "bob", "cy", "tag")}
    assert kept == {"ann": 0, "bob": 10, "cy": 0, "tag": 0}
