"""What a collector costs. The radio is simulated: adverts come from a stand-in BlueZ, through D-Bus and real bleak.

python benchmarks/collector.py [--pi PATH/TO/radiofix] [--addresses N]
"""

import argparse
import json
import os
import random
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count, islice
from pathlib import Path

import psutil
from surveys import report

from radiofix.runtime.ports import claim_port
from radiofix.simulation.bluez import Advert, StandInBlueZ

SERVER = [sys.executable, "-m", "radiofix"]
BEACONS = [f"00:00:00:00:01:{number:02x}" for number in range(50)]
chance = random.Random(0)


def beacon(number: int, beacons: int = len(BEACONS)) -> Advert:
    payload = b"\x02\x15" + bytes(19) + bytes([number % beacons, 197])
    return Advert(BEACONS[number % beacons], chance.randint(-90, -50), apple=payload)


def phone(number: int) -> Advert:
    return Advert(f"5a:{number.to_bytes(5).hex(':')}", -70, random=True, apple=b"\x10\x05" + chance.randbytes(5))


def run(program: list[str], home: Path, *arguments: str) -> dict:
    environment = {**os.environ, "RADIOFIX_HOME": str(home)}
    return json.loads(subprocess.check_output([*program, *arguments, "--json"], env=environment))


@contextmanager
def started(program: list[str], home: Path, *arguments: str, **variables: str) -> Iterator[subprocess.Popen]:
    environment = {**os.environ, "RADIOFIX_HOME": str(home), **variables}
    with subprocess.Popen([*program, *arguments, "--json"], env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


def peak_mb(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def play(bluez: StandInBlueZ, adverts: Iterator[Advert], per_s: int, total: int) -> None:
    """In bursts of at most a hundredth of a second."""
    burst, began_s = max(per_s // 100, 1), time.monotonic()
    for sent in range(0, total, burst):
        time.sleep(max(0, began_s + sent / per_s - time.monotonic()))
        bluez.advertise(islice(adverts, burst))


class Bench:
    def __init__(self, folder: Path, pi: list[str], url: str) -> None:
        self.folder, self.home, self.pi, self.url = folder, folder / "server", pi, url

    def query(self, text: str, *values: object) -> list:
        with closing(sqlite3.connect(self.home / "radiofix.db", timeout=30)) as database, database:
            return database.execute(text, values).fetchall()

    @contextmanager
    def collector(self, name: str, fixed: bool) -> Iterator[tuple[StandInBlueZ, psutil.Process]]:
        code = run(SERVER, self.home, "invite", "lab", "--name", name, *["--fixed"] * fixed)["code"]
        run(self.pi, self.folder / name, "enrol", self.url, code)
        with ExitStack() as stack:
            bluez = stack.enter_context(StandInBlueZ())
            bus = {"DBUS_SYSTEM_BUS_ADDRESS": bluez.address}
            process = stack.enter_context(
                started(
                    self.pi,
                    self.folder / name,
                    "collect",
                    "--radio=both" if name == "both radios" else "--radio=ble",
                    **bus,
                )
            )
            while not bluez.discovering:
                time.sleep(0.01)
            time.sleep(1.5)
            yield bluez, psutil.Process(process.pid)

    def steady(self, name: str, fixed: bool, per_s: int, advert: Callable[[int], Advert], for_s: int = 20) -> None:
        with self.collector(name, fixed) as (bluez, process):
            start_cpu_s, written, began_s = sum(process.cpu_times()[:2]), process.io_counters().write_bytes, time.time()
            play(bluez, map(advert, count()), per_s, per_s * for_s)
            time.sleep(1.5)
            report(
                name,
                adverts_per_s=per_s * for_s / (time.time() - began_s - 1.5),
                start_cpu_s=start_cpu_s,
                cores=(sum(process.cpu_times()[:2]) - start_cpu_s) / for_s,
                peak_mb=peak_mb(process),
                written_kb_per_s=(process.io_counters().write_bytes - written) / 1e3 / for_s,
                stored=self.query(
                    f"SELECT count(*) FROM {'readings WHERE receiver' if fixed else 'scans WHERE device'} = ?", name
                )[0][0],
            )

    def crowd(self, addresses: int) -> None:
        """A tag advertises after every 1,000 phones, which shows that none of the stream is lost."""
        adverts = (phone(number) if number % 1000 else beacon(0) for number in count())
        with self.collector("crowd", fixed=True) as (bluez, process):
            rss_mb = []
            for _ in range(10):
                play(bluez, adverts, 5000, addresses // 10)
                rss_mb.append(round(process.memory_info().rss / 1e6, 1))
            time.sleep(3)
        stored = dict(self.query("SELECT device, count(*) FROM readings WHERE receiver = 'crowd' GROUP BY device"))
        report("rotating addresses", addresses=addresses, rss_mb_by_tenths=rss_mb, stored=stored)


def spool_size(folder: Path) -> None:
    from radiofix.collectors.scanning import TimedScan
    from radiofix.collectors.upload.spool import Batch, Spool

    makers = {
        "a scan of 20 beacons a second": lambda at_s: Batch(
            f"0123456789ab-{at_s}", scans=[TimedScan(at_s, {one: chance.randint(-90, -50) for one in BEACONS[:20]})]
        ),
        "20 readings of 10 tags a second": lambda at_s: Batch(
            f"0123456789ab-{at_s}",
            readings=[(round(at_s + chance.random(), 3), BEACONS[n % 10], chance.randint(-90, -50)) for n in range(20)],
        ),
    }
    for name, make in makers.items():
        with closing(Spool(folder / f"{name}.db")) as spool:
            spool.add("b" * 36, [make(at_s) for at_s in range(3600)])
        report(f"spool: {name}", mb_per_day=24 * spool.path.stat().st_size / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pi", help="the `radiofix` program of a base install")
    parser.add_argument("--addresses", type=int, default=1_000_000)
    options = parser.parse_args()
    pi = [options.pi] if options.pi else SERVER

    def help_cpu_s() -> float:
        before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.check_output([*pi, "collect", "--help"])
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s

    report("collect --help", cpu_s=statistics.median(help_cpu_s() for _ in range(5)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        spool_size(folder)
        run(SERVER, folder / "server", "site", "create", "lab")
        run(SERVER, folder / "server", "tags", "lab", *(f"--add={one}" for one in BEACONS))
        with started(SERVER, folder / "server", "serve", "--tls", f"--port={claim_port('127.0.0.1', 0)}") as server:
            bench = Bench(folder, pi, json.loads(server.stdout.readline())["api"])
            bench.query("INSERT INTO anchors SELECT site, id, 'benchmark' FROM tags")
            bench.steady("carried", False, 1000, beacon)
            bench.steady("both radios", False, 1000, beacon)
            bench.steady("fixed", True, 1000, beacon)
            bench.steady("phones", False, 1000, phone)
            bench.steady("ten tags", True, 20, lambda number: beacon(number, 10))
            bench.crowd(options.addresses)


if __name__ == "__main__":
    main()
