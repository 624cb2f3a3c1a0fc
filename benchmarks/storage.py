"""What stored scans cost: bytes at rest, and how much work on twenty million of them delays `/scans`.

python benchmarks/storage.py [size] [scale]      MILLIONS=20 sets the scale
"""

import os
import secrets
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from capacity import address
from commands import run, started
from msgspec.structs import replace
from surveys import report, splits

from radiofix import DeviceScan, Reading
from radiofix.db.connections import Database, opened
from radiofix.db.turns import shrink_in_turns
from radiofix.models.inference.card import read_card, write_card
from radiofix.models.methods import method_options
from radiofix.models.training.fitting import fit_model
from radiofix.serving.champions import Champions
from radiofix.serving.live.presence import follow_devices
from radiofix.serving.positioning.ahead import ScansJob
from radiofix.serving.positioning.join import Joiner, ReadingsJob
from radiofix.serving.positioning.record import Recorder
from radiofix.serving.registries import FolderRegistry
from radiofix.settings import Settings
from radiofix.store.archive import parquet
from radiofix.store.archive.catalogue import add_archive, site_archives
from radiofix.store.archive.compaction import write_archive
from radiofix.store.journal import Decision, record_decision
from radiofix.store.live.retention import tidy
from radiofix.store.sites import create_site
from radiofix.types.sites import Site

SITE, PERIOD_S, DAY_S = Site(name="office"), 5, 86_400
RANDOM = np.random.default_rng(0)


def serve_model(settings: Settings, survey: str) -> tuple[Champions, list[dict[str, float]]]:
    """A quick model whose anchors are MAC addresses, and the survey's scans."""
    create_site(settings, SITE)
    data, folder = splits(survey), settings.home / "served" / "office" / "1"
    fit_model("fnn", method_options("fnn", {"epochs": 2}), data.train, data.validation, data.bin_s, folder)
    card = read_card(folder)
    write_card(folder, replace(card, anchors=tuple(map(address, card.anchors))))
    (champions := Champions(settings, FolderRegistry(settings.home / "served"))).refresh()
    heard = data.train.take(np.arange(min(len(data.train), 6000))).heard()
    return champions, [{address(anchor): dbm for anchor, dbm in scan.items()} for scan in heard]


def noisy(rssi: dict[str, float]) -> dict[str, float | None]:
    """No two scans are alike, or they would compress better than real ones."""
    return dict(zip(rssi, (np.round(list(rssi.values())) + RANDOM.integers(-2, 3, len(rssi))).tolist(), strict=True))


def send_scans(recorder: Recorder, heard: list[dict[str, float]], devices: int, steps: int, start_s: float) -> int:
    """As the client sends them, one a request, each with a random id. Gives the number of readings."""
    readings = 0
    for step in range(steps):
        jobs = []
        for device in range(devices):
            time_s = start_s + PERIOD_S * step + RANDOM.random()
            rssi = noisy(heard[(step + 61 * device) % len(heard)])
            scan = DeviceScan(id=f"{secrets.token_hex(8)}-0", device=f"device-{device}", time=time_s, rssi=rssi)
            jobs.append(ScansJob("office", [scan], time_s + RANDOM.random() / 10))
            readings += len(rssi)
        recorder.record(jobs)
    return readings


def size_bytes(database: Database) -> int:
    shrink_in_turns(database)
    files = [*database.settings.home.glob("radiofix.db*"), *database.settings.home.glob("sites/*/history/*/*/*")]
    return sum(file.stat().st_size for file in files)


def at_rest(name: str, database: Database, send: Callable[[], tuple[int, int]]) -> None:
    empty = size_bytes(database)
    scans, readings = send()
    recent, started_s = size_bytes(database) - empty, time.process_time()
    tidy(database, SITE, now=True)
    cpu_us, total = 1e6 * (time.process_time() - started_s), size_bytes(database) - empty
    figures = {"in_database": recent / scans, "at_rest": total / scans, "compaction_cpu_us": cpu_us / scans}
    report(name, scans=scans, readings_a_scan=readings / scans, **figures, at_rest_a_reading=total / readings)


def size(home: Path) -> None:
    start_s = time.time() - 4000
    with opened(Settings(home / "wifi")) as database:
        champions, heard = serve_model(database.settings, "wifi220/train")
        recorder = Recorder(database, champions)
        at_rest("wifi220, bytes a scan", database, lambda: (72_000, send_scans(recorder, heard, 100, 720, start_s)))
    with opened(Settings(home / "ble")) as database:
        champions, heard = serve_model(database.settings, "tetam/set_2")
        joiner, boots = Joiner(Recorder(database, champions)), {name: secrets.token_hex(6) for name in heard[9]}

        def send() -> tuple[int, int]:
            """Each receiver hears each of 20 tags twice a second, and uploads once a second with ids as a Pi's."""
            count = 0
            for second in range(600):
                jobs = []
                for receiver, boot in boots.items():
                    levels = [
                        (tag, heard[(second + 200 * tag) % len(heard)].get(receiver, -90)) for tag in range(20)
                    ] * 2
                    times_s = np.sort(start_s + second + RANDOM.random(len(levels))).tolist()
                    readings = [
                        Reading(
                            id=f"{boot}-{second}-{n}",
                            receiver=receiver,
                            device=f"tag-{tag}",
                            time=times_s[n],
                            rssi=round(dbm + RANDOM.normal(0, 3)),
                        )
                        for n, (tag, dbm) in enumerate(levels)
                    ]
                    jobs.append(ReadingsJob("office", readings, start_s + second + 1 + RANDOM.random() / 10))
                    count += len(readings)
                joiner.record(jobs)
            return database.execute("SELECT count(*) FROM scans").fetchone()[0], count

        at_rest("fixed receivers, with their joined scans", database, send)


