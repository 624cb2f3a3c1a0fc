"""Readings of fixed receivers: stored, joined into scans, and located again whenever a late one changes a scan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import msgspec

from radiofix.db.connections import upsert
from radiofix.serving.champions import Champion
from radiofix.serving.positioning.record import Recorder, Stored
from radiofix.types.binning import DEFAULT_BIN_S, bin_start_s, medians
from radiofix.types.scans import Reading, ReadingsReply, anchor_id, unix_seconds

# Receivers upload each second, each at its own moment, so a device's newest scans hold only some of them. Its latest
# position is the newest that has this share of the receivers of the fullest scan in the last few seconds.
FULL_SHARE = 0.75
SETTLE_S = 5.0
CLOCK_SLACK_S = 1.0  # `sent` that is off by less may only be the network's delay

_encode = msgspec.json.Encoder().encode
_INSERT = (
    "INSERT INTO readings (site, receiver, id, device, time_s, time_known, received_s, rssi, truth)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING seq"
)
_JOINED = "site = ? AND device = ? AND time_s BETWEEN ? AND ? AND bin_s IS NOT NULL"


@dataclass(frozen=True)
class ReadingsJob:
    site: str
    readings: list[Reading]
    received_s: float
    sent_s: float | None = None

    def time_s(self, reading: Reading) -> float:
        if reading.time is None:
            return round(self.received_s, 3)
        behind_s = 0.0 if self.sent_s is None else self.received_s - self.sent_s
        return round(unix_seconds(reading.time) + (behind_s if abs(behind_s) > CLOCK_SLACK_S else 0), 3)


class Joiner:
    """Shares the recorder's connection and thread."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.database = recorder, recorder.database

    def record(self, jobs: Sequence[ReadingsJob]) -> list[ReadingsReply]:
        """One commit for all the requests."""
        times_s: dict[tuple[str, str], list[float]] = defaultdict(list)
        replies = []
        with self.recorder.writing([(job.site, job.readings) for job in jobs]) as champions:
            for job in jobs:
                stored = self.database.each(_INSERT, [_row(job, reading) for reading in job.readings])
                new = list(compress(job.readings, stored))
                replies.append(ReadingsReply(len(new), len(job.readings) - len(new)))
                for reading in new:
                    if reading.time_known:
                        times_s[job.site, reading.device].append(job.time_s(reading))
            received_s = max(job.received_s for job in jobs)
            changed: list[Stored] = []
            for (site, device), new_s in times_s.items():
                changed += _Device(self.recorder, site, device, champions[site], received_s).join(new_s)
            self.recorder.place(changed, champions)
        return replies


def _row(job: ReadingsJob, reading: Reading) -> tuple[object, ...]:
    truth = None if reading.truth is None else _encode(reading.truth)
    who = job.site, anchor_id(reading.heard_by), reading.id, reading.device
    return *who, job.time_s(reading), reading.time_known, job.received_s, reading.rssi, truth


class _Device:
    """One device's joined scans, during one commit."""

    def __init__(self, recorder: Recorder, site: str, name: str, champion: Champion | None, received_s: float) -> None:
        self.execute, self.key, self.received_s = recorder.database.execute, (site, name), received_s
        card = champion.locator.card if champion else None
        self.bin_s, self.history_s, self.window = (
            (card.bin_s, card.history_s, card.window) if card else (DEFAULT_BIN_S, 0.0, 1)
        )

    def join(self, new_s: list[float]) -> list[Stored]:
        """Bring the scans in line with new readings at these times. Gives the scans that need a position."""
        shown = self.execute(
            "SELECT s.time_s, d.seen_s, s.bin_s FROM devices d JOIN scans s USING (seq)"
            " WHERE d.site = ? AND d.device = ?",
            self.key,
        ).fetchone()
        starts_s = {bin_start_s(time_s, self.bin_s) for time_s in new_s}
        newest_s = max(starts_s)
        starts_s |= self._regrid(min(starts_s) - self.history_s - self.bin_s, newest_s + self.bin_s)
        for start_s in sorted(starts_s):
            self._join_bin(start_s)
        if shown is None or min(newest_s, self.received_s) >= shown[1]:
            self._show_latest(newest_s)
        elif shown[2] is not None:
            self._show_latest(shown[0])
        return self._affected(sorted(starts_s))

    def _regrid(self, since_s: float, until_s: float) -> set[float]:
        """Remove the scans that were joined for a model with other bins. Gives the bins that take their place."""
        query = f"DELETE FROM scans WHERE {_JOINED} AND bin_s != ? RETURNING time_s, bin_s"
        return {
            bin_start_s(time_s, self.bin_s)
            for start_s, bin_s in self.execute(query, (*self.key, since_s, until_s, self.bin_s)).fetchall()
            for time_s, _, _ in self._readings(start_s, bin_s)
        }

    def _readings(self, start_s: float, bin_s: float) -> list[tuple[float, str, float]]:
        return self.execute(
            "SELECT time_s, receiver, rssi FROM readings WHERE site = ? AND device = ? AND time_s >= ? AND time_s < ?"
            " AND time_known",
            (*self.key, start_s, round(start_s + bin_s, 3)),
        ).fetchall()

    def _join_bin(self, start_s: float) -> None:
        """The scan is replaced, not updated, since workers cache its readings by its `seq`."""
        rssi = medians((receiver, rssi_dbm) for _, receiver, rssi_dbm in self._readings(start_s, self.bin_s))
        self.execute(f"DELETE FROM scans WHERE {_JOINED}", (*self.key, start_s, start_s))
        self.execute(
            "INSERT INTO scans (site, device, time_s, received_s, rssi, bin_s) VALUES (?, ?, ?, ?, ?, ?)",
            (*self.key, start_s, self.received_s, _encode(rssi), self.bin_s),
        )

    def _show_latest(self, near_s: float) -> None:
        reach_s = max(SETTLE_S, 2 * self.bin_s)
        query = f"SELECT seq, time_s, received_s, rssi FROM scans WHERE {_JOINED} ORDER BY time_s DESC"
        scans = self.execute(query, (*self.key, near_s - reach_s, near_s + reach_s)).fetchall()
        sizes = [len(msgspec.json.decode(rssi)) for *_, rssi in scans]
        if full := [scan for scan, size in zip(scans, sizes, strict=True) if size >= FULL_SHARE * max(sizes)]:
            seq, time_s, received_s, _ = full[0]
            self.execute(upsert("devices", "site device", "seq seen_s"), (*self.key, seq, min(time_s, received_s)))

    def _affected(self, starts_s: list[float]) -> list[Stored]:
        """The scans of these bins, and the later joined scans whose windows hold one of them."""
        query = f"SELECT seq, time_s, rssi FROM scans WHERE {_JOINED} AND time_s < ? ORDER BY time_s LIMIT ?"
        return [
            Stored(seq, *self.key, time_s, msgspec.json.decode(rssi))
            for start_s, next_s in zip(starts_s, [*starts_s[1:], float("inf")], strict=True)
            for seq, time_s, rssi in self.execute(
                query, (*self.key, start_s, start_s + self.history_s + 1, next_s, self.window)
            )
        ]
