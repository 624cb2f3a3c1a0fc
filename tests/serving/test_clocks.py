"""Senders with wrong clocks, on a server whose own clock the test moves."""

import random
import time
from collections import defaultdict

import numpy as np
import pytest

from radiofix.db.connections import connect
from radiofix.serving.champions import Champions
from radiofix.serving.live.presence import follow_devices
from radiofix.serving.positioning.ahead import ScansJob
from radiofix.serving.positioning.join import Joiner, ReadingsJob
from radiofix.serving.positioning.record import Recorder
from radiofix.serving.registries import FolderRegistry
from radiofix.settings import Settings
from radiofix.simulation.office import office_radio
from radiofix.store.live.devices import latest_positions
from radiofix.store.live.events import events_after
from radiofix.store.live.history import past_positions, sample_history
from radiofix.store.sites import save_site
from radiofix.types.scans import DeviceScan, Reading
from radiofix.types.sites import Site
from radiofix.types.zones import Zone

START_S = 1.8e9
WEST, EAST = 3, 21
SITE = Site(
    name="office",
    zones=tuple(
        Zone(name, ((left, -9), (right, -9), (right, 30), (left, 30)))
        for name, left, right in (("west", -20, 12), ("east", 12, 50))
    ),
)


def heard(*xs, seed=0):
    radio = office_radio()
    rows = radio.hear(np.array([[x, 7, 1.2] for x in xs]), np.random.default_rng(seed)).tolist()
    return [{anchor.id: dbm for anchor, dbm in zip(radio.anchors, row, strict=True) if dbm < 0} for row in rows]


class Server:
    """Times are seconds from the start. Events are followed after each request."""

    def __init__(self, database, models, now):
        self.database, self.now = database, now
        save_site(database.settings, SITE)
        self.champions = Champions(database.settings, FolderRegistry(models))
        self.champions.refresh()
        self.restart()

    def restart(self):
        self.recorder = Recorder(self.database, self.champions)

    def wait_until(self, at_s):
        self.now[0] = START_S + at_s
        follow_devices(self.database, SITE)

    def scans(self, at_s, scans, wrong_s=0.0, sent_s=None, device="cart"):
        self.now[0] = START_S + at_s
        body = [DeviceScan(device=device, time=START_S + time_s + wrong_s, rssi=rssi) for time_s, rssi in scans]
        self.recorder.record([ScansJob("office", body, self.now[0], self._sent(sent_s, wrong_s))])
        self.wait_until(at_s)

    def readings(self, at_s, receiver, readings, wrong_s=0.0, sent_s=None):
        self.now[0] = START_S + at_s
        body = [Reading(receiver=receiver, device="tag", time=START_S + t + wrong_s, rssi=dbm) for t, dbm in readings]
        Joiner(self.recorder).record([ReadingsJob("office", body, self.now[0], self._sent(sent_s, wrong_s))])
        self.wait_until(at_s)

    def live(self, device="cart"):
        return next(at for at in latest_positions(self.database, SITE) if at.device == device)

    def times(self, device="cart"):
        return [at.time - START_S for at in past_positions(self.database, "office", device, 0, 1e10, 9999).positions]

    def events(self, device="cart"):
        found = events_after(self.database, "office", 0)
        return [(one.event, one.zone, round(one.time - START_S, 2)) for one in found if one.device == device]

    def _sent(self, sent_s, wrong_s):
        return None if sent_s is None else START_S + sent_s + wrong_s


@pytest.fixture
def new_server(tmp_path, office_model, monkeypatch):
    (tmp_path / "models/office").mkdir(parents=True)
    (tmp_path / "models/office/1").symlink_to(office_model())
    now, databases = [START_S], []
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda _: None)

    def start():
        databases.append(connect(Settings(tmp_path / f"home-{len(databases)}")))
        databases[-1].execute("PRAGMA synchronous = OFF")
        return Server(databases[-1], tmp_path / "models", now)

    yield start
    for database in databases:
        database.close()


@pytest.fixture
def server(new_server):
    return new_server()


@pytest.mark.parametrize("says_sent", [False, True])
@pytest.mark.parametrize("wrong_s", [-180, 600, 5 * 3.2e7, -START_S + 50])
def test_a_still_device_with_a_wrong_clock_is_live_and_enters_once(server, wrong_s, says_sent):
    for n, rssi in enumerate(heard(*[WEST] * 10)):
        server.scans(5 * n, [(5 * n, rssi)], wrong_s, 5 * n if says_sent else None)
    assert (server.live().status, server.live().time) == ("ok", START_S + 45)
    assert server.times() == pytest.approx(range(0, 50, 5))
    assert server.events() == [("enter", "west", 0)]
    assert len(sample_history(server.database, "office", START_S - 1, START_S + 45, 1000).devices["cart"]) == 10


@pytest.mark.parametrize("wrong_s", [0, 300, 700])
def test_a_spool_that_arrives_in_batches_is_one_stay_at_its_own_times(server, wrong_s):
    scans = list(zip(range(-1795, 1, 5), heard(*[WEST] * 360), strict=True))
    for batch in range(6):
        server.scans(3 * batch - 15, scans[60 * batch : 60 * batch + 60], wrong_s)
    assert server.times() == pytest.approx([time_s for time_s, _ in scans])
    assert server.events() == [("enter", "west", -1795), ("dwell", "west", -1495)]
    server.wait_until(121)
    assert server.events()[2:] == [("leave", "west", 0)]


@pytest.mark.parametrize(("period_s", "stamp"), [(0.5, int), (0.7, int), (1.5, int), (0.01, float)])
def test_a_slow_clock_is_found_from_whole_seconds_and_from_a_quick_burst(server, period_s, stamp):
    for n, rssi in enumerate(heard(*[WEST] * 10), 1):
        server.scans(n * period_s, [(stamp(n * period_s), rssi)], -180)
    assert server.live().status == "ok" and server.events() == [("enter", "west", pytest.approx(period_s, abs=1))]