def fill_archive(database: Database, hours: int) -> None:
    """An hour of 80 devices is archived. Twelve such groups, for each earlier hour, are made from it."""
    [first] = site_archives(database, "office")
    table = parquet.read_table(first.path(database.settings))
    for hour in range(1, hours + 1):
        for group in range(12):
            changes = {name: pc.subtract(table[name], 3600.0 * hour) for name in ("time", "received")}
            changes["device"] = pc.binary_join_element_wise(pa.scalar(f"group-{group:02}"), table["device"], "-")
            changes["seq"] = pc.subtract(table["seq"], (12 * hour + group) * len(table))
            copy = pa.table({name: changes.get(name, table[name]) for name in table.column_names}, table.schema)
            add_archive(database, write_archive(database, "office", "scans", copy)._replace(cleared=True))


def beside_scans(name: str, api: httpx.Client, rssi: dict[str, float], work: Callable[[], Any]) -> None:
    """One sender's waits, a scan every 10 ms, for as long as the work takes and at least two seconds."""
    waits_s, took_s = [], []

    def timed() -> None:
        started_s = time.perf_counter()
        work()
        took_s.append(time.perf_counter() - started_s)

    (worker := threading.Thread(target=timed)).start()
    while worker.is_alive() or len(waits_s) < 200:
        started_s = time.perf_counter()
        api.post("scans", json={"scans": [{"device": "live", "rssi": rssi}]}).raise_for_status()
        waits_s.append(time.perf_counter() - started_s)
        time.sleep(0.01)
    report(name, took_s=took_s[0], scans_p99_ms=1000 * np.percentile(waits_s, 99), scans_worst_ms=1000 * max(waits_s))


def scale(home: Path) -> None:
    os.environ["RADIOFIX_HOME"], now_s = str(home / "home"), time.time()
    with opened(Settings.load()) as database:
        champions, heard = serve_model(database.settings, "wifi220/train")
        recorder = Recorder(database, champions)
        send_scans(recorder, heard, 80, 720, now_s - 7300)
        follow_devices(database, SITE)  # as a running API would have, long before they are archived
        tidy(database, SITE, now=True)
        fill_archive(database, round(float(os.environ.get("MILLIONS", 20)) * 1e6 / (12 * 80 * 720)))
        names = [f"group-{group:02}-device-{n}" for group in range(12) for n in range(80)]
        recorder.record([ScansJob("office", [DeviceScan(device=name, rssi={}) for name in names], now_s)])
        follow_devices(database, SITE)
        database.execute("UPDATE devices SET archived_s = ?", (now_s - 7300,))
        send_scans(recorder, heard, 300, 600, now_s - 3100)
        follow_devices(database, SITE)
        record_decision(database.settings, "office", Decision("promoted", 1, "The API serves its own copy."))
        report("archived", scans=sum(one.row_count for one in site_archives(database, "office")))
    headers = {"authorization": f"Bearer {run('token', 'create', '--role', 'admin')['token']}"}
    with (
        started("serve") as (url, _),
        httpx.Client(base_url=f"{url}/v1/sites/office", headers=headers, timeout=600) as api,
    ):
        day, one = {"since": now_s - 7300 - DAY_S, "until": now_s - 7300}, "devices/group-03-device-7"
        late = {"scans": [{"device": "group-05-device-1", "time": now_s - 40_000, "rssi": heard[1]}]}
        works: dict[str, Callable[[], Any]] = {
            "nothing": lambda: None,
            "a device's day, at first": lambda: api.get(
                f"{one}/history", params=day | {"limit": 20_000}
            ).raise_for_status(),
            "a device's day": lambda: api.get(f"{one}/history", params=day | {"limit": 20_000}).raise_for_status(),
            "the site's day, replayed": lambda: api.get("history", params=day).raise_for_status(),
            "a late scan": lambda: api.post("scans", json=late).raise_for_status(),
            "an export": lambda: api.get(f"{one}/export").raise_for_status(),
            "an erasure": lambda: api.delete(one).raise_for_status(),
            "a backup": lambda: run("backup", home / "backup"),
            "compacting 180,000 scans": lambda: run("prune", "office"),
            "expiring them all": lambda: (run("site", "set", "office", "keep_scans_days=0.02"), run("prune", "office")),
        }
        for name, work in works.items():
            beside_scans(name, api, heard[0], work)


if __name__ == "__main__":
    for part in (size, scale):
        if part.__name__ in (sys.argv[1:] or ["size", "scale"]):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
