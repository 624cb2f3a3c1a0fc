"""Collectors as their users run them: real commands and real bleak, with a stand-in for BlueZ."""

import json
import random
import re
import select
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from uuid import UUID

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from radiofix import Client, UnreachableError
from radiofix.client.pinning import new_code
from radiofix.collectors.upload.enrolment import load_enrolment, redeem_code
from radiofix.db.connections import connect
from radiofix.errors import ApiError
from radiofix.runtime.ports import claim_port
from radiofix.settings import Settings
from radiofix.simulation.bluez import Advert, StandInBlueZ
from radiofix.store.access.collectors import add_invitation
from radiofix.store.live.packing import unpack_scan
from radiofix.store.sites import Site, create_site
from radiofix.types.scans import anchor_id

CORNERS = [(0, 0), (10, 0), (0, 10), (10, 10)]
POINTS = [(x, y) for x in (1, 5, 9) for y in (1, 5, 9)]
TAG = "e7:8f:13:56:24:ce"


def launch(pi, *arguments, **options):
    command = [sys.executable, "-m", "radiofix", *map(str, arguments)]
    return subprocess.Popen(command, env=pi.environment, text=True, **options)


@contextmanager
def running(pi, *arguments, **options):
    with launch(pi, *arguments, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def rows(home, query, *values):
    with closing(sqlite3.connect(home.path / "radiofix.db", timeout=30)) as database:
        return database.execute(query, values).fetchall()


class Air(ExitStack):
    """Four times a second, each Pi hears what its `adverts` function gives for the place `at`."""

    def __init__(self, new_home):
        super().__init__()
        self.new_home, self.at, self.pis, self.random = new_home, POINTS[0], [], random.Random(0)
        self.over = threading.Event()

    def rssi(self, corner):
        return round(-50 - 25 * np.log10(np.hypot(*np.subtract(self.at, corner))) + self.random.gauss(0, 1))

    def add_pi(self, name, adverts):
        pi, bluez = self.new_home(name), self.enter_context(StandInBlueZ())
        pi.environment["DBUS_SYSTEM_BUS_ADDRESS"] = bluez.address

        def send():
            while not self.over.wait(0.25):
                phone = Advert(f"5a:{self.random.randbytes(5).hex(':')}", -60, random=True)
                bluez.advertise([*adverts(), phone])

        thread = threading.Thread(target=send)
        thread.start()
        self.callback(thread.join)
        self.callback(self.over.set)
        return pi

    def survey(self, pi, *options):
        """Visits every point in one sitting, with a slip that is undone."""
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.PIPE}
        with running(pi, "survey", "--seconds=1", "--readings=4", "--json", *options, **pipes) as process:
            for at, line in [(POINTS[0], "70,70"), (POINTS[0], "undo"), *((at, "{},{}".format(*at)) for at in POINTS)]:
                self.at = at
                print(line, file=process.stdin, flush=True)
                while not re.search("Saved|Undid", said := process.stderr.readline()):
                    assert said and "nothing is saved" not in said
            return json.loads(process.communicate("done\n")[0])


@pytest.fixture
def new_home(home, tmp_path):
    return lambda name: type(home)(tmp_path / name)


@pytest.fixture
def air(new_home, program):
    program("dbus-daemon")
    with Air(new_home) as air:
        yield air


def assert_follows(platform, site, device, air, eventually):
    with Client(platform.urls["api"], platform.token) as client:
        for air.at in (POINTS[0], POINTS[-1]):

            def is_near():
                found = [one for one in client.devices(site) if one.status == "ok" and one.device == device]
                return found and np.hypot(found[0].x - air.at[0], found[0].y - air.at[1]) < 4.5

            eventually(is_near)


def test_a_carried_pi_goes_from_an_empty_site_to_a_live_position(platform, air, eventually):
    beacons = [b"\x02\x15" + UUID(int=7).bytes + bytes([0, 1, 0, minor, 197]) for minor in range(4)]
    pi = air.add_pi(
        "pi", lambda: [Advert(f"c0:00:00:00:00:0{n}", air.rssi(CORNERS[n]), True, beacons[n]) for n in range(4)]
    )
    platform.run("site", "create", "carried")
    pi.run("enrol", platform.urls["api"], platform.run("invite", "carried")["code"], "--name", "cart")
    assert pi.run("doctor", "--seconds=1")["ok"]

    surveyed = air.survey(pi)
    anchors = [f"ibeacon:{UUID(int=7)}:1:{minor}" for minor in range(4)]
    assert surveyed == {"visits": [f"{x},{y}" for x, y in POINTS], "anchors": anchors, "unsent": 0}
    assert platform.run("train", "carried", "--model", "wknn")["promoted"]
    assert len(platform.run("datasets", "carried", "--tracks")) == len(POINTS)
    assert "cannot be undone" in pi.run("survey", "--undo", status=1)["error"]

    with running(pi, "collect"):
        assert_follows(platform, "carried", "cart", air, eventually)
    (status,) = platform.run("collectors", "carried")
    assert (status["name"], status["backlog"], status["problems"]) == ("cart", 0, [])
    assert status["readings_per_s"] > 1 and abs(status["clock_offset_s"]) < 5
    stored = rows(platform, "SELECT rssi FROM scans WHERE site = 'carried'")
    assert {anchor for (rssi,) in stored for anchor in unpack_scan(rssi, 0).rssi} == set(anchors)

    platform.run("collectors", "carried", "--revoke", "cart")
    with load_enrolment(Settings(pi.path)).client() as client, pytest.raises(ApiError, match="revoked"):
        eventually(lambda: not client.orders("carried"))  # a worker remembers a token for a moment
    checks = {check["name"]: check for check in pi.run("doctor", "--seconds=0.5", status=1)["checks"]}
    assert checks["server"]["result"] == "failed" and "Enrol again" in checks["server"]["detail"]


