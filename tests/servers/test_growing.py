"""One installation's life, in order: a home of format 1 is moved, goes to the large stores, and comes back."""

import json
import secrets
import shutil
import tarfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest

from radiofix.errors import InputError, RadiofixError
from radiofix.flows.backups.manifest import verified
from radiofix.runtime.ports import claim_port
from radiofix.simulation.office import office_radio, office_walk

FORMAT_1 = Path(__file__).with_name("format_1")
THEN = json.loads((FORMAT_1 / "expected.json").read_text())


def api_of(server):
    headers = {"authorization": f"Bearer {THEN['token']}"}
    return httpx.Client(base_url=f"{server.urls['api']}/v1/sites/office", headers=headers, timeout=30)


def history(api, device):
    return api.get(f"devices/{device}/history", params={"limit": 10_000}).raise_for_status().json()["positions"]


def assert_holds(now, then):
    """Later versions may say more, and other processors may round otherwise."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then, abs=2e-3) if isinstance(then, float) else then)


def assert_serves_as_then(api):
    assert_holds(api.post("locate", json=THEN["tracks"]).json(), THEN["located"])
    assert_holds(history(api, "cart"), THEN["history"]["positions"])
    assert api.post("scans", json={"scans": THEN["scans"]}).json()["duplicates"] == len(THEN["scans"])


class Load:
    """Devices that keep walking. Each request goes to the next replica, again and again until one acknowledges it."""

    def __init__(self, apis, devices):
        self.apis, self.devices = apis, devices
        self.sent, self.answered, self.failures = [], [], Counter()
        self.heard = [scan.rssi for scan in office_walk(office_radio(), np.random.default_rng(3), 100).scans("-")]

    @contextmanager
    def running(self):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self._send, stop)
            try:
                yield self
            finally:
                stop.set()
            sending.result()

    def wait_for(self, requests):
        wanted, deadline = len(self.sent) + requests, time.monotonic() + 60
        while len(self.sent) < wanted:
            assert time.monotonic() < deadline, self.failures
            time.sleep(0.02)

    def _send(self, stop):
        for turn in count():
            if stop.wait(0.05):
                return
            step, api = len(self.sent), self.apis[turn % len(self.apis)]
            time_s = 4 * step  # far ahead of the pace of real time, or a stall could pass for a clock that is behind
            scans = [
                {"id": str(step), "device": device, "time": time_s, "rssi": self.heard[(step + 9 * number) % 100]}
                for number, device in enumerate(self.devices)
            ]
            try:
                self.answered += api.post("scans", json={"scans": scans}).raise_for_status().json()["positions"]
                self.sent.append(scans)
            except httpx.HTTPError as error:
                self.failures[error.response.status_code if isinstance(error, httpx.HTTPStatusError) else "down"] += 1


@pytest.fixture(scope="module")
def single(new_home):
    """The home that commit 00f7dad wrote, at another path, with its API running."""
    home = new_home()
    with tarfile.open(FORMAT_1 / "home.tar.xz") as archive:
        archive.extractall(home.path.parent, filter="data")
    with home.start("serve") as server, api_of(server) as home.api:
        yield home


@pytest.fixture(scope="module")
def backup(single, tmp_path_factory):
    """Taken under load."""
    folder = tmp_path_factory.mktemp("backups") / "first"
    with Load([single.api], ["busy-1", "busy-2"]).running() as load:
        load.wait_for(5)
        before = len(load.sent)
        single.run("backup", folder)
    return SimpleNamespace(folder=folder, load=load, acknowledged_before=before)


@pytest.fixture(scope="module")
def cluster(backup, stores, new_home):
    """Prefect, two replicas and two workers. Each of them, and each command, has an empty home of its own."""
    port = claim_port("127.0.0.1", 0)
    settings = stores.empty() | {
        "RADIOFIX_PASSWORD": secrets.token_hex(16),
        "RADIOFIX_PREFECT_URL": f"http://127.0.0.1:{port}",
        "RADIOFIX_ENVIRONMENT": "cluster",
        "RADIOFIX_WATCH_S": "86400",
    }
    with ExitStack() as stack, ThreadPoolExecutor(4) as starting:

        def start(command, port=None):
            return stack.enter_context(new_home(settings).start(command, port=port))

        def run(*arguments, status=0, **changes):
            return new_home(settings | changes).run(*arguments, status=status)

        prefect = start("prefect", port)
        run("restore", backup.folder)
        *replicas, first_worker, _ = starting.map(start, ["serve", "serve", "worker", "worker"])
        yield SimpleNamespace(
            start=start,
            run=run,
            prefect=prefect,
            prefect_port=port,
            replicas=replicas,
            first_worker=first_worker,
            apis=[stack.enter_context(api_of(replica)) for replica in replicas],
            sign_in=("radiofix", settings["RADIOFIX_PASSWORD"]),
        )


def kill(process):
    """With all that it started, and no chance to tidy up."""
    for one in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            one.kill()
    process.wait()


def test_a_home_of_format_1_opens_whole_in_another_folder(single):
    assert_serves_as_then(single.api)
    for command in ("models", "journal", "datasets"):
        assert_holds(single.run(command, "office"), THEN[command])


def test_a_backup_is_private_and_stamped_and_damage_to_it_is_found(backup, tmp_path):
    assert not backup.load.failures
    assert (backup.folder.stat().st_mode & 0o777, verified(backup.folder).format_version) == (0o700, 2)
    copy = shutil.copytree(backup.folder, tmp_path / "copy")
    next(copy.rglob("model.onnx")).write_bytes(b"rot")
    with pytest.raises(InputError, match=r"damaged.*model\.onnx"):
        verified(copy)
    (copy / "backup.json").write_text('{"format_version": 999}')
    with pytest.raises(RadiofixError, match="Upgrade radiofix"):
        verified(copy)


def test_the_large_stores_take_the_backup_and_are_not_overwritten(cluster, backup):
    for api in cluster.apis:
        assert_serves_as_then(api)
    first, second = history(api, "busy-1"), history(api, "busy-2")
    assert len(first) == len(second) >= backup.acknowledged_before  # no request is there by half
    assert "already has" in cluster.run("restore", backup.folder, status=1)["error"]


def test_nothing_acknowledged_is_lost_when_a_replica_dies_and_each_server_restarts(cluster, stores, single):
    devices = [f"walker-{number}" for number in range(4)]
    with Load(list(cluster.apis), devices).running() as load:
        load.wait_for(10)
        stores.control("restart", "s3", "valkey")
        cluster.prefect.terminate()
        cluster.prefect.wait()
        cluster.start("prefect", cluster.prefect_port)
        assert not load.failures
        stores.control("restart", "postgres")
        load.wait_for(10)
        kill(cluster.replicas[0])
        load.wait_for(20)
    assert load.failures["down"] and set(load.failures) <= {"down", 503}

    alone = [single.api.post("scans", json={"scans": scans}).json()["positions"] for scans in load.sent]
    assert_holds(load.answered, [position for positions in alone for position in positions])
    for device in devices:
        assert len(history(cluster.apis[1], device)) == len(load.sent)
        assert_holds(history(cluster.apis[1], device), history(single.api, device))


def test_the_remaining_worker_retrains_on_the_restored_schedule(cluster, office_files, eventually):
    workers = f"http://127.0.0.1:{cluster.prefect_port}/api/work_pools/radiofix.cluster/workers/filter"
    eventually(lambda: len(httpx.post(workers, auth=cluster.sign_in, timeout=60).json()) == 2)
    assert httpx.post(workers, timeout=60).status_code == 401
    kill(cluster.first_worker)
    cluster.run("ingest", "office", *sorted(office_files.iterdir())[:4])
    eventually(lambda: cluster.apis[1].post("locate", json=THEN["tracks"]).json()["model"]["version"] == 3, 180)


def test_tuning_runs_its_trials_on_dask_and_mlflow_shows_them(cluster):
    tuned = cluster.run("tune", "office", "--model", "wknn", "--trials", 3, "--no-promote", RADIOFIX_DASK="2")
    assert (tuned["trials"], tuned["version"]) == (3, 4)
    task_runs = f"http://127.0.0.1:{cluster.prefect_port}/api/task_runs/filter"
    tasks = httpx.post(task_runs, auth=cluster.sign_in, timeout=60).json()
    assert sum(task["name"].startswith("trial") for task in tasks) == 2

    with httpx.Client(base_url=cluster.start("mlflow").urls["mlflow"], auth=cluster.sign_in, timeout=120) as mlflow:
        card = mlflow.get("model-versions/get-artifact?name=office&version=4&path=data/files/model.json")
        assert card.json()["method"] == "wknn"


def test_it_all_comes_back_to_one_machine(cluster, new_home, tmp_path):
    home, there = new_home(), cluster.apis[1]
    cluster.run("backup", tmp_path / "second")
    assert_holds([kept["schedule"] for kept in home.run("restore", tmp_path / "second")["schedules"]], THEN["schedule"])
    shutil.rmtree(tmp_path / "second")
    with home.start("serve") as server, api_of(server) as here:
        assert history(here, "walker-0") == history(there, "walker-0")
        assert here.post("locate", json=THEN["tracks"]).json() == there.post("locate", json=THEN["tracks"]).json()
    journal = home.run("journal", "office")
    assert_holds(journal[:-2], THEN["journal"])
    assert [(entry["version"], entry["action"]) for entry in journal[-2:]] == [(3, "promoted"), (4, "held")]
