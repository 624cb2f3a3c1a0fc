"""`/scans`: the scans get their times on the server's clock, are stored, and are then located from what is stored."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
from msgspec.structs import replace

from radiofix.db.connections import Database, transaction
from radiofix.serving.champions import Champion, Champions
from radiofix.serving.live.changes import MovedDevices
from radiofix.serving.positioning.clocks import (
    DEVICE_LAG_S,
    SLACK_S,
    Shift,
    correct,
    earlier_guesses_s,
    pack_clock,
    unpack_clock,
)
from radiofix.serving.positioning.place import ModelOf, Placer, Stored, reach_s, window_key
from radiofix.store.archive.compaction import bring_back
from radiofix.store.live import scans as store
from radiofix.store.live.devices import DeviceKey, DeviceState, read_devices, save_devices
from radiofix.store.live.packing import JSON_START, pack_scan, pack_truth, unpack_position
from radiofix.store.live.scans import NewScan
from radiofix.types.scans import DeviceScan, Position, ScansReply, unix_seconds

RELOCATED = 200  # of the scans that a corrected clock moves; the later ones had all their window among these already


@dataclass(frozen=True)
class ScansJob:
    site: str
    scans: list[DeviceScan]
    received_s: float
    sent_s: float | None = None
    sender: str | None = None  # the id of a token that may not read positions: it is told only of its own scans


class Recorder:
    """Owns one connection, and is called from one thread."""

    def __init__(self, database: Database, champions: Champions, changes: MovedDevices | None = None) -> None:
        self.database, self.champions, self._changes = database, champions, changes or MovedDevices()
        self.placer = Placer(database)

    def record(self, jobs: Sequence[ScansJob]) -> list[ScansReply]:
        """One commit, and so one disk flush, for all the requests."""
        keys = {(job.site, scan.device) for job in jobs for scan in job.scans}
        # Training takes truth in by `seq`, so a site's rows with truth must be committed in that order.
        has_truth = any(scan.truth for job in jobs for scan in job.scans)
        with self.writing({job.site for job in jobs}, keys, whole_sites=has_truth) as model_of:
            devices = read_devices(self.database, keys)
            before = dict(devices)
            sent, moved = self._timed(jobs, devices)
            self._bring_back(chain(*sent), before, model_of)
            new = self._insert(jobs, sent, devices)
            save_devices(self.database, devices)
            self.placer.place(moved + new, model_of, devices)
            return [self._reply(*pair, devices, model_of) for pair in zip(jobs, sent, strict=True)]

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
            self.placer.cache.clear()  # the numbers of scans that were rolled back will be given out again
            raise
        self._changes.announce(devices)

    def _timed(
        self, jobs: Sequence[ScansJob], devices: dict[DeviceKey, DeviceState]
    ) -> tuple[list[list[Stored]], list[Stored]]:
        """Each job's scans with their times on the server's clock; and the stored scans that this has moved."""
        sent: list[list[Stored]] = []
        moved: list[Stored] = []
        for job in jobs:
            sent.append([Stored(0, job.site, scan.device, job.received_s, scan) for scan in job.scans])
            timed: dict[DeviceKey, list[Stored]] = defaultdict(list)
            for one in sent[-1]:
                if one.scan.time is not None:
                    one.time_s = unix_seconds(one.scan.time)
                    timed[one.site, one.device].append(one)
            for key, scans in timed.items():
                given_s, clock = [one.time_s for one in scans], unpack_clock(devices[key].clock)
                clock, times_s, shifts = correct(clock, given_s, job.received_s, job.sent_s, DEVICE_LAG_S)
                devices[key] = devices[key]._replace(clock=pack_clock(clock))
                for one, time_s in zip(scans, times_s, strict=True):
                    one.time_s = time_s
                for shift in shifts:
                    moved += self._shift(key, shift, devices)
                    for earlier, unstored in zip(jobs, sent[:-1], strict=False):
                        for one in unstored:
                            if (one.site, one.device) == key and earlier.received_s >= shift.received_since_s:
                                one.time_s += shift.by_s
        return sent, moved

    def _shift(self, key: DeviceKey, shift: Shift, devices: dict[DeviceKey, DeviceState]) -> list[Stored]:
        rows = store.shift_scans(self.database, *key, *shift)
        for latest in store.recent_scans(self.database, *key, 1):
            devices[key] = devices[key]._replace(seq=latest.seq, seen_s=latest.time_s)
        return [Stored.of(key[0], row) for row in rows[:RELOCATED]]

    def _bring_back(self, sent: Iterable[Stored], devices: dict[DeviceKey, DeviceState], model_of: ModelOf) -> None:
        """A late or repeated scan is handled as any other, once the archived scans around it are in the database."""
        late_s: dict[DeviceKey, list[float]] = defaultdict(list)
        for one in sent:
            if (device := devices[one.site, one.device]).archived_s is not None:
                for time_s in earlier_guesses_s(one.scan.time, one.time_s, device.clock):
                    if device.may_have_archived(time_s - 2 * SLACK_S):
                        late_s[one.site, one.device].append(time_s)
        for (site, name), times_s in late_s.items():
            bring_back(self.database, site, "scans", name, times_s, reach_s(model_of(site, name)))

    def _insert(
        self, jobs: Sequence[ScansJob], sent: list[list[Stored]], devices: dict[DeviceKey, DeviceState]
    ) -> list[Stored]:
        """Gives the new scans, each with its `seq`. One whose id is already stored keeps 0."""
        flat = [
            (job, *pair) for job, scans in zip(jobs, sent, strict=True) for pair in zip(job.scans, scans, strict=True)
        ]
        rows = [
            NewScan(
                job.site,
                scan.device,
                scan.id,
                one.time_s,
                job.received_s,
                pack_scan(scan),
                pack_truth(scan.truth),
            )
            for job, scan, one in flat
        ]
        for (job, _, one), seq in zip(flat, store.add_scans(self.database, rows), strict=True):
            if seq:
                one.seq = seq
                devices[one.site, one.device] = _with_scan(devices[one.site, one.device], one, job)
        return [one for _, _, one in flat if one.seq]

    def _reply(
        self, job: ScansJob, sent: list[Stored], devices: dict[DeviceKey, DeviceState], model_of: ModelOf
    ) -> ScansReply:
        answers = []
        for scan, one in zip(job.scans, sent, strict=True):
            own_from = 0 if job.sender is None else _own_from(devices[job.site, one.device], job.sender)
            champion = model_of(job.site, one.device)
            if one.seq:
                answers.append(self._own_answer(one, own_from, champion))
            else:
                answers.append(self._first_answer(job.site, scan, own_from, champion))
        accepted = sum(one.seq > 0 for one in sent)
        models = {champion.model for one in sent if (champion := model_of(job.site, one.device))}
        if len(models) != 1:  # where a canary splits the request, each position says its own
            models = {champion.model} if (champion := self.champions.get(job.site)) else set()
        return ScansReply(accepted, len(sent) - accepted, next(iter(models), None), answers)

    def _own_answer(self, one: Stored, own_from: int, champion: Champion | None) -> Position:
        """Its stored position, unless that would give away where another sender's scans put the device."""
        own = [(seq, time_s) for seq, time_s in one.window if seq >= own_from or seq == one.seq]
        if champion is None or len(own) == len(one.window):
            return one.position
        [position] = self.placer.estimate(champion, [one], [own]).positions()
        return replace(position, model=champion.model)

    def _first_answer(self, site: str, scan: DeviceScan, own_from: int, champion: Champion | None) -> Position:
        """To a repeated id. Whoever repeats another sender's id learns nothing of where the device was."""
        first = store.scan_by_id(self.database, site, scan.device, scan.id or "")
        if first and first.rssi.startswith(JSON_START) and first.scan.rssi == scan.rssi:
            own_from = 0  # format 1 kept no senders, so knowing its readings has to do
        if first and first.seq >= own_from:
            one = Stored.of(site, first)
            one.position = unpack_position(first.position)
            if own_from and champion:
                [one.window] = store.windows(self.database, [window_key(champion, one)])
            return self._own_answer(one, own_from, champion)
        if champion is None:
            return Position(status="no_model")
        codes, zero = champion.locator.encode([scan.rssi], [scan.age_s]), np.zeros(1, int)
        return champion.locator.estimate(codes, np.zeros(1), zero, zero).positions()[0]


def _with_scan(device: DeviceState, scan: Stored, job: ScansJob) -> DeviceState:
    """A late scan leaves the latest one in place, unless that one lies in the future: the server's clock went back."""
    is_latest = scan.time_s >= device.seen_s or device.seen_s > job.received_s + 60 * SLACK_S
    seq, seen_s = (scan.seq, scan.time_s) if is_latest else (device.seq, device.seen_s)
    sender_seq = device.sender_seq if job.sender == device.sender or not device.seq else scan.seq
    return DeviceState(seq, seen_s, job.received_s, device.clock, job.sender, sender_seq, None, device.archived_s)


def _own_from(device: DeviceState, sender: str) -> int:
    """The `seq` from which all the device's scans are this sender's; 0 if they always were."""
    return device.sender_seq if device.sender == sender else 1 << 62