def test_a_carried_pi_that_looks_for_anchors_can_be_tapped_in_an_empty_site(platform, air, eventually):
    beacon = b"\x02\x15" + UUID(int=7).bytes + bytes([0, 1, 0, 1, 197])
    pi = air.add_pi("pi", lambda: [Advert("c0:00:00:00:00:01", -60, True, beacon)])
    create_site(Settings(platform.path), Site(name="looking"))
    headers = {"authorization": f"Bearer {platform.token}"}
    with httpx.Client(base_url=f"{platform.urls['api']}/v1/sites/looking", headers=headers, timeout=60) as api:
        api.put("discovery", json={}).raise_for_status()
        pi.run("enrol", platform.urls["api"], api.post("invitations", json={"name": "cart"}).json()["code"])
        start_s = time.time()
        with running(pi, "collect"):
            eventually(lambda: api.get("devices").json()["devices"])
        waypoints = [{"time": time_s, "truth": {"x": 1, "y": 2}} for time_s in (start_s, time.time())]
        api.post("taps", json={"id": "tap", "device": "cart", "waypoints": waypoints}).raise_for_status()
        assert api.get("orders").json()["orders"]["anchors"] == [f"ibeacon:{UUID(int=7)}:1:1"]


def test_fixed_pis_go_from_an_empty_site_to_a_live_position(platform, air, eventually):
    platform.run("site", "create", "fixed")
    platform.run("tags", "fixed", "--add", f"{TAG.upper()}=trolley")
    with ExitStack() as fleet:
        for number, corner in enumerate(CORNERS):
            pi = air.add_pi(f"pi{number}", lambda corner=corner: [Advert(TAG, air.rssi(corner), True)])
            pi.run(
                "enrol", platform.urls["api"], platform.run("invite", "fixed", "--fixed", f"--name=pi{number}")["code"]
            )
            fleet.enter_context(running(pi, "collect"))
        eventually(lambda: len(rows(platform, "SELECT DISTINCT receiver FROM readings WHERE site = 'fixed'")) == 4)
        assert len(air.survey(pi, "--tag", "trolley")["visits"]) == len(POINTS)
        assert platform.run("train", "fixed", "--model", "wknn")["promoted"]
        assert_follows(platform, "fixed", "trolley", air, eventually)
    assert rows(platform, "SELECT DISTINCT device FROM readings WHERE site = 'fixed'") == [("trolley",)]


class Network:
    """A relay to the server. While `cut`, it lets requests through and loses the answers, or drops the line."""

    def __init__(self, server_port):
        self.listener, self.server_port = socket.create_server(("127.0.0.1", 0)), server_port
        self.port, self.cut, self.losses = self.listener.getsockname()[1], False, 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=(self.listener.accept()[0],), daemon=True).start()

    def relay(self, pi):
        with suppress(OSError), pi, socket.create_connection(("127.0.0.1", self.server_port)) as server:
            while True:
                source = select.select([pi, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)) or (self.cut and source is server):
                    self.losses += bool(data)
                    return
                (server if source is pi else pi).sendall(data)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def kill_everything_of(server):
    """The command and the processes under it, with no chance to tidy up."""
    family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()


