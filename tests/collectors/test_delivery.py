"""From the spool to a real server, whatever happens in between."""

import json
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from radiofix import Client, DeviceScan
from radiofix.collectors.collecting import Collector
from radiofix.collectors.radios import HeardAdvert, Sweep
from radiofix.collectors.radios.adverts import Sender
from radiofix.collectors.upload import clock, spool
from radiofix.collectors.upload.enrolment import load_enrolment
from radiofix.collectors.upload.spool import Spool
from radiofix.errors import ApiError, RefusedError, UnreachableError
from radiofix.store.access.collectors import forget_collector, list_collectors, revoke_collector
from radiofix.store.live.devices import latest_positions
from radiofix.store.sites import Site, change_site
from radiofix.types.collectors import Orders

DAY_S, YEAR_S = 86_400, 3.15e7


@pytest.fixture
def start(server, settings, board):
    """Each block is one run of a fixed collector, driven by hand."""
    server.listen_for(tags=["tag"])
    enrolment = server.enrol(settings, fixed=True)

    @contextmanager
    def start(cap_mb=256):
        with closing(Spool(enrolment.spool_path(settings), cap_mb)) as opened:
            yield Collector(settings, enrolment, opened)

    with start() as collector:
        collector.uplink.exchange()
    return start


def hear(collector, board, rssi_dbm=-60, count=1):
    events = [HeardAdvert(clock.uptime_s(), sender, rssi_dbm) for sender in ["tag"] * count + ["phone"]]
    collector.store(board.boot, collector.batches(events, clock.uptime_s()))


def ages_s(server):
    return [time.time() - time_s for (time_s,) in server.rows("SELECT time_s FROM readings ORDER BY seq")]


def statuses(server):
    return [position.status for position in latest_positions(server.database, Site(name="lab"))]


@pytest.mark.parametrize("wrong_s", [-20 * YEAR_S, YEAR_S])
def test_a_wrong_clock_that_jumps_changes_no_time(server, start, board, wrong_s):
    board.boot, board.wall_s = "second", wrong_s
    with start() as collector:
        hear(collector, board)
        board.uptime_s, board.wall_s = 500, wrong_s / 2
        hear(collector, board)
        collector.uplink.exchange()
    assert ages_s(server) == pytest.approx([500, 0], abs=20)
    assert list_collectors(server.database, "lab")[0].clock_offset_s == pytest.approx(wrong_s / 2, abs=20)


def test_a_first_answer_that_is_slow_to_come_moves_no_recording(server, start, board, monkeypatch):
    board.boot, waits_s, heartbeat = "second", [100], Client.heartbeat

    def at_a_server_that_is_starting(*arguments):
        board.uptime_s += waits_s.pop() if waits_s else 0
        return heartbeat(*arguments)

    monkeypatch.setattr(Client, "heartbeat", at_a_server_that_is_starting)
    with start() as collector:
        collector.store(clock.RECORDED, [spool.Batch("replayed", readings=[(1.6e9, "tag", -60)])])
        collector.uplink.exchange()
    assert server.rows("SELECT time_s FROM readings") == [(1.6e9,)]


def test_a_quick_answer_replaces_a_slow_one_for_what_was_heard_before_both():
    timeline = clock.Boots()
    for times_s in (0, 1008.0, 1008.0, 8.002), (9, 1009.002, 1009.002, 9.012):  # the boot began at 1,000
        timeline.note_server_clock(clock.mark_from(*times_s))
    assert timeline.epoch_s(clock.boot_id(), 0) == (pytest.approx(1000, abs=0.01), True)


def test_a_first_upload_that_is_held_up_keeps_its_times(server, settings):
    heard_s = round(time.time() - 10)
    with server.enrol(settings).client(clock=lambda: time.time() - 1.5) as client:
        client.send("lab", [DeviceScan(device="pi", time=heard_s, rssi={"a": -60})])
    assert [scan.time_s for scan in server.scans()] == [heard_s]


def test_a_day_offline_arrives_whole_and_looks_as_old_as_it_is(server, start, board):
    board.boot = "second"
    server.stop()
    with start() as collector:
        for _ in range(288):
            hear(collector, board, count=5)
            board.uptime_s += DAY_S / 288
        with pytest.raises(UnreachableError):
            collector.uplink.exchange()
    server.start()
    with start() as collector:
        collector.uplink.exchange()
        assert collector.spool.backlog == 0
    assert ages_s(server)[::5] == pytest.approx([DAY_S - 300 * step for step in range(288)], abs=20)
    assert statuses(server) == ["stale"]
    assert server.rows("SELECT DISTINCT device FROM readings") == [("tag",)]


