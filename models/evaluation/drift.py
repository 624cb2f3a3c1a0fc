"""How live scans differ from the survey, anchor by anchor, with no labels.

Each few seconds of a device, called a moment, are matched to the surveyed cell that most anchors agree on. Two
questions follow. Has an anchor been silent for a run of moments in cells where it should be clear? And is its signal
off the survey's? For the second, each cell counts once, by its latest moments, so that a device which lingers in an
odd spot proves nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from radiofix.models.evaluation.matching import OUTLIER_DB, Matches, Means, match_cells
from radiofix.models.tracks import Tracks
from radiofix.types.scans import RSSI_FLOOR_DBM
from radiofix.types.upkeep.health import MIN_PLACES, Change, Kind, Spot

CELL_WIDTHS_M = (2.0, 4.0, 8.0)  # the narrowest is taken in which the survey has enough scans
MIN_CELL_SCANS = 5  # with fewer, an anchor that is seldom heard can look dependable
MOMENT_S = 5.0  # scans averaged into one fingerprint, to calm fading
SAME_SURVEY_S = 3 * 86_400
LATEST_MOMENTS, EARLIER_MOMENTS = 3_000, 1_500  # all of the latest are matched, and an even sample of the earlier ones
VOTING_MOMENTS = 6  # the latest in each cell
CLEAR_DB = -88.0 - RSSI_FLOOR_DBM  # weaker readings are often lost, which biases their mean
USUALLY = 0.7  # the share of scans that hear an anchor where it is expected
MIN_PLACES_GONE = 3
CHANCE = 0.01  # that any anchor is missed so often by luck
MIN_SILENT_MOMENTS, MIN_DEVICES = 12, 3
MIN_SILENT_ALONE = 30  # moments, if they come from fewer devices than that: half the time between two checks
GAP_TIMES = 4  # a silence has to be this many times the anchor's longest earlier one
SHIFT_DB = 6.0  # the 90th percentile of fading, roughly; and what another antenna or power setting makes
SCATTER_DB = 5.0
SWAP_DB = 3.0  # two anchors whose maps differ by less might as well be swapped
AREAS, AREA_APART_M = 3, 6.0

Finding = tuple[int, Kind, str]  # an anchor's number, what has changed, and the evidence


@dataclass(frozen=True)
class Drift:
    places: int  # surveyed cells that the live scans came from; under MIN_PLACES, little can be told
    surveyed_places: int
    changes: list[Change]


def find_drift(survey: Tracks, surveyed_s: np.ndarray, live: Tracks, arrival: np.ndarray) -> Drift:
    """`surveyed_s` dates each scan of the survey; `arrival` rises with the order in which live scans were received."""
    filled = (width_m for width_m in CELL_WIDTHS_M if len(survey) >= MIN_CELL_SCANS * len(survey.cells(width_m)[1]))
    cell_m = next(filled, CELL_WIDTHS_M[-1])
    # Only a cell's latest survey says how it is now. An older one would keep an alarm ringing after retraining.
    latest_s = pd.Series(surveyed_s).groupby(survey.cells(cell_m)[0]).transform("max").to_numpy()
    survey = survey.take(surveyed_s >= latest_s - SAME_SURVEY_S)
    anchors = sorted({*survey.anchors, *live.anchors})
    survey, live = survey.with_anchors(anchors), live.with_anchors(anchors)
    cell_of_scan, centre_m, place = survey.cells(cell_m)
    cells = Means.by(cell_of_scan, survey)
    known = cells.heard.sum(axis=0) > 0
    moments, device, silent_for = _moments(live, arrival, known)
    if not len(moments):
        return Drift(0, len(cells), [])

    matches = match_cells(moments, cells, np.where(known, silent_for, len(moments)))
    match, gain_db = matches.cell, matches.gain_db
    heard = moments.table("moment")
    heard["cell"], heard["level_db"] = match[heard["moment"]], heard["level_db"] - gain_db[heard["moment"]]
    mapped = cells.table("cell")
    mapped["expected"] = (mapped["heard"] >= USUALLY) & (mapped["level_db"] > CLEAR_DB)
    mapped["expected"] &= np.bincount(cell_of_scan)[mapped["cell"]] >= MIN_CELL_SCANS
    pairs = _by_cell(heard, mapped, match)
    found = {anchor: (kind, evidence) for anchor, kind, evidence in _judge(pairs, known, anchors)}

    replaces, unknown = {}, heard[~known[heard["anchor"]]]
    for anchor, due in _silences(heard, _due(matches, cells, mapped), silent_for):
        places, successor = due["cell"].nunique(), _successor(due, unknown, silent_for[anchor])
        if successor is None:
            witnessed = len(set(device[due["moment"]])) >= MIN_DEVICES or len(due) >= MIN_SILENT_ALONE
            gone = witnessed and places >= MIN_PLACES_GONE
        else:
            gone = places >= MIN_PLACES_GONE or not survey.has_xy  # without coordinates, a place is a whole room
        if gone:
            found[anchor] = "gone", f"it has been silent {len(due)} times in a row where it should be clear"
            if successor is not None:
                found[successor] = "new", f"it is heard as {anchors[anchor]} was, since that one fell silent"
                replaces[successor] = anchors[anchor]

    changes = []
    for anchor, (kind, evidence) in sorted(found.items()):
        surveyed = mapped[(mapped["anchor"] == anchor) & (mapped["heard"] > 0.5)].set_index("cell")["level_db"]
        seen = pairs[pairs["anchor"] == anchor].set_index("cell")["seen_db"]
        areas = []
        for cell in _strongest_cells(pd.concat([surveyed, seen]).dropna(), centre_m if survey.has_xy else None):
            x, y = centre_m[cell, :2].round(1).tolist() if survey.has_xy else (None, None)
            areas.append(Spot(x, y, survey.places[place[cell]].floor, survey.places[place[cell]].zone))
        changes.append(Change(anchors[anchor], kind, evidence, areas, replaces.get(anchor)))
    return Drift(len(np.unique(match)), len(cells), changes)


def _moments(live: Tracks, arrival: np.ndarray, known: np.ndarray) -> tuple[Means, np.ndarray, np.ndarray]:
    """The moments to match, latest first; their devices; and how many came after each anchor was last heard."""
    keys, moment = np.unique(np.column_stack([live.track, live.time_s // MOMENT_S]), axis=0, return_inverse=True)
    latest_first = np.argsort(-pd.Series(arrival).groupby(moment).max().to_numpy())
    moments = Means.by(moment, live).take(latest_first)
    last_heard = np.full(len(known), len(moments))
    np.minimum.at(last_heard, *moments.heard.nonzero()[::-1])
    usable = np.flatnonzero(moments.heard @ known)
    latest, earlier = usable[:LATEST_MOMENTS], usable[LATEST_MOMENTS:]
    sample = np.concatenate([latest, earlier[:: len(earlier) // EARLIER_MOMENTS + 1]])
    return moments.take(sample), keys[latest_first[sample], 0], np.searchsorted(sample, last_heard)


def _by_cell(heard: pd.DataFrame, mapped: pd.DataFrame, match: np.ndarray) -> pd.DataFrame:
    """A row for each anchor in each visited cell, with what the survey and the cell's latest moments heard of it."""
    voting = pd.Series(match).groupby(match).cumcount().to_numpy() < VOTING_MOMENTS
    votes = heard[voting[heard["moment"]]].groupby(["cell", "anchor"], as_index=False)
    seen = votes.agg(seen_db=("level_db", "median"), seen=("heard", "sum"))
    seen["seen"] /= np.bincount(match[voting])[seen["cell"]]
    pairs = mapped[mapped["cell"].isin(match)].merge(seen, "outer", on=["cell", "anchor"])
    return pairs.assign(seen=pairs["seen"].fillna(0), expected=pairs["expected"].eq(True))


