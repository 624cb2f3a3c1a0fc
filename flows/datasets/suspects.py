"""Finds new tracks whose truth disagrees with what the site's other tracks say of the same signals.

Each moment of a track is located by its nearest fingerprints in other tracks. The track is suspect if they put it on
another floor, or much further off than is usual for the site. Moments at a place that nobody else has surveyed count
only if others know their signals well, so a new wing is not suspect. `benchmarks/suspects.py` measures the result.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from radiofix.flows.readers.sequence import run_starts, spans
from radiofix.types.scans import RSSI_FLOOR_DBM

MOMENT_S = 4.0  # readings are pooled over this long, which evens out Bluetooth's fading
MOMENTS_OF_A_STAY = 3
JUDGED_MOMENTS = 60  # of one track, at most
USUAL_MOMENTS = 2_000  # from all over the site, which show how well its tracks usually agree
AGE_HALF_LIFE_S = 4.0
NEIGHBOURS = 5
QUERIES_AT_ONCE = 200
MAX_SHARING = 4_000  # ground that was surveyed more often is thinned out, or the time would grow with its square
DENSE_SHARE = 0.1  # where a moment hears this much of a site's anchors, plain arrays are quicker than sparse ones
MIN_GROUPS = 6  # fewer walks and points cannot outvote each other
CELL_M = 3.0
STOREY_M = 2.5  # where a survey has heights and no floors
MIN_SHIFT_M = 5.0
MAX_DEVIATIONS = 5.0
WRONG_FLOOR_SHARE = 0.9


@dataclass(frozen=True)
class TrackSamples:
    moments: pd.DataFrame  # track, group, x, y, z, floor and building; a track's moments lie together
    signals: pd.DataFrame  # moment, anchor and strength


def fingerprints(readings: pd.DataFrame, ids: Sequence[str], groups: Sequence[str]) -> TrackSamples:
    """`ids` and `groups` go by the tracks' numbers. Tracks of one group do not vouch for each other."""
    if not (usable := readings["x"].notna() & readings["anchor"].notna()).all():
        readings = readings[usable]
    track, time_s = readings["track"].to_numpy(), readings["time_s"].to_numpy()
    xy_m, step = readings[["x", "y"]].to_numpy(), np.zeros(len(readings), int)
    for rows in spans(track) if len(readings) else []:
        elapsed_s = time_s[rows] - time_s[rows.start]
        stands = np.ptp(xy_m[rows], axis=0).max() <= 0.01
        step[rows] = elapsed_s // max(MOMENT_S, (elapsed_s[-1] + 1) / MOMENTS_OF_A_STAY if stands else 0)
    starts = run_starts(track, step)
    moment = np.cumsum(starts) - 1
    labels = readings.loc[starts, ["floor", "building"]].reset_index(drop=True).astype({"building": object})
    labels["track"], labels["group"] = (np.array(names, object)[track[starts]] for names in (ids, groups))
    strength = (readings["rssi_dbm"] - RSSI_FLOOR_DBM) ** 2 * 0.5 ** (readings["age_s"].fillna(0) / AGE_HALF_LIFE_S)
    signals = (strength + 1e-3).groupby([moment, readings["anchor"]], observed=True).sum()
    return TrackSamples(
        readings[["x", "y", "z"]].groupby(moment).mean().join(labels),
        signals.rename_axis(["moment", "anchor"]).reset_index(name="strength"),
    )