def test_a_fast_clocks_spool_sent_newest_first_leaves_the_newest_live(server):
    scans = list(zip(range(-1795, 1, 5), heard(*[WEST] * 300, *[EAST] * 60), strict=True))
    for batch in range(6):
        server.scans(batch / 10, scans[300 - 60 * batch : 360 - 60 * batch], 600)
    assert server.live().zone == "east" and server.times() == pytest.approx([time_s for time_s, _ in scans])


def test_an_old_recording_sent_scan_by_scan_keeps_its_times(server):
    for n, rssi in enumerate(heard(*[WEST] * 20)):
        server.scans(0.2 * n, [(n - 86_400, rssi)])
    assert (server.live().status, server.times()) == ("stale", list(range(-86_400, -86_380)))


@pytest.mark.parametrize(("back_s", "followed_from"), [(START_S, 0), (3600, 4), (40, 4)])
def test_a_device_whose_clock_goes_back_is_followed_to_its_new_place(server, back_s, followed_from):
    for n, rssi in enumerate(heard(*[WEST] * 10, *[EAST] * 30)):
        server.scans(n, [(n, rssi)], -back_s if n >= 10 else 0)
        assert n < 10 + followed_from or server.live().time == START_S + n
    assert server.live().zone == "east" and server.times() == pytest.approx(range(40))
    assert [event[:2] for event in server.events()] == [("enter", "west"), ("leave", "west"), ("enter", "east")]


def test_one_scan_dated_years_ahead_counts_as_now_and_moves_no_other(server):
    first, odd, late, last = heard(*[WEST] * 4)
    server.scans(5, [(0, first), (1e8, odd)])
    server.scans(100, [(50, late)])
    server.scans(101, [(101, last)])
    assert server.times() == [0, 5, 50, 101]


def test_with_a_fast_clock_and_a_batch_sent_newest_first_the_newest_is_live(server):
    server.scans(0, list(zip(range(-39, 1), heard(*[WEST] * 10, *[EAST] * 30), strict=True))[::-1], wrong_s=600)
    assert (server.live().zone, server.live().time) == ("east", START_S)


@pytest.mark.parametrize("wrong_s", [30, -30])
def test_one_receiver_with_a_wrong_clock_joins_the_others(new_server, wrong_s):
    right, wrong = new_server(), new_server()
    scans = heard(*[WEST] * 12)
    odd = min(scans[0], key=scans[0].get)
    for n, rssi in enumerate(scans):
        for receiver in sorted(rssi, key=lambda name: name != odd):
            for server, by_s in ((right, 0), (wrong, wrong_s if receiver == odd else 0)):
                server.readings(n + 0.3, receiver, [(n + 0.2, rssi[receiver])], by_s)
    assert wrong.live("tag") == right.live("tag") and wrong.times("tag") == right.times("tag")
    assert wrong.events("tag") == right.events("tag") == [("enter", "west", 0)]


def disturbed(chance, items):
    """One sender's items, each a time and a value, as requests: arrival, items, the clock's error, and `sent`."""
    wrong_s = chance.choice([0, 0, chance.uniform(20, 4000), -chance.uniform(20, 4000), 100 - START_S])
    says_sent, most, requests = chance.random() < 0.4, chance.choice([1, 1, 2, 3]), []
    while items:
        count = chance.randint(1, most)
        batch, items = items[:count], items[count:]
        left_s = max(batch[-1][0] + 0.01, requests[-1][0] if requests else 0)
        requests.append(
            (left_s + chance.uniform(0, 0.25), chance.sample(batch, len(batch)), wrong_s, left_s if says_sent else None)
        )
    return requests


@pytest.mark.parametrize("seed", range(4))
def test_clock_errors_delays_batches_and_restarts_change_no_live_position_or_event(new_server, seed):
    chance, path = random.Random(seed), [*[WEST] * 15, *[EAST] * 25]
    senders = defaultdict(list)
    for number in range(3):
        senders[f"cart-{number}"] = [(n + 0.1, rssi) for n, rssi in enumerate(heard(*path, seed=number))]
    for n, rssi in enumerate(heard(*path, seed=9)):
        for receiver, dbm in rssi.items():
            senders[receiver].append((n + 0.1, dbm))

    def run(requests_of, restarts):
        server = new_server()
        requests = [(*request, name) for name, items in senders.items() for request in requests_of(items)]
        for at_s, items, wrong_s, sent_s, name in sorted(requests, key=lambda request: request[0]):
            if name.startswith("cart"):
                server.scans(at_s, items, wrong_s, sent_s, name)
            else:
                server.readings(at_s, name, items, wrong_s, sent_s)
            if chance.random() < restarts:
                server.restart()
        server.wait_until(50)
        devices = ["cart-0", "cart-1", "cart-2", "tag"]
        live = [server.live(device) for device in devices]
        server.wait_until(200)
        return live, [server.events(device) for device in devices]

    live, events = run(lambda items: [(item[0], [item], 0, None) for item in items], 0)
    found_live, found_events = run(lambda items: disturbed(chance, items), 0.05)
    for at, found in zip(live, found_live, strict=True):
        assert (found.status, found.zone) == (at.status, at.zone) == ("ok", "east")
        assert (found.x, found.y, found.time) == pytest.approx((at.x, at.y, at.time), abs=0.3)
    for expected, found in zip(events, found_events, strict=True):
        assert [event[:2] for event in found] == [event[:2] for event in expected] and len(expected) == 4
        assert [event[2] for event in found] == pytest.approx([event[2] for event in expected], abs=0.3)