def test_drift_between_two_contacts_is_spread_evenly():
    marks = [clock.Mark(0, 1000.0, 0.02), clock.Mark(DAY_S, 1004.0, 0.02)]
    timeline = clock.Boots([clock.Boot("one", marks=marks)])
    assert [timeline.epoch_s("one", at_s)[0] for at_s in (-5, DAY_S / 4, 2 * DAY_S)] == [1000, 1001, 1004]


@pytest.mark.parametrize(
    ("own_epoch_s", "had_ntp", "expected"),
    [(5000, True, (5000, True)), (5000, False, (5000, False)), (3, False, (1100, False)), (1e9, False, (1100, False))],
)
def test_a_boot_that_never_met_the_server_gets_the_earliest_time_unless_its_clock_is_possible(
    own_epoch_s, had_ntp, expected
):
    before, after = (
        clock.Boot(name, last_s=100, marks=[clock.Mark(0, at_s, 0.02)])
        for name, at_s in zip("ac", (1000, 9000), strict=True)
    )
    assert clock.Boots([before, clock.Boot("b", own_epoch_s, had_ntp, 50), after]).epoch_s("b", 10) == expected


def test_readings_of_unknown_time_are_stored_and_spoil_no_scan(server, start, board):
    board.boot, board.wall_s = "offline", YEAR_S
    with start() as collector:
        hear(collector, board)
    board.boot = "third"
    with start() as collector:
        collector.uplink.exchange()
    assert (server.rows("SELECT time_known FROM readings"), statuses(server)) == ([(0,)], [])


def test_after_a_crash_what_was_sent_is_sent_again_and_stored_once(server, start, board, tmp_path):
    with start() as collector:
        for rssi_dbm in (-60, -61):
            hear(collector, board, rssi_dbm)
        folder = shutil.copytree(collector.spool.path.parent, tmp_path / "card")
        collector.uplink.exchange()
    shutil.copytree(folder, collector.spool.path.parent, dirs_exist_ok=True)
    with start() as collector:
        assert collector.spool.backlog == 2
        hear(collector, board, -62)
        collector.uplink.exchange()
    assert server.rows("SELECT rssi FROM readings") == [(-60,), (-61,), (-62,)]


def test_a_power_cut_that_tears_the_last_write_loses_only_that(server, start, board, tmp_path):
    with start() as collector:
        for rssi_dbm in (-60, -61, -62):
            hear(collector, board, rssi_dbm)
        folder = shutil.copytree(collector.spool.path.parent, tmp_path / "card")
    (folder / "spool.db-wal").write_bytes((folder / "spool.db-wal").read_bytes()[:-100])
    shutil.copytree(folder, collector.spool.path.parent, dirs_exist_ok=True)
    board.boot = "second"
    with start() as collector:
        hear(collector, board, -63)
        collector.uplink.exchange()
    assert server.rows("SELECT rssi FROM readings WHERE time_known") == [(-60,), (-61,), (-63,)]


def test_the_card_is_flushed_only_for_data_that_has_waited(start, board):
    def flushes(upload):
        statements = []
        collector.spool._database.set_trace_callback(statements.append)
        for _ in range(30):
            board.uptime_s += 1
            hear(collector, board)
            if upload:
                collector.spool.delivered([one.seq for one in collector.spool.oldest(0, 100)])
        return statements.count("PRAGMA synchronous = FULL")

    with start() as collector:
        assert flushes(upload=True) == 0
        assert flushes(upload=False) >= 30 // spool.FLUSH_S - 1


def test_a_revoked_collector_keeps_its_data_until_it_is_enrolled_again(
    server, start, board, settings, eventually, is_refused
):
    with start() as collector:
        revoke_collector(server.database, "lab", "pi")
        eventually(lambda: is_refused(collector.enrolment))
        hear(collector, board)
        collector.uplink.start()
        assert "revoked" in eventually(lambda: collector.uplink.problem)
        assert (collector.spool.backlog, ages_s(server)) == (1, [])
        server.enrol(settings, fixed=True)
        eventually(lambda: ages_s(server))
        collector.uplink.stop(10)


