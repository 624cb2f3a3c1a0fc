"""Scans as arrays, and the one rule for which scans make up a window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

PADDING_AGE_S = -1.0
MIN_SIGHTINGS = 3  # an anchor heard in fewer scans is a passer-by, and models leave it out
_PER_SCAN = ("rssi_dbm", "time_s", "track", "xyz_m", "place")


class Place(msgspec.Struct, frozen=True):
    floor: int | None = None
    zone: str | None = None


@dataclass(frozen=True)
class Tracks:
    """Tracks laid end to end, each in time order."""

    anchors: tuple[str, ...]
    places: tuple[Place, ...]
    rssi_dbm: np.ndarray  # [N, A] float32; 0 is "not heard"
    time_s: np.ndarray  # [N] float64
    track: np.ndarray  # [N] int, non-decreasing
    xyz_m: np.ndarray  # [N, 3]; NaN where unknown
    place: np.ndarray  # [N] int, an index into `places`

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def first(self) -> np.ndarray:
        """For each scan, the index of its track's first scan."""
        return np.searchsorted(self.track, self.track)

    @property
    def has_xy(self) -> bool:
        return bool(np.isfinite(self.xyz_m[:, :2]).any())

    @property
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
        return [{self.anchors[a]: float(row[a]) for a in np.flatnonzero(row)} for row in self.rssi_dbm]

    def take(self, rows: np.ndarray) -> "Tracks":
        return replace(self, **{name: getattr(self, name)[rows] for name in _PER_SCAN})

    def followed_by(self, *others: "Tracks") -> "Tracks":
        """Join splits of one survey: they share anchors and places. Their tracks are numbered afresh."""
        parts = self, *others
        joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_SCAN}
        joined["track"] = np.concatenate([part.first == np.arange(len(part)) for part in parts]).cumsum() - 1
        return replace(self, **joined)

    def renamed(self, successors: Mapping[str, str]) -> "Tracks":
        """With each successor heard under the id of the anchor that it replaced."""
        if not successors.keys() & set(self.anchors):
            return self
        renamed = self.with_anchors(sorted({successors.get(anchor, anchor) for anchor in self.anchors}))
        for new in successors.keys() & set(self.anchors):
            heard_dbm = self.rssi_dbm[:, self.anchors.index(new)]
            np.copyto(renamed.rssi_dbm[:, renamed.anchors.index(successors[new])], heard_dbm, where=heard_dbm < 0)
        return renamed

    def with_anchors(self, anchors: Sequence[str]) -> "Tracks":
        """The same scans, heard through exactly these anchors in this order."""
        if tuple(anchors) == self.anchors:
            return self
        column = {anchor: index for index, anchor in enumerate(self.anchors)}
        source = np.array([column.get(anchor, -1) for anchor in anchors], int)
        rssi_dbm = np.zeros((len(self), len(anchors)), np.float32)
        rssi_dbm[:, source >= 0] = self.rssi_dbm[:, source[source >= 0]]
        return replace(self, anchors=tuple(anchors), rssi_dbm=rssi_dbm)


def windows(
    rssi_dbm: np.ndarray, time_s: np.ndarray, first: np.ndarray, last: np.ndarray, size: int, history_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """The `size` scans that end at each of `last`, as RSSI [B, W, A] and age in seconds [B, W].

    A slot before `first`, or older than `history_s`, is padding: nothing heard, and an age of -1.
    """
    rows = last[:, None] + np.arange(1 - size, 1)
    padding = rows < first[:, None]
    np.maximum(rows, 0, out=rows)
    times_s = time_s[rows].round(3)  # files keep milliseconds, and a request must give the same answer as a file
    age_s = (times_s[:, -1:] - times_s).astype(np.float32)
    padding |= age_s > history_s
    age_s[padding] = PADDING_AGE_S
    batch = rssi_dbm[rows]
    batch[padding] = 0
    return batch, age_s
