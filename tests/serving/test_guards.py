"""Limits, faults and privacy."""

import asyncio
import json
import logging
import shutil
import threading
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from radiofix.serving import champions
from radiofix.serving.http.bodies import MAX_OBJECTS
from radiofix.serving.http.limits import Rates
from radiofix.serving.monitoring import JsonLines, metrics_text
from radiofix.serving.positioning import batch as batching
from radiofix.serving.registries import FolderRegistry
from radiofix.store.access.tokens import Role
from radiofix.store.journal import Decision, record_decision
from radiofix.store.sites import Site, save_site

RSSI = {"02:00:00:00:00:00": -50}


def scans(*devices, count=1, **fields):
    return {"scans": [{"device": device, "rssi": RSSI, **fields} for device in devices for _ in range(count)]}


def test_a_full_queue_refuses_at_once_and_what_was_admitted_is_stored(api, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING", 3)
    disk = threading.Event()
    api.worker.writer.submit(disk.wait)

    async def flood():
        calls = [asyncio.create_task(api.send("scans", scans("a"))) for _ in range(10)]
        refused, _ = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        disk.set()
        return refused.pop().result(), await asyncio.gather(*calls)

    refused, replies = asyncio.run(flood())
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert len(api("devices/a/history").json()["positions"]) == sum(reply.status_code == 200 for reply in replies) < 10


def test_bodies_share_a_memory_allowance_and_give_it_back(api):
    api.worker.bodies.limit = 2000
    assert api("scans", scans("a", count=100)).status_code == 503
    assert [api("scans", scans("a", count=20)).status_code for _ in range(4)] == [200] * 4
    assert api.worker.bodies.taken == 0


def test_a_body_of_countless_tiny_objects_is_refused_before_it_is_decoded(api):
    reply = api("locate", content=b'{"tracks": [{"scans": [' + b'{"rssi":{}},' * MAX_OBJECTS)
    assert (reply.status_code, "objects" in reply.json()["detail"]) == (413, True)


def test_a_token_over_its_rate_does_not_slow_another(api, monkeypatch):
    api.worker.rates = Rates(4)
    monkeypatch.setattr("radiofix.serving.http.limits.time", type("Stopped", (), {"monotonic": lambda: 100.0}))
    assert [api("devices").status_code for _ in range(6)] == [200] * 4 + [429] * 2
    assert api("devices", token=api.token(Role.READER)).status_code == 200


def test_past_the_device_limit_known_devices_carry_on(either_database, api, settings):
    save_site(settings, Site(name="office", max_devices=2))
    assert [api("scans", scans(*names)).status_code for names in ("a", "ab", "c", "ab")] == [200, 200, 422, 200]
    api("devices/b", method="DELETE")
    assert api("scans", scans("c")).status_code == 200


def test_scans_of_one_time_cost_no_more_than_scans_of_many(api):
    def steps(body):
        counted = []
        api.worker.recorder.database.set_progress_handler(lambda: counted.append(1), 1000)
        assert api("scans", body).status_code == 200
        return len(counted)

    apart = {"scans": [{"device": "b", "time": n, "rssi": RSSI} for n in range(1000)]}
    assert steps(scans("a", count=1000, time=5)) < 2 * steps(apart)


def test_a_full_database_acknowledges_nothing_that_it_lacks_and_recovers(api):
    database = api.worker.recorder.database
    database.execute(f"PRAGMA max_page_count = {database.execute('PRAGMA page_count').fetchone()[0] + 20}")
    statuses = [api("scans", scans("a", count=50)).status_code for _ in range(12)]
    assert (statuses[0], statuses[-1]) == (200, 503)
    assert api("locate", {"tracks": [{"scans": [{"rssi": RSSI}]}]}).status_code == 200
    database.execute("PRAGMA max_page_count = 1000000")
    assert api("scans", scans("a")).status_code == 200
    assert len(api("devices/a/history").json()["positions"]) == 50 * statuses.count(200) + 1


def test_a_reader_that_never_reads_its_stream_holds_up_nobody(api):
    async def scenario():
        stuck, never = asyncio.Event(), asyncio.Event()

        async def send(message):
            if message["type"] == "http.response.body":
                stuck.set()
                await never.wait()

        path, headers = "/v1/sites/office/stream", [(b"authorization", f"Bearer {api.admin}".encode())]
        scope = {"type": "http", "method": "GET", "path": path, "raw_path": path.encode(), "headers": headers}
        scope["query_string"] = b""
        stream = asyncio.create_task(api.app(scope, never.wait, send))
        await stuck.wait()
        replies = [await api.send("scans", scans("a")), await api.send("devices")]
        stream.cancel()
        return replies

    assert [reply.status_code for reply in asyncio.run(scenario())] == [200, 200]


class Failing(FolderRegistry):
    def champions(self):
        raise OSError("MLflow is down")


class Relay:
    """A registry that is no folder, as MLflow is not."""

    def __init__(self, folder):
        self.champions, self.download = FolderRegistry(folder).champions, FolderRegistry(folder).download


def test_with_the_registry_down_a_restart_serves_the_last_champion(settings, office_model, tmp_path):
    save_site(settings, Site(name="office"))
    record_decision(settings, "office", Decision("promoted", 7, "It is the first."))
    shutil.copytree(office_model(), tmp_path / "models" / "office" / "7")
    for registry in (Relay(tmp_path / "models"), Failing(tmp_path)):
        serving = champions.Champions(settings, registry)
        serving.start()
        serving.stop()
        assert serving.get("office").model.version == 7


def test_a_device_is_exported_whole_and_erased_without_a_trace(either_database, api, settings, monkeypatch):
    monkeypatch.setattr("radiofix.store.live.retention.CHUNK", 2)
    monkeypatch.setattr("radiofix.store.live.retention.ROWS_A_TURN", 2)
    api.worker._background.close()  # or the export has the device's presence too, from some moment on
    name = "o'brien-phone"
    api("scans", scans(name, "other", count=5, time=100))
    api("readings", {"readings": [{"receiver": "r", "device": name, "rssi": -60, "time": 200}]})
    records = [json.loads(line) for line in api(f"devices/{name}/export").text.splitlines()]
    assert [record["kind"] for record in records] == ["scan"] * 6 + ["reading"]
    assert (records[0]["rssi"], records[0]["position"]["status"]) == (RSSI, "ok")
    assert api(f"devices/{name}", method="DELETE").json() == {"scans": 6, "readings": 1, "visits": 0}
    assert [at["device"] for at in api("devices").json()["devices"]] == ["other"]
    assert not any(name.encode() in path.read_bytes() for path in settings.home.glob("radiofix.db*"))


def test_a_server_expires_old_scans_by_itself(either_database, api, start_api):
    api("scans", scans("old"))
    api.worker.recorder.database.execute("UPDATE scans SET received_s = received_s - 31 * 86400")
    api("scans", scans("replayed", time=0))
    start_api()
    deadline = time.monotonic() + 30
    while len(devices := api("devices").json()["devices"]) > 1 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [at["device"] for at in devices] == ["replayed"]


def test_scans_do_not_expire_by_default_where_the_settings_of_their_site_are_out_of_sight(api, start_api, eventually):
    for site in ("office", "empty"):
        api("scans", scans("old"), site=site)
    database = api.worker.recorder.database
    database.execute("UPDATE scans SET received_s = received_s - 31 * 86400")
    database.execute("DELETE FROM sites")
    start_api()  # as a Bento of `office`
    eventually(lambda: not database.execute("SELECT 1 FROM scans WHERE site = 'office'").fetchall())
    time.sleep(0.2)
    assert database.execute("SELECT 1 FROM scans WHERE site = 'empty'").fetchall()


def test_metrics_count_requests_and_positions(api):
    def value(name, **labels):
        samples = (s for family in text_string_to_metric_families(metrics_text().decode()) for s in family.samples)
        return sum(s.value for s in samples if s.name == name and s.labels == labels)

    def counts():
        return value("radiofix_request_seconds_count", route="scans", status="200"), value(
            "radiofix_positions_total", site="office"
        )

    before = counts()
    api("scans", scans("a", count=3))
    assert counts() == (before[0] + 1, before[1] + 3)


@pytest.mark.parametrize("message", ["plain", 'two\nlines "quoted"'])
def test_a_log_record_is_one_json_line(message):
    line = JsonLines().format(logging.makeLogRecord({"msg": message, "levelname": "INFO", "fields": {"site": "a"}}))
    assert "\n" not in line
    assert json.loads(line).items() >= {"message": message, "level": "info", "site": "a"}.items()