def test_a_full_spool_drops_its_oldest_and_says_so_everywhere(server, start, board, caplog):
    with start(cap_mb=0.02) as collector:
        for step in range(600):
            hear(collector, board, -20 - step / 10)
        assert "THE SPOOL IS FULL" in caplog.text
        collector.uplink.exchange(last=True)
    kept = [rssi for (rssi,) in server.rows("SELECT rssi FROM readings")]
    (status,) = list_collectors(server.database, "lab")
    assert kept == [-20 - step / 10 for step in range(status.dropped, 600)] and 0 < status.dropped < 600
    assert "THE SPOOL IS FULL" in status.problems[0]
    assert collector.spool.path.stat().st_size < 25_000


def test_a_full_card_is_reported_and_collecting_goes_on_once_there_is_room(server, start, board):
    with start() as collector:
        collector.spool._database.execute("PRAGMA max_page_count = 1")  # no more than it has
        for _ in range(100):
            hear(collector, board)
        collector.uplink.exchange(last=True)
        assert "DATA IS BEING LOST" in list_collectors(server.database, "lab")[0].problems[0]
        hear(collector, board, -33)
        collector.uplink.exchange(last=True)
    assert server.rows("SELECT count(*) FROM readings WHERE rssi = -33") == [(1,)]
    assert len(server.rows("SELECT 1 FROM readings")) + list_collectors(server.database, "lab")[0].dropped == 101
    [problem] = list_collectors(server.database, "lab")[0].problems
    assert "dropped data in the last day" in problem


def test_a_collector_is_healthy_only_while_it_reports_hears_and_drops_nothing(server, start, board):
    def state():
        return list_collectors(server.database, "lab")[0].state

    with start() as collector:
        collector.uplink.exchange()
        assert state() == "problems"
        hear(collector, board)
        collector.uplink.exchange()
        assert state() == "online"
        for _ in range(31):
            board.uptime_s += 1
            hear(collector, board, count=0)
        collector.uplink.exchange()
        assert "hears none of the site's tags" in list_collectors(server.database, "lab")[0].problems[0]
        hear(collector, board)
        collector.spool.count_lost(1)
        collector.uplink.exchange()
        assert state() == "problems"
        server.database.execute("UPDATE collectors SET dropped_s = dropped_s - 86400")
        collector.uplink.exchange(last=True)
        assert state() == "online"
    server.database.execute("UPDATE collectors SET contact_s = contact_s - 60")
    assert state() == "silent"
    with pytest.raises(RefusedError, match="Revoke it first"):
        forget_collector(server.database, "lab", "pi")
    revoke_collector(server.database, "lab", "pi")
    assert state() == "revoked"
    forget_collector(server.database, "lab", "pi")
    assert list_collectors(server.database, "lab") == []


def test_a_batch_that_the_server_turns_down_is_kept_and_holds_nothing_up(server, start, board):
    with start() as collector:
        collector.store(board.boot, [spool.Batch("bad", readings=[(clock.uptime_s(), "", -60)])])
        collector.uplink.exchange()
        hear(collector, board)
        collector.uplink.exchange()
    with start() as collector:
        assert (collector.spool.backlog, len(ages_s(server))) == (1, 1)


def test_a_damaged_spool_is_set_aside_and_a_second_owner_is_refused(tmp_path, caplog):
    (tmp_path / "spool.db").write_bytes(b"what an old card makes of a file" * 100)
    with closing(Spool(tmp_path / "spool.db")), pytest.raises(RefusedError, match="already running"):
        Spool(tmp_path / "spool.db")
    assert "damaged" in caplog.text and len(list(tmp_path.glob("spool.damaged-*"))) == 1


def test_the_home_of_a_released_pi_opens_whole_and_uploads(server, settings):
    """format_1/write.py made it, with commit 6c48e49. Only the server's address and token are put in."""
    new = server.enrol(settings)
    with tarfile.open(Path(__file__).parent / "format_1" / "home.tar.xz") as tar:
        tar.extractall(settings.home, filter="data")
    path = settings.home / "collector" / "enrolment.json"
    reachable = {"url": new.url, "token": new.token, "certificate_pem": new.certificate_pem}
    path.write_text(json.dumps(json.loads(path.read_text()) | reachable))
    enrolment = load_enrolment(settings)
    with closing(Spool(enrolment.spool_path(settings))) as opened:
        collector = Collector(settings, enrolment, opened)
        assert (opened.backlog, opened.dropped, list(collector.wanted)) == (4, 7, ["a", "b"])
        collector.uplink.exchange()
        assert (opened.backlog, opened._database.execute("PRAGMA user_version").fetchone()) == (0, (2,))
    assert [(row.id, row.time_s, row.scan.rssi) for row in server.scans()] == [
        (f"old-{n}-0", 1_790_000_010 + n, {"a": -60 - n, "b": -70}) for n in range(3)
    ]
    assert server.rows("SELECT time_s, rssi FROM readings") == [(1_790_000_020, -55)]
    assert server.rows("SELECT id FROM visits") == [("visit-old",)]


