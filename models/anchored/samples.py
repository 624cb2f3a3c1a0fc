"""Scans boiled down to samples: each anchor's level during one stay, or one moment of a walk.

A tag that lies in a store room all week tells as much as it does in a minute, and becomes one sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from radiofix.models.tracks import Tracks

USUAL_DBM = -75.0  # levels are counted from here, which keeps their squares small
SOFT_MAX_DB = 8.0  # averaging near the power domain keeps deep fades from dragging a level down
PASSING_DB2 = 14.0  # the variance of one reading about its level
MOMENT_S = 2.0
STAY_S, STAY_MOMENTS, LONGEST_GAP_S = 30.0, 4, 600.0
MISFIT = 3.0  # two moments in a row that differ from a stay by this many variances end it
MAX_SAMPLES = 6_000
POINT_M = 1.0  # labelled scans this close make one sample


@dataclass(frozen=True)
class Samples:
    level_db: np.ndarray  # [S, A] above USUAL_DBM
    count: np.ndarray  # [S, A] the readings behind each level; 0 if the anchor was not heard
    at_m: np.ndarray  # [S, 3] as the layout counts points; NaN where unknown
    earlier: (
        np.ndarray
    )  # [S] whether it is from a survey or an older model, since when an anchor's gain may have drifted

    def __len__(self) -> int:
        return len(self.at_m)

    @property
    def labelled(self) -> np.ndarray:
        return np.isfinite(self.at_m[:, 0])

    def take(self, rows: np.ndarray | slice, anchors: np.ndarray | slice = slice(None)) -> "Samples":
        level_db, count = self.level_db[rows][:, anchors], self.count[rows][:, anchors]
        return Samples(level_db, count, self.at_m[rows], self.earlier[rows])

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        return Samples(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Samples)))


def unlabelled_samples(tracks: Tracks) -> Samples:
    """Those that heard at least two anchors, since one says nothing that a device's own gain does not explain."""
    starts = (np.diff(tracks.time_s // MOMENT_S, prepend=np.inf) != 0) | (np.diff(tracks.track, prepend=-1) != 0)
    first, moment = np.flatnonzero(starts), starts.cumsum() - 1
    power, count = _sums(tracks, moment, len(first))
    sample = np.arange(len(first))
    edges = np.append(np.flatnonzero(np.diff(tracks.track[first], prepend=-1)), len(first))
    for start, end in pairwise(edges):
        if end - start >= STAY_MOMENTS:
            heard = np.unique(count[start:end].indices)
            own_power, own_count = (values[start:end][:, heard].toarray() for values in (power, count))
            for stay in _stays(own_power, own_count, tracks.time_s[first[start:end]]):
                sample[start + stay.start : start + stay.stop] = start + stay.start
    numbers, sample = np.unique(sample, return_inverse=True)
    power, count = _sums(tracks, sample[moment], len(numbers))
    useful = np.flatnonzero(np.diff(count.indptr) >= 2)
    # Stays come first, and then moments from all over.
    shuffled = np.random.default_rng(0).permutation(useful)
    kept = shuffled[np.argsort(np.bincount(sample)[shuffled] == 1, stable=True)][:MAX_SAMPLES]
    return _samples(power[kept], count[kept], np.full((len(kept), 3), np.nan), earlier=False)


def labelled_samples(tracks: Tracks, at_m: np.ndarray, earlier: bool) -> Samples:
    """One for each point. `at_m` [N, 3] is where each scan was taken, or NaN."""
    known = np.isfinite(at_m[:, 0]) & (tracks.readings.counts > 0)
    tracks, at_m = tracks.take(known), at_m[known]
    keys, point = np.unique(np.round(at_m / POINT_M), axis=0, return_inverse=True)
    points_m = np.column_stack([np.bincount(point, axis) for axis in at_m.T]) / np.bincount(point)[:, None]
    power, count = _sums(tracks, point, len(keys))
    kept = np.random.default_rng(0).permutation(len(keys))[:MAX_SAMPLES]
    return _samples(power[kept], count[kept], points_m[kept], earlier)


def _stays(power: np.ndarray, count: np.ndarray, time_s: np.ndarray) -> Iterator[slice]:
    """The runs of one track's moments in which the levels stay the same."""
    level_db, start = _level_db(power, count), 0
    pairs = count[1:] * count[:-1] / (count[1:] + count[:-1] + 1e-9)
    passing_db2 = max(PASSING_DB2, (pairs * np.square(np.diff(level_db, axis=0))).sum() / max(1, (pairs > 0).sum()))
    while start < len(time_s):
        end, misfits, total_power, total = start + 1, 0, power[start].copy(), count[start].copy()
        while end < len(time_s) and misfits < 2 and time_s[end] - time_s[end - 1] < LONGEST_GAP_S:
            weight = count[end] * total / (count[end] + total + 1e-9) / passing_db2
            misfit = weight @ np.square(level_db[end] - _level_db(total_power, total))
            if misfit < MISFIT * np.count_nonzero(weight):
                misfits, total_power, total = 0, total_power + power[end], total + count[end]
            else:
                misfits += 1
            end += 1
        end -= misfits
        if end - start >= STAY_MOMENTS and time_s[end - 1] - time_s[start] >= STAY_S:
            yield slice(start, end)
        start = end


def _sums(tracks: Tracks, group: np.ndarray, groups: int) -> tuple[csr_array, csr_array]:
    """For each group of scans and each anchor: the soft power of its readings, and their number."""
    readings = tracks.readings.fresh()
    where, shape = (group[readings.scan], readings.anchor), (groups, len(tracks.anchors))
    power = np.exp((readings.rssi_dbm - USUAL_DBM) / SOFT_MAX_DB)
    return csr_array((power, where), shape), csr_array((np.ones_like(power), where), shape)


def _samples(power: csr_array, count: csr_array, at_m: np.ndarray, earlier: bool) -> Samples:
    return Samples(_level_db(power.toarray(), count.toarray()), count.toarray(), at_m, np.full(len(at_m), earlier))


def _level_db(power: np.ndarray, count: np.ndarray) -> np.ndarray:
    return SOFT_MAX_DB * np.log((power + 1e-12) / (count + 1e-12))
