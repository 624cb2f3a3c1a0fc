"""Readings of fixed receivers: stored, joined into scans, and located again whenever a late one changes a scan."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from radiofix.db.connections import Database
from radiofix.serving.champions import Champion
from radiofix.serving.positioning.clocks import (
    RECEIVER_LAG_S,
    SLACK_S,
    correct,
    earlier_guesses_s,
    pack_clock,
    unpack_clock,
)
from radiofix.serving.positioning.place import ModelOf
from radiofix.serving.positioning.record import Recorder
from radiofix.serving.positioning.windows import Stored, reach_s
from radiofix.store.archive.compaction import bring_back
from radiofix.store.live import scans
from radiofix.store.live.devices import DeviceKey, DeviceState, read_devices, save_devices
from radiofix.store.live.packing import pack_scan, pack_truth
from radiofix.store.live.readings import (
    NewReading,
    Receiver,
    add_readings,
    recent_readings,
    save_receivers,
    shift_readings,
    site_receivers,
)
from radiofix.store.live.rows import ReadingRow
from radiofix.types.scans import Reading, ReadingsReply, Scan, anchor_id, unix_seconds
from radiofix.types.signals.binning import DEFAULT_BIN_S, bin_start_s, medians

# Receivers upload each second, each at its own moment, so a device's newest scans hold only some of them. Its latest
# position is the newest that has this share of the receivers of the fullest scan in the last few seconds.
FULL_SHARE = 0.75
SETTLE_S = 5.0

Touched = dict[DeviceKey, list[float]]  # the times at which a device has gained or lost a reading


@dataclass(frozen=True)
class ReadingsJob:
    site: str
    readings: list[Reading]
    received_s: float
    sent_s: float | None = None


def joined_until_s(database: Database, site: str, now_s: float) -> float:
    """The time up to which every receiver that is uploading has done so."""
    active = [one.heard_until_s for one in site_receivers(database, site) if one.received_s > now_s - 2 * SETTLE_S]
    return min(active, default=now_s)


class Joiner:
    """Shares the recorder's connection and thread."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.database = recorder, recorder.database

    def record(self, jobs: Sequence[ReadingsJob]) -> list[ReadingsReply]:
        """One commit for all the requests. It holds their whole sites, as correcting a receiver reaches every tag."""
        touched: Touched = defaultdict(list)
        with self.recorder.writing({job.site for job in jobs}, touched.keys(), whole_sites=True) as model_of:
            replies = [self._store(job, touched, model_of) for job in jobs]
            received_s, devices = max(job.received_s for job in jobs), read_devices(self.database, touched)
            changed: list[Stored] = []
            for key, times_s in touched.items():
                tag = _Tag(self.database, key, model_of(*key), received_s)
                changed += tag.join(times_s)
                devices[key] = tag.with_latest(devices[key])
            save_devices(self.database, devices)
            self.recorder.placer.place(changed, model_of, devices)
        return replies

    def _store(self, job: ReadingsJob, touched: Touched, model_of: ModelOf) -> ReadingsReply:
        receivers = [anchor_id(reading.heard_by) for reading in job.readings]
        clocks = {one.name: one.clock for one in site_receivers(self.database, job.site, set(receivers))}
        rows = [
            NewReading(
                job.site,
                receiver,
                one.id,
                one.device,
                round(time_s, 3),
                one.time_known,
                round(job.received_s, 3),
                one.rssi,
                pack_truth(one.truth),
            )
            for one, receiver, time_s in zip(
                job.readings, receivers, self._times_s(job, receivers, clocks, touched), strict=True
            )
        ]
        times_s: Touched = defaultdict(list)
        for reading, row in zip(job.readings, rows, strict=True):
            given = reading.time if row.id else None
            times_s[job.site, row.device] += earlier_guesses_s(given, row.time_s, clocks.get(row.receiver))
        self._bring_back(job.site, times_s, model_of)
        new = list(compress(rows, add_readings(self.database, rows)))
        for row in new:
            if row.time_known:
                touched[job.site, row.device].append(row.time_s)
        return ReadingsReply(len(new), len(rows) - len(new))

    def _bring_back(self, site: str, times_s: Touched, model_of: ModelOf) -> None:
        """Late or repeated readings are handled as any others, once the archived rows around them are here again."""
        for key, device in read_devices(self.database, times_s).items():
            champion = model_of(*key)
            bin_s = champion.locator.card.bin_s if champion else DEFAULT_BIN_S
            if late_s := [time_s for time_s in times_s[key] if device.may_have_archived(time_s - bin_s - SLACK_S)]:
                bring_back(self.database, site, "readings", key[1], late_s, bin_s + 2 * SLACK_S)
                bring_back(self.database, site, "scans", key[1], late_s, reach_s(champion))

    def _times_s(
        self, job: ReadingsJob, receivers: list[str], clocks: dict[str, bytes], touched: Touched
    ) -> list[float]:
        """On the server's clock. A receiver whose clock turns out to be wrong has its earlier readings moved too."""
        times_s = [job.received_s if one.time is None else unix_seconds(one.time) for one in job.readings]
        timed: dict[str, list[int]] = {receiver: [] for receiver in receivers}
        for index, (receiver, reading) in enumerate(zip(receivers, job.readings, strict=True)):
            if reading.time is not None and reading.time_known:
                timed[receiver].append(index)
        known = []
        for receiver, indices in timed.items():
            clock, heard_until_s = unpack_clock(clocks.get(receiver)), job.received_s
            if indices:
                given_s = [times_s[index] for index in indices]
                clock, corrected_s, shifts = correct(clock, given_s, job.received_s, job.sent_s, RECEIVER_LAG_S)
                for index, time_s in zip(indices, corrected_s, strict=True):
                    times_s[index] = time_s
                for shift in shifts:
                    for device, time_s in shift_readings(self.database, job.site, receiver, *shift):
                        touched[job.site, device] += [time_s - shift.by_s, time_s]
                heard_until_s = max(corrected_s)
            known.append(Receiver(receiver, heard_until_s, job.received_s, pack_clock(clock)))
        save_receivers(self.database, job.site, known)
        return times_s


