"""`/scans`: the scans get their times on the server's clock, and are stored with their positions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from radiofix.db.connections import Database, transaction
from radiofix.serving import monitoring
from radiofix.serving.champions import Champion, Champions
from radiofix.serving.live.changes import MovedDevices
from radiofix.serving.positioning.ahead import Arrival, ScansJob, Sending, keep_tail, locate_ahead
from radiofix.serving.positioning.clocks import SLACK_S, Shift, earlier_guesses_s
from radiofix.serving.positioning.place import ModelOf, Placer
from radiofix.serving.positioning.windows import Stored, estimate, reach_s
from radiofix.store.archive.compaction import bring_back
from radiofix.store.live import scans as store
from radiofix.store.live.devices import DeviceKey, DeviceState, read_devices, save_devices
from radiofix.store.live.packing import JSON_START, pack_position, pack_scan, pack_truth, unpack_position
from radiofix.store.live.scans import NewScan
from radiofix.types.scans import DeviceScan, Position, ScansReply

RELOCATED = 200  # of the scans that a corrected clock moves; the later ones had all their window among these already
Devices = dict[DeviceKey, DeviceState]


class Recorder:
    """Owns one connection, and is called from one thread."""

    def __init__(self, database: Database, champions: Champions, changes: MovedDevices | None = None) -> None:
        self.database, self.champions, self._changes = database, champions, changes or MovedDevices()
        self.placer = Placer(database)

    def record(self, jobs: Sequence[ScansJob]) -> list[ScansReply]:
        return self.store(self.prepare(jobs))

    def prepare(self, jobs: Sequence[ScansJob]) -> list[Arrival]:
        """The part that needs no lock, so that other workers may write while the model runs."""
        devices = read_devices(self.database, {(job.site, scan.device) for job in jobs for scan in job.scans})
        return locate_ahead(self.champions, self.placer.tails, jobs, devices)

    def store(self, arrivals: Sequence[Arrival]) -> list[ScansReply]:
        """One commit, and so one disk flush, for all the requests."""
        sendings = [sending for arrival in arrivals for sending in arrival.sendings]
        keys = Counter([sending.key for sending in sendings])
        # Training takes truth in by `seq`, so a site's rows with truth must be committed in that order.
        has_truth = any(scan.truth for arrival in arrivals for scan in arrival.job.scans)
        with self.writing({site for site, _ in keys}, keys, whole_sites=has_truth) as model_of:
            devices = read_devices(self.database, keys)
            for sending in sendings:
                if not sending.tail or sending.tail.device != devices[sending.key] or keys[sending.key] > 1:
                    sending.forget_positions()
            unplaced = self._set_times(sendings, devices, model_of)
            self._insert(arrivals)
            for sending in sendings:
                device = devices[sending.key] = _after(devices[sending.key], sending)
                if sending.tail and all(one.seq for one in sending.scans):
                    keep_tail(sending, sending.tail, device, self.placer.tails)
                else:
                    sending.forget_positions()
                    unplaced += [one for one in sending.scans if one.seq]
            save_devices(self.database, devices)
            if unplaced:
                self.placer.place(unplaced, model_of, devices)
            for site, count in Counter([one.site for ahead in sendings if ahead.tail for one in ahead.scans]).items():
                monitoring.positions(site).inc(count)
            return [self._reply(arrival, devices) for arrival in arrivals]

    def place_again(self, site: str, seqs: Collection[int]) -> None:
        """For scans that were stored before the site's model had loaded."""
        keys: set[DeviceKey] = set()
        with self.writing([site], keys, whole_sites=True) as model_of:
            scans = [Stored.of(site, row) for row in store.scans_by_seq(self.database, seqs)]
            keys.update((site, scan.device) for scan in scans)
            self.placer.place(scans, model_of, read_devices(self.database, keys))

    @contextmanager
    def writing(self, sites: Collection[str], devices: Collection[DeviceKey], whole_sites: bool) -> Iterator[ModelOf]:
        """A transaction for what these devices sent. Each of them keeps one model throughout it."""
        try:
            with transaction(self.database, *sites, devices=() if whole_sites else devices):
                yield cache(self.champions.for_device)
        except BaseException:
            self.placer.tails.clear()  # the numbers of scans that were rolled back will be given out again
            raise
        self._changes.announce(devices)

    def _set_times(self, sendings: list[Sending], devices: Devices, model_of: ModelOf) -> list[Stored]:
        """Gives the stored scans that a corrected clock has moved."""
        moved: list[Stored] = []
        earlier: dict[DeviceKey, list[Sending]] = defaultdict(list)
        stored = dict(devices)
        for sending in sendings:
            if not sending.tail:
                key = sending.key
                sending.champion, shifts = model_of(*key), sending.set_times(devices[key].clock)
                devices[key] = devices[key]._replace(clock=sending.clock)
                for shift in shifts:
                    moved += self._shift(key, shift, devices, earlier[key])
                earlier[key].append(sending)
        for sending in sendings:
            if stored[sending.key].archived_s is not None:
                self._bring_back(sending, stored[sending.key])
        return moved

    def _shift(self, key: DeviceKey, shift: Shift, devices: Devices, unstored: list[Sending]) -> list[Stored]:
        for sending in unstored:
            if sending.job.received_s >= shift.received_since_s:
                for one in sending.scans:
                    one.time_s += shift.by_s
        rows = store.shift_scans(self.database, *key, *shift)
        for latest in store.recent_scans(self.database, *key, 1):
            devices[key] = devices[key]._replace(seq=latest.seq, seen_s=latest.time_s)
        return [Stored.of(key[0], row) for row in rows[:RELOCATED]]

    def _bring_back(self, sending: Sending, device: DeviceState) -> None:
        """A late or repeated scan is handled as any other, once the archived scans around it are in the database."""
        guesses_s = (s for one in sending.scans for s in earlier_guesses_s(one.scan.time, one.time_s, device.clock))
        if late_s := [time_s for time_s in guesses_s if device.may_have_archived(time_s - 2 * SLACK_S)]:
            bring_back(self.database, sending.key[0], "scans", sending.key[1], late_s, reach_s(sending.champion))

    def _insert(self, arrivals: Sequence[Arrival]) -> None:
        """Gives each scan its `seq`. One whose id is already stored gets 0."""
        rows = [
            NewScan(
                one.site,
                one.device,
                scan.id,
                one.time_s,
                arrival.job.received_s,
                pack_scan(scan),
                pack_truth(scan.truth),
                None,
                one.stillness and pack_position(one.position),
                one.stillness,
            )
            for arrival in arrivals
            for scan, one in zip(arrival.job.scans, arrival.scans, strict=True)
        ]
        scans = [one for arrival in arrivals for one in arrival.scans]
        for one, seq in zip(scans, store.add_scans(self.database, rows), strict=True):
            one.seq = seq or 0

    def _reply(self, arrival: Arrival, devices: Devices) -> ScansReply:
        job, answers, accepted = arrival.job, [], 0
        champions = {sending.key[1]: sending.champion for sending in arrival.sendings}
        for scan, one in zip(job.scans, arrival.scans, strict=True):
            own_from = job.own_from(devices[job.site, one.device])
            if one.seq:
                accepted += 1
                answers.append(self._own_answer(one, own_from, champions[one.device], devices))
            else:
                answers.append(self._first_answer(job.site, scan, own_from, champions[one.device], devices))
        models = {champion.model for champion in champions.values() if champion}
        if len(models) != 1:  # where a canary splits the request, each position says its own
            models = {champion.model} if (champion := self.champions.get(job.site)) else set()
        return ScansReply(accepted, len(answers) - accepted, next(iter(models), None), answers)

    def _own_answer(self, one: Stored, own_from: int, champion: Champion | None, devices: Devices) -> Position:
        """Its stored position, unless that would give away where another sender's scans put the device."""
        if champion is None or not own_from:
            return one.position
        [window] = self.placer.find(champion, [one], devices)
        own = [(seq, time_s) for seq, time_s in window if seq >= own_from or seq == one.seq]
        if len(own) == len(window):
            return one.position
        return champion.positions(estimate(champion, self.placer.windows(champion, [one], [own])))[0]

    def _first_answer(
        self, site: str, scan: DeviceScan, own_from: int, champion: Champion | None, devices: Devices
    ) -> Position:
        """To a repeated id. Whoever repeats another sender's id learns nothing of where the device was."""
        first = store.scan_by_id(self.database, site, scan.device, scan.id or "")
        if first and first.rssi.startswith(JSON_START) and first.scan.rssi == scan.rssi:
            own_from = 0  # format 1 kept no senders, so knowing its readings has to do
        if first and first.seq >= own_from:
            one = Stored.of(site, first)
            one.position = unpack_position(first.position)
            return self._own_answer(one, own_from, champion, devices)
        if champion is None:
            return Position(status="no_model")
        codes, zero = champion.locator.encode([scan.rssi], [scan.age_s]), np.zeros(1, int)
        return champion.locator.estimate(codes, np.zeros(1), zero, zero).positions()[0]


def _after(device: DeviceState, sending: Sending) -> DeviceState:
    """A late scan leaves the latest one in place, unless that one lies in the future: the server's clock went back."""
    job, (seq, seen_s, received_s, _, sender, sender_seq, heard_s, archived_s) = sending.job, device
    for one in sending.scans:
        if one.seq:
            if job.sender != sender and seq:
                sender_seq = one.seq
            if one.time_s >= seen_s or seen_s > job.received_s + 60 * SLACK_S:
                seq, seen_s = one.seq, one.time_s
            received_s, sender, heard_s = job.received_s, job.sender, None
    return DeviceState(seq, seen_s, received_s, sending.clock, sender, sender_seq, heard_s, archived_s)
