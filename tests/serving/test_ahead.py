"""Scans are located from memory before they are stored. That must never show in an answer."""

import asyncio
import shutil
from contextlib import closing

import msgspec
import numpy as np
import pytest
from prometheus_client import REGISTRY

from radiofix.db.connections import connect
from radiofix.errors import InputError
from radiofix.serving.champions import Champions
from radiofix.serving.positioning.ahead import ScansJob
from radiofix.serving.positioning.batch import Batcher
from radiofix.serving.positioning.join import Joiner, ReadingsJob
from radiofix.serving.positioning.record import Recorder
from radiofix.serving.registries import FolderRegistry
from radiofix.simulation.office import office_radio
from radiofix.store.live.packing import unpack_position
from radiofix.store.live.retention import erase_device, remove_rows
from radiofix.store.live.scans import scans_between
from radiofix.types.scans import DeviceScan, Reading

START_S = 1.8e9
SITES, DEVICES = ("office", "twin"), ("cart", "pump", "bed")


@pytest.fixture
def recorders(either_database, settings, office_model, tmp_path):
    """Three workers, which serve the same model for the sites `office` and `twin`."""
    for site in SITES:
        shutil.copytree(office_model(), tmp_path / "models" / site / "1")
    champions = Champions(settings, FolderRegistry(tmp_path / "models"))
    champions.refresh()
    with closing(connect(settings)) as one, closing(connect(settings)) as other:
        yield Recorder(one, champions), Recorder(other, champions), Recorder(other, champions)
    champions.stop()


def random_job(random, radio, now_s, number):
    """Mostly a device's next scans. The cart stands still, and the bed's clock is slow and then jumps."""
    scans = []
    for device in random.choice(DEVICES, random.integers(1, 4)).tolist():
        x_m = 5.0 if device == "cart" else 2 + now_s % 20
        [row] = radio.hear(np.array([[x_m, 7, 1.2]]), random).tolist()
        rssi = {anchor.id: dbm for anchor, dbm in zip(radio.anchors, row, strict=True) if dbm < 0}
        scan = DeviceScan(device=device, rssi=rssi, time=now_s + len(scans) / 10, id=f"{number}-{len(scans)}")
        scan.time -= 90.0 if device == "bed" and number < 100 else 0.0
        match random.integers(25):
            case 0:
                scan.time -= 3.0
            case 1:
                scan.id = f"{number - 1}-0"
            case 2:
                scan.time = None
            case 3:
                scan.rssi = {}
        if device == "pump" and 60 < number < 120:
            scan.moved_m = (0.7, 0.1)
        scans.append(scan)
    return ScansJob("office", scans, now_s + 0.3, sender="gateway" if number % 70 > 60 else None)


def same(ours, theirs):
    def flat(positions):
        return [value for at in positions for value in msgspec.structs.astuple(at)]

    return flat(ours) == [pytest.approx(v, abs=2e-3) if isinstance(v, float) else v for v in flat(theirs)]


@pytest.mark.parametrize("seed", range(2))
def test_what_workers_remember_changes_no_answer(recorders, seed):
    *workers, forgetful = recorders
    random, radio, now_s = np.random.default_rng(seed), office_radio(), START_S
    pending, ahead, sendings = [], 0, 0

    def store_oldest():
        nonlocal ahead, sendings
        worker, jobs, arrivals = pending.pop(0)
        replies = worker.store(arrivals)
        forgetful.placer.tails.clear()
        expected = forgetful.record([ScansJob("twin", j.scans, j.received_s, sender=j.sender) for j in jobs])
        for reply, twin in zip(replies, expected, strict=True):
            assert (reply.accepted, reply.duplicates) == (twin.accepted, twin.duplicates)
            assert same(reply.positions, twin.positions)
        ahead += sum(bool(one.tail) for arrival in arrivals for one in arrival.sendings)
        sendings += sum(len(arrival.sendings) for arrival in arrivals)

    for number in range(200):
        now_s += 700.0 if number == 150 else 1.0
        worker = workers[random.random() < 0.1]
        jobs = [random_job(random, radio, now_s - n / 3, number + 1000 * n) for n in range(1 + (number % 9 == 0))]
        pending.append((worker, jobs, worker.prepare(jobs)))
        for site in SITES:
            if number % 90 == 40:
                erase_device(forgetful.database, site, "pump")
            if number % 50 == 30:  # a receiver hears the cart too
                readings = [Reading(device="cart", receiver=radio.anchors[0].id, rssi=-60.0, time=now_s + 1)]
                Joiner(forgetful).record([ReadingsJob(site, readings, now_s + 0.1)])
        while len(pending) > (random.random() < 0.2):
            store_oldest()
    while pending:
        store_oldest()

    assert 0.3 < ahead / sendings < 0.9, "both ways must be tried"
    for device in DEVICES:
        ours, theirs = (scans_between(forgetful.database, site, device, 0, 2e9) for site in SITES)
        assert [row.time_s for row in ours] == [row.time_s for row in theirs]
        assert same(*([unpack_position(row.position) for row in rows] for rows in (ours, theirs)))