def _due(matches: Matches, cells: Means, mapped: pd.DataFrame) -> pd.DataFrame:
    """A row for each anchor that a moment should hear, whichever of its plausible cells it really comes from."""
    due = pd.DataFrame({"moment": np.arange(len(matches.cell)), "cell": matches.cell}).merge(mapped[mapped["expected"]])
    agreeing = (matches.plausible @ (cells.heard >= 0.5)).tocoo()
    sure = agreeing.data == matches.plausible.sum(axis=1)[agreeing.row]
    return due.merge(pd.DataFrame({"moment": agreeing.row[sure], "anchor": agreeing.col[sure]}))


def _silences(heard: pd.DataFrame, due: pd.DataFrame, silent_for: np.ndarray) -> Iterator[tuple[int, pd.DataFrame]]:
    """Each anchor that has been silent for unusually long, with the moments since then that should have heard it.

    Some anchors come and go, and some devices cannot hear them, so each is held to its own earlier gaps.
    """
    due = due.merge(heard[["moment", "anchor"]].assign(hits=1), "left").sort_values("moment")
    due["gap"] = due["hits"].fillna(0).groupby(due["anchor"]).cumsum()
    since = due["moment"] < silent_for[due["anchor"]]
    longest = due[~since & due["hits"].isna()].groupby(["anchor", "gap"]).size().groupby("anchor").max()
    for anchor, missed in due[since].groupby("anchor"):
        if len(missed) >= max(MIN_SILENT_MOMENTS, GAP_TIMES * longest.get(anchor, 0)):
            yield anchor, missed


def _successor(due: pd.DataFrame, unknown: pd.DataFrame, silent_for: int) -> int | None:
    """The unknown anchor that has appeared since another fell silent, and is heard where and as that one was."""
    earlier = unknown.loc[unknown["moment"] > silent_for, "anchor"]
    both = unknown[~unknown["anchor"].isin(earlier)].merge(due[["moment", "level_db"]], on="moment")
    misfit_db = (both["level_db_x"] - both["level_db_y"]).abs().groupby(both["anchor"])
    fits_db = misfit_db.mean()[misfit_db.size() >= USUALLY * len(due)]
    return int(fits_db.idxmin()) if (fits_db <= SHIFT_DB).any() else None


