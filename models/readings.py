"""What a series of scans heard. Only readings are kept, so the size does not depend on how many anchors a site has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# A network that takes no ages does not see a reading this much older than the newest of its scan. A walker has gone
# 10 m by then, and a sweep of every WiFi channel takes less.
STALE_S = 8.0


@dataclass(frozen=True)
class Readings:
    """Scan after scan. An anchor is in a scan at most once, and in no particular order."""

    counts: np.ndarray  # [N] how many readings each scan has
    anchor: np.ndarray  # [R] int
    rssi_dbm: np.ndarray  # [R] float32
    age_s: np.ndarray | None = None  # [R] float32, how long before its scan each was heard

    @classmethod
    def of_dense(cls, rssi_dbm: np.ndarray) -> "Readings":
        """From [N, A], in which 0 is "not heard"."""
        heard = rssi_dbm < 0
        return cls(heard.sum(axis=1), heard.nonzero()[1].astype(np.int32), rssi_dbm[heard].astype(np.float32))

    @classmethod
    def join(cls, parts: Sequence["Readings"]) -> "Readings":
        columns = zip(*((part.counts, part.anchor, part.rssi_dbm) for part in parts), strict=True)
        counts, anchor, rssi_dbm = map(np.concatenate, columns)
        has_ages = any(part.age_s is not None for part in parts)
        return cls(counts, anchor, rssi_dbm, np.concatenate([part.ages_s for part in parts]) if has_ages else None)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def start(self) -> np.ndarray:
        """[N] the index of each scan's first reading."""
        return self.counts.cumsum() - self.counts

    @property
    def scan(self) -> np.ndarray:
        """[R] each reading's scan."""
        return np.arange(len(self)).repeat(self.counts)

    @property
    def ages_s(self) -> np.ndarray:
        """[R] ages from the newest reading of each scan, so that a wrong clock, which shifts them all, does no harm."""
        if self.age_s is None or not len(self.age_s):
            return np.zeros_like(self.rssi_dbm)
        heard = self.counts > 0
        return self.age_s - np.minimum.reduceat(self.age_s, self.start[heard]).repeat(self.counts[heard])

    def take(self, rows: np.ndarray) -> "Readings":
        """These scans, by index or by mask."""
        counts = self.counts[rows]
        index = (self.start[rows] - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
        return self._pick(counts, index)

    def where(self, kept: np.ndarray) -> "Readings":
        """The same scans, with only the readings that the mask [R] keeps."""
        return self if kept.all() else self._pick(np.bincount(self.scan[kept], minlength=len(self)), kept)

    def renumbered(self, number: np.ndarray) -> "Readings":
        """With each anchor under a new number, or left out where that is negative."""
        anchor = number[self.anchor]
        return replace(self, anchor=anchor).where(anchor >= 0)

    def dense(self, anchors: int) -> np.ndarray:
        """[N, A] in dBm, with 0 for "not heard"."""
        rows = np.zeros(len(self) * anchors, np.float32)
        rows[np.arange(0, len(rows), max(anchors, 1)).repeat(self.counts[: len(rows)]) + self.anchor] = self.rssi_dbm
        return rows.reshape(len(self), anchors)

    def fresh(self) -> "Readings":
        return self if self.age_s is None else self.where(self.ages_s <= STALE_S)

    def padded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inputs of an encoder: anchor, dBm and age, each [N, most readings]. Padding is 0 in all three."""
        real = np.arange(self.counts.max(initial=1)) < self.counts[:, None]
        anchor = np.zeros(real.shape, np.int64)
        rssi_dbm, age_s = np.zeros((2, *real.shape), np.float32)
        anchor[real], rssi_dbm[real] = self.anchor, self.rssi_dbm
        if self.age_s is not None:
            age_s[real] = self.ages_s
        return anchor, rssi_dbm, age_s

    def _pick(self, counts: np.ndarray, index: np.ndarray) -> "Readings":
        age_s = None if self.age_s is None else self.age_s[index]
        return Readings(counts, self.anchor[index], self.rssi_dbm[index], age_s)