def find_suspects(parts: Iterable[TrackSamples], judged: Collection[str]) -> dict[str, str]:
    """The reason for each suspect among the tracks `judged`."""
    parts = [part for part in parts if len(part.moments)]
    if len({group for part in parts for group in part.moments["group"].unique()}) < MIN_GROUPS:
        return {}
    moments = pd.concat([part.moments for part in parts], ignore_index=True)
    track = moments["track"].to_numpy()
    rows = {track[span.start]: _spread(span, JUDGED_MOMENTS) for span in spans(track) if track[span.start] in judged}
    usual = _spread(slice(0, len(moments)), USUAL_MOMENTS)
    located = _locate(moments, _unit_vectors(parts), np.unique(np.concatenate([usual, *rows.values()])))
    if (typical := located.loc[usual].dropna(subset=["mismatch", "error_m"])).empty:
        return {}
    # How far off a moment is expected to be: more if it matches poorly, or if its neighbours lie apart.
    mismatch = np.maximum(located["mismatch"] / typical["mismatch"].median(), 0.5)
    spread = (1 + located["spread_m"] / max(typical["spread_m"].median(), 0.3)) / 2
    located["expected_m"] = max(typical["error_m"].median(), 0.1) * np.sqrt(mismatch * spread)
    located["counts"] = _is_covered(moments)[located.index] | (located["mismatch"] <= typical["mismatch"].quantile(0.9))
    records = located.join(moments[["x", "y", "floor"]]).to_records(index=False).view(np.ndarray)
    reasons = {name: _reason(records[located.index.searchsorted(of_track)]) for name, of_track in rows.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def _spread(rows: slice, most: int) -> np.ndarray:
    return np.linspace(rows.start, rows.stop - 1, min(most, rows.stop - rows.start)).astype(int)


def _unit_vectors(parts: Sequence[TrackSamples]) -> sparse.csr_array:
    anchors = pd.Index(sorted({anchor for part in parts for anchor in part.signals["anchor"].cat.categories}))
    blocks = []
    for part in parts:
        labels = part.signals["anchor"].array
        at = part.signals["moment"].to_numpy(), anchors.get_indexer(labels.categories)[labels.codes]
        shape = len(part.moments), len(anchors)
        blocks.append(sparse.csr_array((part.signals["strength"].to_numpy(np.float32), at), shape))
    vectors = sparse.vstack(blocks, format="csr")
    return sparse.csr_array(vectors / np.sqrt((vectors * vectors).sum(axis=1))[:, None])


def _neighbours(vectors: sparse.csr_array, group: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most similar moments of other groups, and their mean cosine; NaN where too few share an anchor."""
    nearest, cosine = np.zeros((len(queries), NEIGHBOURS), int), np.full(len(queries), np.nan)
    sharing = np.bincount(vectors.indices)[vectors.indices].mean()  # the moments that hear a usual reading's anchor
    kept = np.arange(0, vectors.shape[0], math.ceil(sharing / MAX_SHARING))
    by_anchor = vectors[kept].T.tocsr()
    is_dense = by_anchor.nnz > DENSE_SHARE * math.prod(by_anchor.shape)
    by_anchor, best_of = (by_anchor.toarray(), _best_of_dense) if is_dense else (by_anchor, _best_of_sparse)
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        some = slice(start, start + QUERIES_AT_ONCE)
        best, cosines = best_of(vectors[queries[some]] @ by_anchor, group[queries[some]], group[kept])
        enough = cosines.min(axis=1) > 0
        nearest[some][enough], cosine[some][enough] = kept[best[enough]], cosines[enough].mean(axis=1)
    return nearest, cosine


def _best_of_dense(cosines: np.ndarray, own: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest columns outside its `own` group, and their values, which are 0 where there are too few."""
    best, highest = np.zeros((len(own), NEIGHBOURS), int), np.zeros((len(own), NEIGHBOURS), np.float32)
    for one in np.unique(own):
        cosines[np.ix_(own == one, group == one)] = 0
    for rank in range(NEIGHBOURS):
        best[:, rank] = cosines.argmax(axis=1)
        at = np.arange(len(own)), best[:, rank]
        highest[:, rank], cosines[at] = cosines[at], 0
    return best, highest


def _best_of_sparse(cosines: sparse.csr_array, own: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for a large site, most of whose moments share no anchor."""
    best, highest = np.zeros((len(own), NEIGHBOURS), int), np.zeros((len(own), NEIGHBOURS), np.float32)
    for row, (low, high) in enumerate(pairwise(cosines.indptr)):
        found = cosines.indices[low:high]
        others = group[found] != own[row]
        if len(similar := cosines.data[low:high][others]) >= NEIGHBOURS:
            top = np.argpartition(-similar, NEIGHBOURS - 1)[:NEIGHBOURS]
            best[row], highest[row] = found[others][top], similar[top]
    return best, highest


def _locate(moments: pd.DataFrame, vectors: sparse.csr_array, queries: np.ndarray) -> pd.DataFrame:
    """Where its neighbours put each of these moments, from its truth. Offsets mean nothing between floors."""
    nearest, cosine = _neighbours(vectors, pd.factorize(moments["group"])[0], queries)
    building = pd.factorize(moments["building"])[0]
    floor, z_m, xy_m = moments["floor"].to_numpy(), moments["z"].to_numpy(), moments[["x", "y"]].to_numpy()
    own = queries[:, None]
    elsewhere = (
        ((building[nearest] != building[own]) & (np.minimum(building[nearest], building[own]) >= 0))
        | (np.abs(floor[nearest] - floor[own]) > 0)
        | ((np.abs(z_m[nearest] - z_m[own]) > STOREY_M) & np.isnan(floor[own]))
    )
    estimate_m = np.median(xy_m[nearest], axis=1)
    offset_m = np.where(elsewhere.mean(axis=1, keepdims=True) < 0.5, estimate_m - xy_m[queries], np.nan)
    columns = {
        "offset_x_m": offset_m[:, 0],
        "offset_y_m": offset_m[:, 1],
        "error_m": np.hypot(*offset_m.T),
        "spread_m": np.linalg.norm(xy_m[nearest] - estimate_m[:, None], axis=2).mean(axis=1),
        "mismatch": np.maximum(1 - cosine, 1e-4),
        "elsewhere": elsewhere.mean(axis=1),
        "their_floor": np.median(floor[nearest], axis=1),
    }
    return pd.DataFrame(columns, index=queries)


def _is_covered(moments: pd.DataFrame) -> np.ndarray:
    """Whether another group has been in each moment's cell."""
    cell = [moments["x"] // CELL_M, moments["y"] // CELL_M, moments["floor"], moments["building"]]
    return moments["group"].groupby(cell, dropna=False).transform("nunique").to_numpy() > 1


def _reason(track: np.ndarray) -> str:
    """From a record for each of its moments. A data frame for each of a thousand tracks would take seconds."""
    counted = track[track["counts"] & ~np.isnan(track["mismatch"])]
    if 2 * len(counted) < len(track):
        return ""
    if counted["elsewhere"].mean() >= WRONG_FLOOR_SHARE:
        floor = pd.Series(counted["their_floor"]).mode()
        if len(floor) and floor[0] not in set(track["floor"]):
            return f"Other tracks heard these signals on floor {floor[0]:g}. Check its floor."
        return "Other tracks heard these signals in another building, or at another height. Check those."
    if 2 * len(counted := counted[~np.isnan(counted["error_m"])]) < len(track):
        return ""
    weight = counted["expected_m"] ** -2
    x_m, y_m = np.average([counted["offset_x_m"], counted["offset_y_m"]], axis=1, weights=weight)
    # Errors average out over the places of a walk, though slowly, as those of nearby places are alike.
    places = len(set(zip(counted["x"] // CELL_M, counted["y"] // CELL_M, strict=True)))
    expected_m = weight.mean() ** -0.5 / min(places, 16) ** 0.3
    if (shift_m := np.hypot(x_m, y_m)) > max(MIN_SHIFT_M, MAX_DEVIATIONS * expected_m):
        return (
            f"Other tracks heard these signals {shift_m:,.1f} m away (x {x_m:+,.1f}, y {y_m:+,.1f}). "
            "Check its origin and its unit."
        )
    deviations, error_m = np.median(counted["error_m"] / counted["expected_m"]), np.median(counted["error_m"])
    if error_m > MIN_SHIFT_M and deviations > MAX_DEVIATIONS:
        return f"Other tracks heard these signals about {error_m:,.1f} m away. Check its axes and its unit."
    return ""