def test_a_scan_from_before_the_servers_clock_went_back_is_in_the_windows_that_reach_it(recorders):
    worker, _, forgetful = recorders
    radio = office_radio()
    for at_s, x_m in (100.0, 20), (0.0, 3), (101.0, 3):
        [row] = radio.hear(np.array([[x_m, 7, 1.2]]), np.random.default_rng(0)).tolist()
        scans = [DeviceScan(device="cart", rssi={one.id: dbm for one, dbm in zip(radio.anchors, row, strict=True)})]
        forgetful.placer.tails.clear()
        [twin] = forgetful.record([ScansJob("twin", scans, START_S + at_s)])
        assert same(worker.record([ScansJob("office", scans, START_S + at_s)])[0].positions, twin.positions)


@pytest.mark.parametrize("sender", [None, "gateway"])
def test_scans_that_have_expired_are_in_no_window(recorders, sender):
    worker, _, forgetful = recorders
    radio = office_radio()
    for at_s, x_m in enumerate([20] * 8 + [3, 3]):
        [row] = radio.hear(np.array([[x_m, 7, 1.2]]), np.random.default_rng(at_s)).tolist()
        scans = [DeviceScan(device="cart", rssi={one.id: dbm for one, dbm in zip(radio.anchors, row, strict=True)})]
        if at_s == 9:
            for site in SITES:
                assert remove_rows(forgetful.database, site, "scans", "received_s < ?", START_S + 8) == 8
        forgetful.placer.tails.clear()
        ours, twin = (ScansJob(site, scans, START_S + at_s, sender=sender if x_m == 3 else None) for site in SITES)
        assert same(worker.record([ours])[0].positions, forgetful.record([twin])[0].positions)


def test_a_position_is_counted_once_and_a_repeated_id_not_at_all(recorders):
    before = REGISTRY.get_sample_value("radiofix_positions_total", {"site": "office"}) or 0
    for at_s, name in enumerate("abbc"):
        scan = DeviceScan(device="cart", id=name, rssi={office_radio().anchors[0].id: -60.0})
        recorders[0].record([ScansJob("office", [scan], START_S + at_s)])
    assert REGISTRY.get_sample_value("radiofix_positions_total", {"site": "office"}) == before + 3


def test_a_batch_that_fails_can_be_stored_again(recorders, monkeypatch):
    worker, _, forgetful = recorders
    random, radio = np.random.default_rng(0), office_radio()
    for number in range(12):
        job = random_job(random, radio, START_S + number, number)
        if number % 3 == 2:
            with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
                patch.setattr(worker.database, "commit", lambda: 1 / 0, raising=False)
                worker.record([job])
        forgetful.placer.tails.clear()
        [twin] = forgetful.record([ScansJob("twin", job.scans, job.received_s)])
        assert same(worker.record([job])[0].positions, twin.positions)


def test_requests_that_come_a_moment_apart_share_a_batch_and_a_bad_one_fails_alone():
    batches = []

    def work(jobs):
        batches.append(jobs)
        if 2 in jobs:
            raise InputError("two")
        return [-job for job in jobs]

    async def submit_all():
        batcher, answers = Batcher(work), []
        for job in range(5):
            answers.append(batcher.submit(job))
            await asyncio.sleep(0)
        return await asyncio.gather(*answers, return_exceptions=True)

    outcomes = asyncio.run(submit_all())
    assert (batches[0], str(outcomes.pop(2)), outcomes) == ([0, 1, 2, 3, 4], "two", [0, -1, -3, -4])