def _judge(pairs: pd.DataFrame, known: np.ndarray, anchors: list[str]) -> Iterator[Finding]:
    for anchor, rows in pairs[~known[pairs["anchor"]] & (pairs["seen"] >= 0.5)].groupby("anchor"):
        if len(rows) >= MIN_PLACES and rows["seen_db"].max() > CLEAR_DB + OUTLIER_DB:
            yield anchor, "new", f"it is heard at {len(rows)} places, and is not in the survey"

    expected = pairs[pairs["expected"]].assign(residual_db=lambda rows: rows["seen_db"] - rows["level_db"])
    due, residuals = expected.groupby("anchor"), expected.dropna(subset="residual_db").groupby("anchor")
    figures = pd.DataFrame(
        {
            "due": due.size(),
            "seen": due["seen"].mean(),
            "votes": due["residual_db"].count(),
            "shift_db": residuals["residual_db"].median(),
            # A standard deviation that a few wrong matches cannot inflate.
            "scatter_db": (residuals["residual_db"].quantile(0.84) - residuals["residual_db"].quantile(0.16)) / 2,
            # A moved anchor's map explains nothing: the residuals vary as much as the map itself.
            "map_spread_db": residuals["level_db"].std(),
        }
    )
    usual_db, swaps = figures.loc[figures["votes"] >= MIN_PLACES, "scatter_db"].median(), _swaps(pairs)
    # Among thousands of anchors, a few are missed at several places by chance.
    silent = figures["seen"] < 0.05
    missed = 1 - figures.loc[~silent, "seen"].mean() if not silent.all() else 0.0
    gone = silent & (figures["due"] >= MIN_PLACES_GONE) & (len(figures) * missed ** figures["due"] < CHANCE)
    for anchor, other in swaps.items():
        yield anchor, "moved", f"it seems to have changed places with {anchors[other]}"
    for anchor, places, _, votes, shift_db, scatter_db, map_spread_db in figures.itertuples():
        if gone[anchor]:
            yield anchor, "gone", f"it is all but silent at the {places} places where it should be clear"
        elif anchor in swaps or votes < MIN_PLACES:
            continue
        elif abs(shift_db) >= max(SHIFT_DB, scatter_db, 5 * usual_db / np.sqrt(votes)):
            yield anchor, "louder" if shift_db > 0 else "quieter", f"by {abs(shift_db):.0f} dB at {votes} places"
        elif scatter_db >= max(SCATTER_DB, usual_db * (1.5 + 3 / np.sqrt(votes)), map_spread_db):
            yield anchor, "moved", f"it is off the survey by {scatter_db:.0f} dB either way at {votes} places"


def _swaps(pairs: pd.DataFrame) -> dict[int, int]:
    """Each anchor that fits another's map far better than its own, while that one fits its map."""
    votes = (pairs["expected"] & pairs["seen_db"].notna()).groupby(pairs["anchor"]).transform("sum")
    if (clear := pairs[votes >= MIN_PLACES].fillna({"seen_db": 0, "level_db": 0})).empty:
        return {}
    seen, mapped = (csr_array((clear[side], (clear["cell"], clear["anchor"]))) for side in ("seen_db", "level_db"))
    # The squared misfit of two columns is the sum of their squares, less twice their product.
    squares, products, heard = (seen**2 + mapped**2).sum(axis=0), seen.T @ mapped, (seen > 0).sum(axis=0)
    misfit, crossed = squares - 2 * products.diagonal(), (products + products.T).tocoo()
    a, b = crossed.row, crossed.col
    kept, swapped = misfit[a] + misfit[b], squares[a] + squares[b] - 2 * crossed.data
    notable = max(SWAP_DB**2, 2 * np.median(misfit[heard > 0] / heard[heard > 0]))  # for each reading
    better = np.flatnonzero((swapped < kept / 2) & (kept > (heard[a] + heard[b]) * notable))
    best_last = better[np.argsort(-swapped[better])]
    return dict(zip(a[best_last].tolist(), b[best_last].tolist(), strict=True))


def _strongest_cells(level_db: pd.Series, centre_m: np.ndarray | None) -> list[int]:
    """A few cells, well apart, in which an anchor is or was near its strongest."""
    chosen: list[int] = []
    for cell in level_db[level_db >= level_db.max() - OUTLIER_DB].sort_values(ascending=False).index.unique():
        apart = centre_m is None or (np.linalg.norm(centre_m[chosen] - centre_m[cell], axis=1) > AREA_APART_M).all()
        if apart and len(chosen) < AREAS:
            chosen.append(cell)
    return chosen