def test_a_spool_of_a_later_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "spool.db")) as later:
        later.execute(f"PRAGMA user_version = {spool.SPOOL_FORMAT + 1}")
    before = (tmp_path / "spool.db").read_bytes()
    with pytest.raises(RefusedError, match="Upgrade radiofix"):
        Spool(tmp_path / "spool.db")
    assert (tmp_path / "spool.db").read_bytes() == before


def test_ages_outlast_a_restart_and_a_crowded_scan_keeps_the_sites_anchors(server, settings, board):
    server.listen_for(anchors=["fresh", "cached"])
    enrolment = server.enrol(settings)
    with closing(Spool(enrolment.spool_path(settings))) as opened:
        collector = Collector(settings, enrolment, opened)
        collector.uplink.orders = Orders(anchors=("fresh", "cached"), discover=True)
        heard = {"fresh": -95, "cached": -96} | {f"hotspot-{n}": -60 for n in range(2500)}
        sweeps = [Sweep(clock.uptime_s() - ago_s, heard, {"cached": 9.0}) for ago_s in (10, 5, 0)]
        collector.store(board.boot, collector.batches(sweeps, clock.uptime_s()))
    with closing(Spool(enrolment.spool_path(settings))) as opened:
        Collector(settings, enrolment, opened).uplink.exchange()
    assert [row.scan.age_s for row in server.scans()] == [{"cached": 9.0}] * 3
    stored = [row.scan.rssi for row in server.scans()]
    assert [(len(rssi), rssi["fresh"], rssi["cached"]) for rssi in stored] == [(2000, -95, -96)] * 3


def test_two_tags_that_send_one_id_are_reported_and_a_tag_that_restarts_is_not(server, start):
    with start() as collector:
        for address in ("c0:01", "c0:01", "c0:02", "c0:02"):
            assert collector.identify(Sender(address, ("tag",), False)) == "tag"
        assert collector._status()[1] == []
        collector.identify(Sender("c0:01", ("tag",), False))
        collector.uplink.exchange()
    assert "c0:01, c0:02 all send tag" in list_collectors(server.database, "lab")[0].problems[0]


def test_a_token_speaks_for_its_collector_and_site_alone(server, settings):
    from radiofix import DeviceScan, Reading

    with server.enrol(settings).client() as client:
        assert client.send("lab", [DeviceScan(device="pi", rssi={})]).accepted == 1
        for call in (
            lambda: client.send("lab", [DeviceScan(device="other", rssi={})]),
            lambda: client.send_readings("lab", [Reading(receiver="other", device="tag", rssi=-60)]),
            lambda: client.send("hall", [DeviceScan(device="pi", rssi={})]),
            lambda: client.devices("lab"),
        ):
            with pytest.raises(ApiError) as refusal:
                call()
            assert refusal.value.status == 403


def test_a_carried_collector_keeps_new_steady_senders_only_while_it_is_told_to_look(
    server, settings, board, eventually
):
    enrolment = server.enrol(settings)

    def stored_after_a_minute(minutes):
        change_site(server.settings, "lab", lambda site: replace(site, discover_until_s=time.time() + 60 * minutes))
        with enrolment.client() as client:
            eventually(lambda: client.orders("lab").orders.discover == bool(minutes))
        server.database.execute("DELETE FROM scans")
        for second in range(60):
            board.uptime_s += 1
            collector.uplink.exchange(last=second == 0)
            now_s = clock.uptime_s()
            heard = [HeardAdvert(now_s, sender, -60) for sender in ("ibeacon:a", "lamp", f"passer-{second // 20}")]
            collector.store(board.boot, collector.batches([*heard, Sweep(now_s, {"router": -50})], now_s + 1))
        collector.uplink.exchange()
        return {anchor for row in server.scans() for anchor in row.scan.rssi}

    with closing(Spool(enrolment.spool_path(settings), 256)) as opened:
        collector = Collector(settings, enrolment, opened)
        assert stored_after_a_minute(60) == {"ibeacon:a", "lamp", "router"}
        assert stored_after_a_minute(0) == set()