class _Tag:
    """One device's joined scans, during one commit."""

    def __init__(self, database: Database, key: DeviceKey, champion: Champion | None, received_s: float) -> None:
        self.database, self.key, self.received_s = database, key, received_s
        card = champion.locator.card if champion else None
        self.bin_s = card.bin_s if card else DEFAULT_BIN_S
        # A scan reaches the later ones through their windows, and through whether the tag counts as standing still.
        self.history_s = max(card.history_s if card else 0.0, 2 * SETTLE_S)
        self.window = max(card.window, math.ceil(2 * SETTLE_S / self.bin_s)) if card else 1

    def join(self, times_s: list[float]) -> list[Stored]:
        """Bring the scans in line with the readings at these times. Gives the scans that need a position."""
        starts_s = {bin_start_s(time_s, self.bin_s) for time_s in times_s}
        starts_s |= self._regrid(min(starts_s) - self.history_s - self.bin_s, max(starts_s) + self.bin_s)
        for start_s in sorted(starts_s):
            self._join_bin(start_s)
        return self._affected(sorted(starts_s))

    def with_latest(self, device: DeviceState) -> DeviceState:
        """Its scans are now no one token's own."""
        device = device._replace(received_s=self.received_s, sender=None)
        if not (newest := scans.recent_scans(self.database, *self.key, 1, self.received_s + 2 * SLACK_S)):
            return device
        [latest] = newest
        device = device._replace(heard_s=latest.bin_s and min(latest.time_s + latest.bin_s, self.received_s))
        if latest.bin_s is not None:
            since_s = latest.time_s - max(SETTLE_S, 2 * self.bin_s)
            recent = scans.joined_scans(self.database, *self.key, since_s, latest.time_s)
            sizes = [len(row.scan.rssi) for row in recent]
            latest = [row for row, size in zip(recent, sizes, strict=True) if size >= FULL_SHARE * max(sizes)][-1]
        return device._replace(seq=latest.seq, seen_s=latest.time_s)

    def _regrid(self, since_s: float, until_s: float) -> set[float]:
        """Remove the scans that were joined for a model with other bins. Gives the bins that take their place."""
        return {
            bin_start_s(reading.time_s, self.bin_s)
            for start_s, bin_s in scans.remove_other_bins(self.database, *self.key, since_s, until_s, self.bin_s)
            for reading in self._readings(start_s, bin_s)
        }

    def _readings(self, start_s: float, bin_s: float) -> list[ReadingRow]:
        # Times are whole milliseconds, give or take the rounding of a correction.
        return recent_readings(self.database, *self.key, start_s - 0.0005, start_s + bin_s - 0.0005)

    def _join_bin(self, start_s: float) -> None:
        """The scan is replaced, not updated, since workers cache its readings by its `seq`."""
        scans.remove_joined_scan(self.database, *self.key, start_s)
        if readings := self._readings(start_s, self.bin_s):
            packed = pack_scan(Scan(rssi=medians((reading.receiver, reading.rssi) for reading in readings)))
            scans.add_scans(
                self.database, [scans.NewScan(*self.key, None, start_s, self.received_s, packed, bin_s=self.bin_s)]
            )

    def _affected(self, starts_s: list[float]) -> list[Stored]:
        """The scans of these bins, and the later joined scans whose windows hold one of them."""
        found = []
        for start_s, next_s in zip(starts_s, [*starts_s[1:], math.inf], strict=True):
            until_s = min(start_s + self.history_s + 1, next_s - 0.0005)
            found += scans.joined_scans(self.database, *self.key, start_s, until_s, self.window)
        return [Stored.of(self.key[0], row) for row in found]
