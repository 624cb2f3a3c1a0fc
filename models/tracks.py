"""Scans as arrays, and the one rule for which scans make up a window."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from radiofix.models.readings import Readings

PADDING_AGE_S = -1.0
MIN_SIGHTINGS = 3  # an anchor heard in fewer scans is a passer-by, and models leave it out
_PER_SCAN = ("time_s", "track", "xyz_m", "place")


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    floor: int | None = None
    zone: str | None = None
    building: str | None = None


@dataclass(frozen=True)
class Tracks:
    """Tracks laid end to end, each in time order."""

    anchors: tuple[str, ...]
    places: tuple[Place, ...]
    readings: Readings
    time_s: np.ndarray  # [N] float64
    track: np.ndarray  # [N] int, non-decreasing
    xyz_m: np.ndarray  # [N, 3]; NaN where unknown
    place: np.ndarray  # [N] int, an index into `places`
    moved_m: np.ndarray | None = None  # [N, 2] east and north since the scan before; NaN where unknown

    def __len__(self) -> int:
        return len(self.time_s)

    @cached_property
    def rssi_dbm(self) -> np.ndarray:
        """[N, A] with 0 for "not heard". It grows as scans × anchors, so a large site's code uses `readings`."""
        return self.readings.dense(len(self.anchors))

    def with_rssi(self, rssi_dbm: np.ndarray) -> "Tracks":
        return replace(self, readings=Readings.of_dense(rssi_dbm))

    @property
    def first(self) -> np.ndarray:
        """For each scan, the index of its track's first scan."""
        return np.searchsorted(self.track, self.track)

    @property
    def has_xy(self) -> bool:
        return bool(np.isfinite(self.xyz_m[:, :2]).any())

    @cached_property
    def period_s(self) -> float:
        """The usual time between scans; 5 s, a WiFi scan's, if every track is a single scan."""
        steps = np.diff(self.time_s)[np.diff(self.track) == 0]
        return round(float(np.median(steps[steps > 0])), 3) if (steps > 0).any() else 5.0

    @property
    def standing(self) -> np.ndarray:
        """For each scan, whether its whole track stays at one point."""
        moved = np.abs(np.nan_to_num(self.xyz_m - self.xyz_m[self.first])).max(axis=1) > 0.01
        return ~np.isin(self.track, self.track[moved])

    def cells(self, size_m: float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cubes that the truth occupies: each scan's cell [N], and each cell's mean position [C, 3] and place."""
        xyz_m = np.nan_to_num(self.xyz_m)
        keys = np.column_stack([np.floor(xyz_m / size_m + 0.5), self.place])
        cells, of_scan, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        centre_m = np.column_stack([np.bincount(of_scan, axis) for axis in xyz_m.T]) / counts[:, None]
        return of_scan, centre_m, cells[:, 3].astype(int)

    def heard(self) -> list[dict[str, float]]:
        """Each scan as it is sent: dBm by anchor."""
        names, values = np.array(self.anchors, object)[self.readings.anchor].tolist(), self.readings.rssi_dbm.tolist()
        spans = zip(self.readings.start.tolist(), self.readings.counts.tolist(), strict=True)
        return [dict(zip(names[at : at + count], values[at : at + count], strict=True)) for at, count in spans]

    def take(self, rows: np.ndarray) -> "Tracks":
        """These scans. One that no longer follows the same scan loses its `moved_m`."""
        rows, moved_m = np.arange(len(self))[rows], None
        if self.moved_m is not None:
            moved_m = np.where(np.diff(rows, prepend=-1)[:, None] == 1, self.moved_m[rows], np.nan)
        arrays = {name: getattr(self, name)[rows] for name in _PER_SCAN}
        return replace(self, readings=self.readings.take(rows), moved_m=moved_m, **arrays)

    def followed_by(self, *others: "Tracks") -> "Tracks":
        """Join splits of one survey: they share anchors and places. Their tracks are numbered afresh."""
        parts = self, *others
        joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_SCAN}
        joined["track"] = np.concatenate([part.first == np.arange(len(part)) for part in parts]).cumsum() - 1
        if any(part.moved_m is not None for part in parts):
            steps_m = [np.full((len(part), 2), np.nan) if part.moved_m is None else part.moved_m for part in parts]
            joined["moved_m"] = np.concatenate(steps_m)
        return replace(self, readings=Readings.join([part.readings for part in parts]), **joined)

    def renamed(self, successors: Mapping[str, str]) -> "Tracks":
        """With each successor heard under the id of the anchor that it replaced. Where both are heard, it wins."""
        if not successors.keys() & set(self.anchors):
            return self
        anchors, number = np.unique([successors.get(anchor, anchor) for anchor in self.anchors], return_inverse=True)
        is_new = np.array([anchor in successors for anchor in self.anchors])[self.readings.anchor]
        readings = self.readings.renumbered(number)
        key = readings.scan * len(anchors) + readings.anchor
        return replace(
            self, anchors=tuple(anchors.tolist()), readings=readings.where(is_new | ~np.isin(key, key[is_new]))
        )

    def without_anchors(self, anchors: Collection[str]) -> "Tracks":
        unwanted = set(anchors)
        return self.with_anchors([anchor for anchor in self.anchors if anchor not in unwanted])

    def with_anchors(self, anchors: Sequence[str]) -> "Tracks":
        """The same scans, heard through exactly these anchors in this order."""
        if tuple(anchors) == self.anchors:
            return self
        column = {anchor: index for index, anchor in enumerate(anchors)}
        number = np.array([column.get(anchor, -1) for anchor in self.anchors], np.int32)
        return replace(self, anchors=tuple(anchors), readings=self.readings.renumbered(number))


def windows(
    codes: np.ndarray, time_s: np.ndarray, first: np.ndarray, last: np.ndarray, size: int, history_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """The `size` scans that end at each of `last`, as their rows of `codes` [B, W, D] and age in seconds [B, W].

    A slot before `first`, or older than `history_s`, is padding: nothing heard, and an age of -1.
    """
    rows = last[:, None] + np.arange(1 - size, 1)
    padding = rows < first[:, None]
    np.maximum(rows, 0, out=rows)
    times_s = time_s[rows].round(3)  # files keep milliseconds, and a request must give the same answer as a file
    age_s = (times_s[:, -1:] - times_s).astype(np.float32)
    padding |= age_s > history_s
    age_s[padding] = PADDING_AGE_S
    if len(codes) == rows.size and not padding.any() and (rows.ravel() == np.arange(rows.size)).all():
        return codes.reshape(*rows.shape, codes.shape[1]), age_s  # full windows, end to end, as a server mostly has
    batch = codes[rows]
    batch[padding] = 0
    return batch, age_s


def rows_behind(first: np.ndarray, last: np.ndarray, size: int) -> np.ndarray:
    """In order, the rows that the windows of `size` scans which end at `last` are made of."""
    return np.unique(np.maximum(last[:, None] - np.arange(size), first[:, None]))
