"""Stateful positions: scans are stored, then located from what is stored.

A position depends on the database alone, so restarts, model swaps, late scans and other workers cannot change it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from radiofix.db.connections import Database, transaction
from radiofix.models.inference.card import Card
from radiofix.models.inference.locator import BATCH
from radiofix.serving import monitoring
from radiofix.serving.champions import Champion, Champions
from radiofix.serving.live.changes import Changes
from radiofix.serving.positioning.clocks import DEVICE_LAG_S, SLACK_S, Shift, correct, pack_clock, unpack_clock
from radiofix.serving.positioning.row_cache import RowCache
from radiofix.store.live import scans as store
from radiofix.store.live.devices import Device, DeviceKey, read_devices, save_devices
from radiofix.store.live.packing import pack_position, pack_scan, pack_truth, unpack_position
from radiofix.store.live.scans import NewScan, ScanRow, Window
from radiofix.types.scans import DeviceScan, Position, Scan, ScansReply, unix_seconds

Serving = dict[str, Champion | None]  # by site
RELOCATED = 200  # of the scans that a corrected clock moves; the later ones had all their window among these already


@dataclass(frozen=True)
class ScansJob:
    site: str
    scans: list[DeviceScan]
    received_s: float
    sent_s: float | None = None
    sender: str | None = None  # the id of a token that may not read positions: it is told only of its own scans


@dataclass(slots=True)
class Stored:
    seq: int
    site: str
    device: str
    time_s: float
    scan: Scan

    @classmethod
    def of(cls, site: str, row: ScanRow) -> "Stored":
        return cls(row.seq, site, row.device, row.time_s, row.scan)


class Recorder:
    """Owns one connection, and is called from one thread."""

    def __init__(self, database: Database, champions: Champions, changes: Changes | None = None) -> None:
        self.database, self.champions, self._changes = database, champions, changes or Changes()
        self._cache = RowCache()

    def record(self, jobs: Sequence[ScansJob]) -> list[ScansReply]:
        """One commit, and so one disk flush, for all the requests."""
        keys = {(job.site, scan.device) for job in jobs for scan in job.scans}
        # Training takes truth in by `seq`, so a site's rows with truth must be committed in that order.
        has_truth = any(scan.truth for job in jobs for scan in job.scans)
        with self.writing({job.site for job in jobs}, keys, whole_sites=has_truth) as champions:
            devices = read_devices(self.database, keys)
            sent, moved = self._timed(jobs, devices)
            new = self._insert(jobs, sent, devices)
            save_devices(self.database, devices)
            positions = self.place(moved + new, champions)
            return [self._reply(*pair, positions, devices, champions) for pair in zip(jobs, sent, strict=True)]

    @contextmanager
    def writing(self, sites: Collection[str], devices: Collection[DeviceKey], whole_sites: bool) -> Iterator[Serving]:
        """A transaction for what these devices sent, with the model that each site has throughout it."""
        try:
            with transaction(self.database, *sites, devices=() if whole_sites else devices):
                yield {site: self.champions.get(site) for site in sites}
        except BaseException:
            self._cache.clear()  # the numbers of scans that were rolled back will be given out again
            raise
        self._changes.announce(devices)

    def place(self, scans: list[Stored], champions: Serving) -> dict[int, Position]:
        """Locate stored scans, and store their positions."""
        positions = {scan.seq: Position(status="no_model") for scan in scans if not champions[scan.site]}
        waiting = [(scan, champion) for scan in scans if (champion := champions[scan.site])]
        waiting.sort(key=lambda pair: pair[0].site)
        for start in range(0, len(waiting), BATCH):  # the windows of a whole backlog would not fit in memory
            part = waiting[start : start + BATCH]
            windows = store.windows(self.database, [_window_key(scan, model.locator.card) for scan, model in part])
            for _, group in groupby(zip(part, windows, strict=True), key=lambda item: item[0][0].site):
                pairs, of_site = zip(*group, strict=True)
                located = [scan for scan, _ in pairs]
                positions.update(
                    zip([scan.seq for scan in located], self._locate(pairs[0][1], located, of_site), strict=True)
                )
        store.set_positions(self.database, [(pack_position(position), seq) for seq, position in positions.items()])
        return positions

    def _timed(
        self, jobs: Sequence[ScansJob], devices: dict[DeviceKey, Device]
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

    def _shift(self, key: DeviceKey, shift: Shift, devices: dict[DeviceKey, Device]) -> list[Stored]:
        rows = store.shift_scans(self.database, *key, *shift)
        for latest in store.latest_scans(self.database, *key, 1):
            devices[key] = devices[key]._replace(seq=latest.seq, seen_s=latest.time_s)
        return [Stored.of(key[0], row) for row in rows[:RELOCATED]]

    def _insert(
        self, jobs: Sequence[ScansJob], sent: list[list[Stored]], devices: dict[DeviceKey, Device]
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
        self,
        job: ScansJob,
        sent: list[Stored],
        positions: dict[int, Position],
        devices: dict[DeviceKey, Device],
        champions: Serving,
    ) -> ScansReply:
        champion, answers = champions[job.site], []
        for scan, one in zip(job.scans, sent, strict=True):
            device = devices[job.site, one.device]
            own_from = 0 if job.sender is None else _own_from(device, job.sender)
            if not one.seq:
                answers.append(self._first_answer(job.site, scan, own_from, champion))
            elif own_from and champion:
                answers.append(self._from_own_scans(champion, one, own_from) or positions[one.seq])
            else:
                answers.append(positions[one.seq])
        accepted = sum(one.seq > 0 for one in sent)
        return ScansReply(accepted, len(sent) - accepted, champion.model if champion else None, answers)

    def _first_answer(self, site: str, scan: DeviceScan, own_from: int, champion: Champion | None) -> Position:
        """To a repeated id. Whoever only guesses at another sender's id learns nothing of where the device was."""
        first = store.scan_by_id(self.database, site, scan.device, scan.id or "")
        if first and (first.seq >= own_from or (scan.rssi and first.scan.rssi == scan.rssi)):
            return unpack_position(first.position)
        if champion is None:
            return Position(status="no_model")
        zero = np.zeros(1, int)
        return champion.locator.estimate(champion.locator.encode([scan.rssi]), np.zeros(1), zero, zero).positions()[0]

    def _from_own_scans(self, champion: Champion, scan: Stored, own_from: int) -> Position | None:
        """If the scan's window holds another sender's scans, which its stored position would give away."""
        [window] = store.windows(self.database, [_window_key(scan, champion.locator.card)])
        own = [(seq, time_s) for seq, time_s in window if seq >= own_from or seq == scan.seq]
        return self._locate(champion, [scan], [own])[0] if len(own) < len(window) else None

    def _locate(self, champion: Champion, scans: list[Stored], windows: Sequence[Window]) -> list[Position]:
        site, locator, card = champion.site, champion.locator, champion.locator.card
        seqs, time_s = zip(*chain.from_iterable(map(reversed, windows)), strict=True)
        missing = self._cache.missing(site, locator.encode, seqs)
        heard = {one.seq: one.scan for one in scans if one.seq in missing}
        heard |= {row.seq: row.scan for row in store.scans_by_seq(self.database, missing - heard.keys())}
        self._cache.add(heard, locator.encode([scan.rssi for scan in heard.values()]))
        # The oldest scan of a full window is in no later one.
        rssi_dbm = self._cache.take(seqs, spent=[window[-1][0] for window in windows if len(window) == card.window])
        monitoring.positions(site).inc(len(scans))
        edges = np.cumsum([0, *map(len, windows)])
        return locator.estimate(rssi_dbm, np.array(time_s), edges[:-1], edges[1:] - 1).positions()


def _with_scan(device: Device, scan: Stored, job: ScansJob) -> Device:
    """A late scan leaves the latest one in place, unless that one lies in the future: the server's clock went back."""
    is_latest = scan.time_s >= device.seen_s or device.seen_s > job.received_s + 60 * SLACK_S
    seq, seen_s = (scan.seq, scan.time_s) if is_latest else (device.seq, device.seen_s)
    sender_seq = device.sender_seq if job.sender == device.sender or not device.seq else scan.seq
    return Device(seq, seen_s, job.received_s, device.clock, job.sender, sender_seq)


def _own_from(device: Device, sender: str) -> int:
    """The `seq` from which all the device's scans are this sender's; 0 if they always were."""
    return device.sender_seq if device.sender == sender else 1 << 62


def _window_key(scan: Stored, card: Card) -> tuple[str, str, float, float, int, int]:
    return scan.site, scan.device, scan.time_s - card.history_s - 1, scan.time_s, scan.seq, card.window