def test_twelve_collectors_store_each_reading_once_through_cuts_and_kills(home, new_home, survey, tmp_path, eventually):
    tetam, chance, port = survey("tetam"), random.Random(5), claim_port("127.0.0.1", 0)
    (tmp_path / "points").mkdir()
    for path in (tetam / "set_1").rglob("*.mbd"):
        with path.open() as whole, (tmp_path / "points" / f"point_{path.name.partition('_')[2]}").open("a") as point:
            point.writelines(islice(whole, 30))
    home.run("train", "hall", tmp_path / "points", "--model", "tcn", "--set", "epochs=6", "--set", "kernels=32")
    home.run("tags", "hall", "--add", TAG)
    token = home.run("token", "create", "--role", "reader")["token"]
    rough, calm = (tetam / "tracks" / f"straight_0{number}_all_sensors.mbd" for number in (1, 3))
    calm, lines = tmp_path / calm.name, calm.read_text().splitlines(keepends=True)
    calm.write_text("".join(lines[:600]))  # 26 s, since it is played in real time
    names = ["time", "receiver", "tag", "rssi", "x", "y", "z"]
    walks = {path: pd.read_csv(path, names=names, usecols=range(7), dtype={"receiver": str}) for path in (rough, calm)}

    with ExitStack() as stack:
        network = stack.enter_context(closing(Network(port)))
        server = stack.enter_context(home.start("serve", "--tls", port=port))
        pis = [new_home(receiver) for receiver in walks[rough]["receiver"].unique()]
        assert len(pis) == 12
        certificate_pem = (home.path / "tls/certificate.pem").read_text()
        for pi in pis:
            code = new_code(certificate_pem)
            with closing(connect(Settings.load(home=str(home.path)))) as database:
                add_invitation(database, code.secret, "hall", pi.path.name, True, time.time() + 600)
            redeem_code(Settings.load(home=str(pi.path)), f"127.0.0.1:{network.port}", str(code), "raspberrypi")

        def replay(pi, path, *options):
            return stack.enter_context(running(pi, "collect", "--replay", path, *options, stdout=subprocess.DEVNULL))

        # The recording's own times, so that the scans are those that `evaluate` makes of the file.
        playing = [replay(pi, rough, "--speed=6") for pi in pis]
        eventually(lambda: rows(home, "SELECT seq FROM readings"))
        server_dies_at = chance.randrange(4, 9)
        network.cut = True
        eventually(lambda: network.losses)
        for step in range(12):
            time.sleep(chance.uniform(0.2, 0.8))
            network.cut = chance.random() < 0.5
            victim = chance.randrange(12)
            playing[victim].kill()
            playing[victim].wait()
            playing[victim] = replay(pis[victim], rough, "--speed=6")
            if step == server_dies_at:
                kill_everything_of(server)
        network.cut = False
        server = stack.enter_context(home.start("serve", "--tls", port=port))
        assert [process.wait(120) for process in playing] == [0] * 12
        judging = stack.enter_context(ThreadPoolExecutor(1)).map(lambda path: home.run("evaluate", "hall", path), walks)

        heard = walks[rough].query("-100 < rssi < 0")
        expected = Counter(zip(heard["receiver"].map(anchor_id), heard["time"].round(3), heard["rssi"], strict=True))
        assert Counter(rows(home, "SELECT receiver, time_s, rssi FROM readings")) == expected

        with Client(server.urls["api"], token) as stranger, pytest.raises(UnreachableError, match="certificate"):
            stranger.devices("hall")
        client = stack.enter_context(Client(server.urls["api"], token, certificate_pem=certificate_pem))
        assert [one.status for one in client.devices("hall")] == ["stale"]

        def mean_error_m(positions, walk, shift_s=0.0):
            middle_s = np.array([one.time for one in positions]) - shift_s + 0.25
            walk = walk.sort_values("time")
            truth = np.column_stack([np.interp(middle_s, walk["time"], walk[axis]) for axis in "xyz"])
            return np.linalg.norm([(one.x, one.y, one.z) for one in positions] - truth, axis=1).mean()

        judged, history = next(judging), client.history("hall", TAG)
        assert len(history) == judged["n"]
        assert mean_error_m(history, walks[rough]) == pytest.approx(judged["mean_m"], rel=0.02)

        # Now connected and in real time, as a reader of /devices sees it while the uploads come in.
        start_s, live = round(time.time()) + 4 + walks[calm]["time"].min() % 1, {}
        playing = [replay(pi, calm, f"--start={start_s}") for pi in pis]
        while any(process.poll() is None for process in playing):
            live |= {one.time: one for one in client.devices("hall") if one.status == "ok"}
            time.sleep(0.1)
        judged = next(judging)
        history = client.history("hall", TAG, since=start_s - 1)
        live_m, then_m, history_m = (
            mean_error_m(positions, walks[calm], start_s - walks[calm]["time"].min())
            for positions in (list(live.values()), [one for one in history if one.time in live], history)
        )
        print(f"live {live_m:.3f} m over {len(live)} positions; evaluate {judged['mean_m']:.3f} m over {judged['n']}")
        # Which scans a reader catches is chance, so `evaluate` is scaled to how hard those ones are.
        assert len(live) >= 5
        assert live_m == pytest.approx(judged["mean_m"] * then_m / history_m, rel=0.1)
