"""Which surveyed cell a fingerprint comes from, found so that one faulty anchor cannot mislead. Drift builds on it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from radiofix.models.tracks import Tracks
from radiofix.types.scans import RSSI_FLOOR_DBM

SHORTLIST = 30
OUTLIER_DB = 10.0  # past this, an anchor's disagreement weighs no more in the match
NEAR_TIE = 1.25  # times the best cell's misfit
MAPPED = 0.3  # an anchor that fewer of a cell's scans heard is no part of its fingerprint


@dataclass(frozen=True)
class Means:
    """Groups of scans by anchors. Both arrays have an entry wherever a group heard an anchor at all."""

    level_db: csr_array  # above the weakest reading there is, over the scans that heard the anchor
    heard: csr_array  # the share of scans that did

    @classmethod
    def by(cls, group: np.ndarray, tracks: Tracks) -> "Means":
        readings, sizes = tracks.readings, np.bincount(group)
        at, shape = (group[readings.scan], readings.anchor), (len(sizes), len(tracks.anchors))
        level_db = csr_array((readings.rssi_dbm.astype(float) - RSSI_FLOOR_DBM, at), shape)
        heard = csr_array((np.ones(len(readings.anchor)), at), shape)
        level_db.data /= heard.data
        heard.data /= sizes.repeat(np.diff(heard.indptr))
        return cls(level_db, heard)

    def __len__(self) -> int:
        return self.heard.shape[0]

    def take(self, rows: np.ndarray) -> "Means":
        return Means(self.level_db[rows], self.heard[rows])

    def table(self, group: str) -> pd.DataFrame:
        heard = self.heard.tocoo()
        return pd.DataFrame(
            {group: heard.row, "anchor": heard.col, "level_db": self.level_db.data, "heard": heard.data}
        )


@dataclass(frozen=True)
class Matches:
    cell: np.ndarray  # [M] the best for each moment
    gain_db: np.ndarray  # [M] how much louder its device hears everything than the survey did
    plausible: csr_array  # [M, C] 1 for the best cell, and for each that fits nearly as well


def match_cells(moments: Means, cells: Means, counts_from: np.ndarray) -> Matches:
    """Find where each moment comes from.

    Moments come latest first, and an anchor counts from the moment that `counts_from` gives for it. One that may have
    died is thus left out, or its absence would send every scan in its room to some other room.
    """
    mapped_db = cells.level_db * (cells.heard >= MAPPED)
    by_anchor, squares = mapped_db.T.tocsr(), np.zeros(len(cells))
    match, gain_db, ties = np.zeros(len(moments), int), np.zeros(len(moments)), []
    for row in range(len(moments)):
        _, cell, level_db = _entries(by_anchor, np.flatnonzero(counts_from == row))
        squares += np.bincount(cell, level_db**2, len(cells))
        _, anchors, levels_db = _entries(moments.level_db, np.array([row]))
        # By direction alone, since another device's gain changes a fingerprint's length.
        which, cell, level_db = _entries(by_anchor, anchors)
        nearness = np.bincount(cell, level_db * levels_db[which], len(cells)) / np.sqrt(squares).clip(1)
        shortlist = np.argpartition(-nearness, min(SHORTLIST, len(cells)) - 1)[:SHORTLIST]
        which, anchor, level_db = _entries(mapped_db, shortlist)
        columns, column = np.unique(np.concatenate([anchors, anchor]), return_inverse=True)
        table_db = np.zeros((1 + len(shortlist), len(columns)))  # the moment, then its candidates
        table_db[0, column[: len(anchors)]], table_db[1 + which, column[len(anchors) :]] = levels_db, level_db
        table_db = table_db[:, counts_from[columns] <= row]
        misfit_db, gains_db = _misfits(table_db[0], table_db[1:])
        match[row], gain_db[row] = shortlist[misfit_db.argmin()], gains_db[misfit_db.argmin()]
        ties.append(shortlist[misfit_db <= NEAR_TIE * misfit_db.min()])
    at = np.arange(len(moments)).repeat(list(map(len, ties))), np.concatenate(ties)
    return Matches(match, gain_db, csr_array((np.ones(len(at[0])), at), (len(moments), len(cells))))


def _entries(array: csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each entry in these rows: which row, its column and its value. SciPy's own indexing is slow in a loop."""
    counts = array.indptr[rows + 1] - array.indptr[rows]
    index = (array.indptr[rows] - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
    return np.arange(len(rows)).repeat(counts), array.indices[index], array.data[index]


def _misfits(heard_db: np.ndarray, candidates_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How badly each candidate fits once the device's gain is taken off, and that gain."""
    both = (heard_db > 0) & (candidates_db > 0)
    offset_db = heard_db - candidates_db
    ordered_db = np.sort(np.where(both, offset_db, np.inf), axis=1)
    median_db = np.nan_to_num(ordered_db[np.arange(len(both)), both.sum(axis=1) // 2], posinf=0)
    return np.abs(offset_db - both * median_db[:, None]).clip(max=OUTLIER_DB).sum(axis=1), median_db
