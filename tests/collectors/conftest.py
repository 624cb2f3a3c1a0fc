import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import uvicorn

from radiofix.client.pinning import new_code
from radiofix.collectors.upload import clock
from radiofix.collectors.upload.enrolment import redeem_code
from radiofix.db.connections import connect
from radiofix.errors import ApiError
from radiofix.runtime.ports import claim_port
from radiofix.serving.champions import FolderRegistry
from radiofix.serving.http.app import Api
from radiofix.serving.launch.certificates import certificate_files
from radiofix.serving.state import Worker
from radiofix.settings import Settings
from radiofix.simulation.bluez import StandInBlueZ
from radiofix.store.access.collectors import add_invitation
from radiofix.store.live.scans import scans_between
from radiofix.store.sites import Site, create_site

PLATFORM = ("bentoml", "cryptography", "filelock", "mlflow", "numpy", "pandas", "prefect", "pyarrow", "torch")


class Server:
    """The API over TLS in a thread, with the site `lab`. It can be stopped and started."""

    def __init__(self, folder, wait):
        self.wait = wait
        self.settings, self.port = Settings.load(home=str(folder)), claim_port("127.0.0.1", 0)
        create_site(self.settings, Site(name="lab"))
        self.url, self.database = f"https://127.0.0.1:{self.port}", connect(self.settings)
        self.certificate, self.key = certificate_files(self.settings)
        self.worker = Worker(self.settings, FolderRegistry(folder / "models"))

    def start(self):
        tls = {"ssl_certfile": self.certificate, "ssl_keyfile": self.key, "timeout_graceful_shutdown": 0.1}
        app = Api(None, lambda: self.worker)
        self.uvicorn = uvicorn.Server(uvicorn.Config(app, port=self.port, lifespan="off", log_config=None, **tls))
        self.thread = threading.Thread(target=self.uvicorn.run)
        self.thread.start()
        self.wait(lambda: self.uvicorn.started or not self.thread.is_alive())
        assert self.uvicorn.started

    def stop(self):
        self.uvicorn.should_exit = True
        self.thread.join()

    def invite(self, name=None, fixed=False, lasts_s=600):
        code = new_code(self.certificate.read_text())
        add_invitation(self.database, code.secret, "lab", name, fixed, time.time() + lasts_s)
        return str(code)

    def enrol(self, pi, name="pi", fixed=False):
        return redeem_code(pi, self.url, self.invite(name, fixed), "raspberrypi")

    def listen_for(self, anchors=(), tags=()):
        self.database.executemany("INSERT INTO anchors VALUES ('lab', ?, 'visit')", [[one] for one in anchors])
        self.database.executemany("INSERT INTO tags VALUES ('lab', ?1, ?1)", [[one] for one in tags])

    def scans(self, device="pi"):
        return scans_between(self.database, "lab", device, 0, 1e10)

    def rows(self, query):
        return self.database.execute(query).fetchall()


@pytest.fixture
def server(tmp_path, eventually):
    with ExitStack() as stack:
        server = Server(tmp_path / "server", eventually)
        stack.enter_context(closing(server.database))
        stack.enter_context(closing(server.worker))
        server.start()
        stack.callback(server.stop)
        yield server


@pytest.fixture
def is_refused():
    """What the server says against an enrolment's token, if anything."""

    def ask(enrolment):
        try:
            with enrolment.client() as client:
                client.orders(enrolment.site)
        except ApiError as error:
            return str(error)

    return ask


@pytest.fixture
def bluez(monkeypatch, program):
    program("dbus-daemon")
    with StandInBlueZ() as stand_in:
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", stand_in.address)
        yield stand_in


@pytest.fixture
def board(monkeypatch, tmp_path):
    """The Pi's clocks: move `uptime_s` and `wall_s` by that much from the real ones, and `boot` to restart it."""
    board = SimpleNamespace(uptime_s=0.0, wall_s=0.0, boot="first", ntp=tmp_path / "synchronized")
    clocks = SimpleNamespace(
        CLOCK_MONOTONIC=None,
        clock_gettime=lambda _: time.monotonic() + board.uptime_s,
        time=lambda: time.time() + board.wall_s,
    )
    monkeypatch.setattr(clock, "time", clocks)
    monkeypatch.setattr("radiofix.collectors.upload.uplink.time", clocks)
    monkeypatch.setattr(clock, "boot_id", lambda: board.boot)
    monkeypatch.setattr(clock, "_NTP_ANSWERED", board.ntp)
    return board


@pytest.fixture
def command(settings):
    """Runs a command as on the base install, and gives its JSON result. `start` gives the process instead."""

    def start(*arguments):
        program = f"import sys; sys.modules.update(dict.fromkeys({PLATFORM})); from radiofix.cli import main; main()"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        line = [sys.executable, "-c", program, *map(str, arguments), "--json"]
        process = stack.enter_context(subprocess.Popen(line, text=True, **pipes))
        stack.callback(process.kill)
        return process

    def run(*arguments, status=0):
        process = start(*arguments)
        out, run.log = process.communicate(timeout=120)
        assert process.returncode == status and "Traceback" not in run.log, run.log
        return json.loads(out)

    run.start = start
    with ExitStack() as stack:
        yield run
