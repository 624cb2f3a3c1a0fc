import json
import os
import secrets
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings as hypothesis_settings

from radiofix.runtime.telemetry import silence_telemetry
from radiofix.settings import Settings
from radiofix.simulation.office import office_radio, office_walk

ARCHIVES = Path(os.environ.get("RADIOFIX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

silence_telemetry()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
hypothesis_settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The long files go first, so that neither process is left with one at the end."""
    items.sort(key=lambda item: "servers" not in item.path.parts[-3:])


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """survey("tetam") is the folder of that public survey, unpacked once."""
    folder = tmp_path_factory.mktemp("surveys")

    @cache
    def unpacked(name):
        archive = ARCHIVES / f"{name}.tar.xz"
        if not archive.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the survey {archive}")
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
        return folder / name

    return unpacked


@pytest.fixture(scope="session")
def program():
    """program("caddy") is its path."""

    def find(name):
        if not (path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/opt/homebrew/sbin")):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}: see .ci/run")
        return path

    return find


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """An empty home."""
    monkeypatch.setenv("RADIOFIX_HOME", str(tmp_path / "home"))
    return Settings.load()


class Stores:
    """PostgreSQL, Valkey and S3, as `scripts/servers` runs them."""

    def __init__(self, folder):
        self.folder = folder

    def control(self, action, *names):
        """Start, stop or restart all, or those named: postgres, valkey, s3. Gives their settings."""
        command = [sys.executable, Path(__file__).parents[1] / "scripts" / "servers", action, self.folder, *names]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return dict(line.removeprefix("export ").split("=", 1) for line in done.stdout.splitlines())

    def empty(self):
        """The environment of an installation with a new database and a new S3 folder."""
        import psycopg

        name, shared = f"test_{secrets.token_hex(4)}", self.environment
        with psycopg.connect(shared["RADIOFIX_DATABASE_URL"], autocommit=True) as database:
            database.execute(f"CREATE DATABASE {name}")
        return shared | {
            "RADIOFIX_DATABASE_URL": f"{shared['RADIOFIX_DATABASE_URL'].rpartition('/')[0]}/{name}",
            "RADIOFIX_STORAGE_URL": f"{shared['RADIOFIX_STORAGE_URL']}/{name}",
        }


@pytest.fixture(scope="session")
def stores(program):
    for name in ("postgres", "valkey-server", "weed"):
        program(name)
    # Not in pytest's own folder, which PostgreSQL's account cannot enter when the tests run as root.
    with tempfile.TemporaryDirectory(prefix="radiofix-stores-") as folder:
        stores = Stores(folder)
        try:
            stores.environment = stores.control("start")
            yield stores
        finally:
            stores.control("stop")


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, monkeypatch):
    """Runs a test on each database. Ask for it before `settings`."""
    if request.param == "postgresql":
        environment = request.getfixturevalue("stores").empty()
        for name in ("RADIOFIX_DATABASE_URL", "RADIOFIX_VALKEY_URL"):
            monkeypatch.setenv(name, environment[name])


@pytest.fixture
def large_settings(stores, settings, monkeypatch):
    """An empty home, whose state is in PostgreSQL, Valkey and S3."""
    for name, value in stores.empty().items():
        monkeypatch.setenv(name, value)
    return Settings.load()


@pytest.fixture(scope="session")
def office_files(tmp_path_factory):
    """A folder of twelve simulated walks."""
    folder, radio, random = tmp_path_factory.mktemp("office"), office_radio(), np.random.default_rng(1)
    for walk in range(12):
        office_walk(radio, random, 200).write(folder / f"walk-{walk:02}.csv")
    return folder


@pytest.fixture(scope="session")
def office(office_files):
    """Those walks as splits: nine to train on, one to validate and two to judge."""
    from radiofix.flows.datasets.manifests import Splits
    from radiofix.flows.datasets.scans import to_tracks
    from radiofix.flows.readers import read_survey

    tracks, _ = to_tracks(read_survey([office_files]), 1.0)
    return Splits(tracks.take(tracks.track < 9), tracks.take(tracks.track == 9), tracks.take(tracks.track > 9), 1.0)


@pytest.fixture(scope="session")
def office_model(office, tmp_path_factory):
    """office_model(seed) is the folder of a small TCN of the simulated office."""
    from radiofix.models.methods import method_options
    from radiofix.models.training.fitting import fit_model

    @cache
    def fitted(seed=0, epochs=12):
        options = method_options("tcn", {"seed": seed, "epochs": epochs, "kernels": 32})
        folder = tmp_path_factory.mktemp("model") / "files"
        return fit_model("tcn", options, office.train, office.validation, office.bin_s, folder).folder

    return fitted


@pytest.fixture(scope="session")
def hear():
    """hear(room) is what one receiver in each of three rooms hears of a device in that room, or it of them."""
    random, rooms = np.random.default_rng(2), ("kitchen", "study", "hall")
    return lambda room: {other: round(random.normal(-50 if other == room else -78, 2)) for other in rooms}


@pytest.fixture
def webhook():
    """It keeps each call's headers and body, and its message. The first `failures` calls get a 500."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.messages.append(json.loads(body))
            server.calls.append((self.headers, body))
            self.send_response(204 if len(server.calls) > server.failures else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.calls, server.messages, server.failures = [], [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, timeout_s=60):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)
        return value

    return wait
