"""How live scans differ from the survey, anchor by anchor, with no labels.

Each few seconds of a device are matched to the surveyed cell that most anchors agree on. What one anchor then says
against that cell is its residual. Every cell has one vote, cast by its latest scans, so a device that lingers in an odd
spot proves nothing, and a fault shows as soon as a few places have been visited since it began.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from radiofix.models.tracks import Tracks
from radiofix.types.health import MIN_PLACES, Area, Change, Kind
from radiofix.types.scans import RSSI_FLOOR_DBM

CELL_M = 2.0  # wide enough for a walk to leave several scans in each
MOMENT_S = 5.0  # scans averaged into one fingerprint, to calm fading
SAME_SURVEY_S = 3 * 86_400
MAX_MOMENTS = 3_000
VOTING_MOMENTS = 6  # the latest in each cell
SHORTLIST = 30
OUTLIER_DB = 10.0  # past this, an anchor's disagreement weighs no more in the match
CLEAR_DBM = -88.0  # weaker readings are often lost, which biases their mean
MIN_PLACES_GONE = 3
SHIFT_DB = 6.0  # the 90th percentile of fading, roughly; and what another antenna or power setting makes
SCATTER_DB = 5.0
SWAP_DB = 3.0  # two anchors whose maps differ by less might as well be swapped
AREAS, AREA_APART_M = 3, 6.0


@dataclass(frozen=True)
class Drift:
    places: int  # surveyed cells that the live scans came from; under MIN_PLACES, little can be told
    changes: list[Change]


@dataclass(frozen=True)
class Means:
    rssi_dbm: np.ndarray  # [G, A] over the scans that heard the anchor; NaN if none did
    heard: np.ndarray  # [G, A] the share of scans that did

    @classmethod
    def by(cls, group: np.ndarray, rssi_dbm: np.ndarray) -> "Means":
        sums, heard = (pd.DataFrame(values).groupby(group).mean().to_numpy() for values in (rssi_dbm, rssi_dbm < 0))
        return cls(np.divide(sums, heard, out=np.full(sums.shape, np.nan), where=heard > 0), heard)

    def take(self, rows: np.ndarray) -> "Means":
        return Means(self.rssi_dbm[rows], self.heard[rows])


def find_drift(survey: Tracks, surveyed_s: np.ndarray, live: Tracks, arrival: np.ndarray) -> Drift:
    """`surveyed_s` dates each scan of the survey; `arrival` rises with the order in which live scans were received."""
    # Only a cell's latest survey says how it is now. An older one would keep an alarm ringing after retraining.
    latest_s = pd.Series(surveyed_s).groupby(survey.cells(CELL_M)[0]).transform("max").to_numpy()
    survey = survey.take(surveyed_s >= latest_s - SAME_SURVEY_S)
    anchors = sorted({*survey.anchors, *live.anchors})
    survey, live = survey.with_anchors(anchors), live.with_anchors(anchors)
    cell_of_scan, centre_m, place = survey.cells(CELL_M)
    cells = Means.by(cell_of_scan, survey.rssi_dbm)
    moment = np.unique(np.column_stack([live.track, live.time_s // MOMENT_S]), axis=0, return_inverse=True)[1]
    latest_first = np.argsort(-pd.Series(arrival).groupby(moment).max().to_numpy())
    moments = Means.by(moment, live.rssi_dbm).take(latest_first[:: -(-len(latest_first) // MAX_MOMENTS)])
    known = cells.heard.max(axis=0) > 0
    moments = moments.take(np.flatnonzero(moments.heard[:, known].any(axis=1)))
    if not len(moments.heard):
        return Drift(0, [])

    match, gain_db = _match(moments, cells, known & moments.heard.any(axis=0))
    voting = pd.Series(match).groupby(match).cumcount().to_numpy() < VOTING_MOMENTS
    visited = np.unique(match)
    seen_dbm = pd.DataFrame(moments.rssi_dbm - gain_db[:, None])[voting].groupby(match[voting]).median().to_numpy()
    seen = Means(seen_dbm, pd.DataFrame(moments.heard)[voting].groupby(match[voting]).mean().to_numpy())

    def areas(anchor: int) -> list[Area]:
        strength_dbm = np.where(cells.heard[:, anchor] > 0.5, cells.rssi_dbm[:, anchor], RSSI_FLOOR_DBM)
        strength_dbm[visited] = np.fmax(strength_dbm[visited], seen.rssi_dbm[:, anchor])
        chosen: list[int] = []
        for cell in np.argsort(-strength_dbm)[:SHORTLIST].tolist():
            apart = (np.linalg.norm(centre_m[cell] - centre_m[other]) > AREA_APART_M for other in chosen)
            if strength_dbm[cell] >= strength_dbm.max() - OUTLIER_DB and (all(apart) or not survey.has_xy):
                chosen.append(cell)
        spots = [centre_m[cell, :2].round(1).tolist() if survey.has_xy else [None, None] for cell in chosen[:AREAS]]
        labels = [survey.places[place[cell]] for cell in chosen]
        return [Area(x, y, at.floor, at.zone) for (x, y), at in zip(spots, labels, strict=False)]

    found = _judge(seen, cells.take(visited), known, anchors)
    return Drift(len(visited), [Change(anchors[a], kind, evidence, areas(a)) for a, kind, evidence in found])


def _match(moments: Means, cells: Means, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each moment's cell, and how much louder its device hears everything than the survey did."""
    heard_db = np.nan_to_num(moments.rssi_dbm[:, usable] - RSSI_FLOOR_DBM)
    mapped_db = np.nan_to_num(cells.rssi_dbm[:, usable] - RSSI_FLOOR_DBM) * (cells.heard[:, usable] >= 0.3)
    # By direction alone, since another device's gain changes a fingerprint's length.
    nearness = heard_db @ (mapped_db / np.linalg.norm(mapped_db, axis=1, keepdims=True).clip(1)).T
    match, gain_db = np.zeros(len(heard_db), int), np.zeros(len(heard_db))
    for row, shortlist in enumerate(np.argsort(-nearness, axis=1)[:, :SHORTLIST]):
        candidates_db = mapped_db[shortlist]
        both = (heard_db[row] > 0) & (candidates_db > 0)
        offset_db = heard_db[row] - candidates_db
        ordered_db = np.sort(np.where(both, offset_db, np.inf), axis=1)
        median_db = np.nan_to_num(ordered_db[np.arange(len(shortlist)), both.sum(axis=1) // 2], posinf=0)
        best = np.abs(offset_db - both * median_db[:, None]).clip(max=OUTLIER_DB).sum(axis=1).argmin()
        match[row], gain_db[row] = shortlist[best], median_db[best]
    return match, gain_db


def _judge(seen: Means, mapped: Means, known: np.ndarray, anchors: list[str]) -> Iterator[tuple[int, Kind, str]]:
    """From one row for each visited cell."""
    expected = (mapped.heard >= 0.7) & (mapped.rssi_dbm > CLEAR_DBM)
    residual_db = np.where(expected, seen.rssi_dbm - mapped.rssi_dbm, np.nan)
    votes = np.isfinite(residual_db).sum(axis=0)
    low_db, shift_db, high_db = pd.DataFrame(residual_db).quantile([0.16, 0.5, 0.84]).to_numpy()
    scatter_db = (high_db - low_db) / 2  # a standard deviation that a few wrong matches cannot inflate
    # A moved anchor's map explains nothing: the residuals vary as much as the map itself.
    map_spread_db = pd.DataFrame(np.where(np.isfinite(residual_db), mapped.rssi_dbm, np.nan)).std().to_numpy()
    swaps = _swaps(seen, mapped)
    usual_db = np.median(scatter_db[votes >= MIN_PLACES]) if (votes >= MIN_PLACES).any() else np.inf
    for a in range(len(anchors)):
        due, heard = int(expected[:, a].sum()), int((seen.heard[:, a] >= 0.5).sum())
        if not known[a]:
            if heard >= MIN_PLACES and np.nanmax(seen.rssi_dbm[:, a]) > CLEAR_DBM + OUTLIER_DB:
                yield a, "new", f"it is heard at {heard} places, and is not in the survey"
        elif due >= MIN_PLACES_GONE and seen.heard[expected[:, a], a].mean() < 0.05:
            yield a, "gone", f"it is all but silent at the {due} places where it should be clear"
        elif a in swaps:
            yield a, "moved", f"it seems to have changed places with {anchors[swaps[a]]}"
        elif votes[a] < MIN_PLACES:
            continue
        elif abs(shift_db[a]) >= max(SHIFT_DB, scatter_db[a], 5 * usual_db / np.sqrt(votes[a])):
            yield a, "louder" if shift_db[a] > 0 else "quieter", f"by {abs(shift_db[a]):.0f} dB at {votes[a]} places"
        elif scatter_db[a] >= max(SCATTER_DB, usual_db * (1.5 + 3 / np.sqrt(votes[a])), map_spread_db[a]):
            yield a, "moved", f"it is off the survey by {scatter_db[a]:.0f} dB either way at {votes[a]} places"


def _swaps(seen: Means, mapped: Means) -> dict[int, int]:
    """Each anchor that fits another's map far better than its own, while that one fits its map."""
    clear = np.flatnonzero(np.isfinite(seen.rssi_dbm - mapped.rssi_dbm).sum(axis=0) >= MIN_PLACES)
    seen_dbm, mapped_dbm = (np.nan_to_num(side.rssi_dbm[:, clear], nan=RSSI_FLOOR_DBM) for side in (seen, mapped))
    misfit = cdist(seen_dbm.T, mapped_dbm.T, "sqeuclidean")  # [seen, mapped]
    kept, swapped = np.add.outer(misfit.diagonal(), misfit.diagonal()), misfit + misfit.T
    heard = np.count_nonzero(seen_dbm > RSSI_FLOOR_DBM, axis=0)
    better = (swapped < kept / 2) & (kept > np.add.outer(heard, heard) * SWAP_DB**2)
    return {
        int(clear[a]): int(clear[np.where(better[a], swapped[a], np.inf).argmin()])
        for a in np.flatnonzero(better.any(axis=1))
    }
