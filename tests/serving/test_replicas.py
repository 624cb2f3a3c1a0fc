"""What replicas share through PostgreSQL and Valkey, on the real servers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest

from radiofix.db.connections import connect, transaction
from radiofix.db.locks import lock
from radiofix.db.snapshots import copy_tables
from radiofix.errors import RefusedError
from radiofix.serving.live.changes import ValkeyMovedDevices
from radiofix.serving.live.latest import LatestPositions
from radiofix.settings import Settings
from radiofix.store.sites import Site, save_site

pytestmark = [
    pytest.mark.usefixtures("either_database"),
    pytest.mark.parametrize("either_database", ["postgresql"], indirect=True),
]
SITE = Site(name="office")


def scan(device, **fields):
    return {"scans": [{"device": device, "rssi": {"a": -50}, **fields}]}


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def replica(settings, start_api, monkeypatch):
    # Its start-up tidying locks the whole site for a moment, and would wait for good behind a lock that a test holds.
    monkeypatch.setattr("radiofix.serving.housekeeping.tidy", lambda *_: None)
    save_site(settings, SITE)
    return start_api()


def test_a_stream_reads_only_the_devices_that_another_replica_announced(replica, settings, monkeypatch):
    monkeypatch.setattr("radiofix.serving.live.latest.TRUST_S", 1e9)
    with closing(ValkeyMovedDevices(settings.valkey_url)) as changes, closing(connect(settings)) as database:
        board = LatestPositions(changes)

        def shown():
            return {position.device: position.time for position in board.refresh(database, SITE)}

        until(lambda: changes.take("office") is not None and replica.worker.changes.take("office") is not None)
        replica("scans", scan("a", time=1))
        until(lambda: shown() == {"a": 1})
        database.execute(
            "INSERT INTO devices (site, device, seq, seen_s) SELECT site, 'unannounced', seq, seen_s FROM devices"
        )
        replica("scans", scan("b", time=2))
        until(lambda: shown() == {"a": 1, "b": 2})
        replica("devices/b", method="DELETE")
        until(lambda: shown() == {"a": 1})


def test_without_valkey_streams_miss_nothing_and_after_postgresql_restarts_scans_are_stored(replica, settings, stores):
    with closing(connect(settings)) as database, lock(settings, "duties") as held:
        board = LatestPositions(replica.worker.changes)
        board.refresh(database, SITE)
        try:
            stores.control("stop", "valkey")
            assert replica("scans", scan("a")).status_code == 200
            until(lambda: [position.device for position in board.refresh(database, SITE)] == ["a"])
            assert held()
            stores.control("stop", "postgres")
            refused = replica("scans", scan("b"))
        finally:
            stores.control("start", "postgres", "valkey")
        assert (refused.status_code, refused.headers["retry-after"], held()) == (503, "1", False)
        assert replica("scans", scan("c")).status_code == 200
        assert [at["device"] for at in replica("devices").json()["devices"]] == ["a", "c"]


def test_a_lock_keeps_out_another_home_but_not_its_own_thread(settings, tmp_path):
    outcomes = []

    def attempt():
        try:
            with lock(msgspec.structs.replace(settings, home=tmp_path / "other"), "one", timeout_s=0.05):
                outcomes.append("taken")
        except TimeoutError:
            outcomes.append("refused")

    for name in ("one", "another"):
        with lock(settings, name), lock(settings, name):
            (thread := threading.Thread(target=attempt)).start()
            thread.join()
    assert outcomes == ["refused", "taken"]


def test_replicas_write_other_devices_side_by_side_and_one_device_or_any_truth_in_turn(replica, settings):
    with closing(connect(settings)) as other, ThreadPoolExecutor() as pool:
        for waits in (scan("busy"), scan("free", truth={"x": 1})):
            with transaction(other, "office", devices=[("office", "busy")]):
                assert replica("scans", scan("free")).status_code == 200
                waiting = pool.submit(replica, "scans", waits)
                until(lambda: other.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0])
                assert not waiting.done()
            assert waiting.result().status_code == 200


def test_a_name_that_postgresql_cannot_hold_is_refused_by_itself(replica):
    assert [replica("scans", scan(name)).status_code for name in ("a\0b", "a")] == [422, 200]


def test_tables_go_to_sqlite_and_back_whole_and_no_number_is_used_again(replica, settings, stores, tmp_path):
    replica("scans", scan("kept", id="1", truth={"x": 1.5}))
    replica("readings", {"readings": [{"receiver": "r", "device": "kept", "rssi": -60.25, "time_known": False}]})
    replica("scans", scan("erased"))
    replica("devices/erased", method="DELETE")
    replica.worker._background.close()  # or it would follow the scan after the copy
    embedded = Settings(home=tmp_path / "embedded")
    again = Settings(home=tmp_path / "again", database_url=stores.empty()["RADIOFIX_DATABASE_URL"])
    counts = copy_tables(settings, embedded)
    assert counts == copy_tables(embedded, again)
    assert (counts["scans"], counts["readings"], counts["tokens"]) == (1, 1, 1)
    with pytest.raises(RefusedError, match="already has"):
        copy_tables(embedded, again)
    for copy in (embedded, again):
        with closing(connect(settings)) as old, closing(connect(copy)) as new:
            for table in counts:
                assert (
                    new.execute(f"SELECT * FROM {table}").fetchall() == old.execute(f"SELECT * FROM {table}").fetchall()
                )
            insert = (
                "INSERT INTO scans (site, device, time_s, received_s, rssi) VALUES ('a', 'b', 0, 0, '') RETURNING seq"
            )
            assert new.execute(insert).fetchall() == [(3,)]
