"""Kills the API under load again and again, fills its disk, and counts the acknowledged scans that are missing.
Then starts it with MLflow's database destroyed.

python benchmarks/faults.py [kills] [disk] [registry]      `disk` mounts a small tmpfs, so it takes root
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from commands import run, started
from surveys import report, splits, survey

from radiofix import ApiError, Client, DeviceScan, Scan, UnreachableError
from radiofix.models.methods import method_options
from radiofix.models.training.fitting import fit_model

KILLS, SENDERS = int(os.environ.get("KILLS", 50)), 4


class Load:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self.acknowledged: set[str] = set()
        self.refusals: Counter[object] = Counter()
        self.stopping = threading.Event()

    def send(self, device: str) -> None:
        with Client(self.url, self.token, timeout_s=120) as client:
            for number in count():
                if self.stopping.is_set():
                    return
                scans = [
                    DeviceScan(id=f"{device}-{number}-{n}", device=device, rssi={"0": -40, "5": -60}) for n in range(5)
                ]
                try:
                    client.send("office", scans)
                    self.acknowledged.update(scan.id for scan in scans)
                except (ApiError, UnreachableError) as error:
                    self.refusals[getattr(error, "status", "no answer")] += 1
                    time.sleep(0.05)

    def wait_for_more(self, scans: int) -> None:
        target = len(self.acknowledged) + scans
        while len(self.acknowledged) < target:
            time.sleep(0.002)


@contextmanager
def loaded(name: str, home: Path) -> Iterator[tuple[Load, psutil.Process]]:
    os.environ["RADIOFIX_HOME"] = str(home)
    run("site", "create", "office")
    data = splits("wifi220/train")
    fit_model(
        "fnn", method_options("fnn", {"epochs": 1}), data.train, data.validation, 5, home / "served" / "office" / "1"
    )
    with started("serve") as (url, server):
        load = Load(url, run("token", "create", "--role", "collector")["token"])
        senders = [threading.Thread(target=load.send, args=(f"d{n}",), daemon=True) for n in range(SENDERS)]
        for sender in senders:
            sender.start()
        yield load, psutil.Process(server.pid)
        load.stopping.set()
        for sender in senders:
            sender.join()
    with closing(sqlite3.connect(home / "radiofix.db")) as database:
        stored = {scan_id for (scan_id,) in database.execute("SELECT id FROM scans")}
        [integrity] = database.execute("PRAGMA integrity_check").fetchone()
    lost = len(load.acknowledged - stored)
    report(
        name,
        acknowledged=len(load.acknowledged),
        lost=lost,
        integrity=integrity,
        refusals={str(k): n for k, n in load.refusals.items()},
    )


def kills(home: Path) -> None:
    """BentoML starts another worker each time."""
    random = np.random.default_rng(0)
    with loaded(f"{KILLS} SIGKILLs", home) as (load, server):
        for _ in range(KILLS):
            load.wait_for_more(int(random.integers(50, 600)))
            [worker] = [child for child in server.children(recursive=True) if "--worker-id" in child.cmdline()]
            worker.kill()
            worker.wait()
        load.wait_for_more(50)


def disk(home: Path) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", home], check=True)
    try:
        with loaded("a full disk", home) as (load, _):
            load.wait_for_more(100)
            with suppress(OSError):  # the senders may take the last of the room first
                (home / "filler").write_bytes(bytes(max(0, psutil.disk_usage(str(home)).free - 200_000)))
            while load.refusals[503] < 50:
                time.sleep(0.1)
            (home / "filler").unlink()
            load.wait_for_more(500)
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


def registry(home: Path) -> None:
    os.environ["RADIOFIX_HOME"] = str(home)
    run("train", "office", survey("wifi220/train"), "--model", "wknn")
    token, answers = run("token", "create", "--role", "reader")["token"], []
    for _ in range(2):
        started_s = time.perf_counter()
        with started("serve") as (url, _), Client(url, token) as client:
            answers.append(client.locate("office", [[Scan(rssi={"0": -40, "5": -60})]]))
            ready_s = time.perf_counter() - started_s
        for file in home.glob("mlflow/mlflow.db*"):
            file.write_bytes(b"not a database" * 1000)
    report("MLflow's database destroyed", same_answer=answers[0] == answers[1], ready_s=ready_s)


if __name__ == "__main__":
    for part in (kills, disk, registry):
        if part.__name__ in (sys.argv[1:] or ["kills", "registry"]):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
