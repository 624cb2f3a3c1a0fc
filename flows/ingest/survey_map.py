"""A survey seen from above: how many scans each cell has, and where its anchors and zones lie."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from radiofix.flows.datasets.manifests import Dataset, current_dataset
from radiofix.flows.datasets.parts import load_batches
from radiofix.flows.datasets.splits import TrackRecord
from radiofix.flows.readers.sequence import run_starts
from radiofix.settings import Settings
from radiofix.store.evidence import Cell, HeldTrack, IngestSummary, Landmark, SurveyMap, load_evidence, save_evidence

MAX_CELLS = 20_000  # past this they are made wider, so that a phone can still draw them
FALL_DB = 4.0  # a cell that hears an anchor this much worse than the best does counts a tenth as much in placing it
_SPOT = ["floor", "x", "y"]


def map_survey(settings: Settings, site: str) -> None:
    """Bring the stored map up to date with the dataset."""
    dataset = current_dataset(settings, site)
    held = tuple(HeldTrack(t.id, t.name, t.held) for t in dataset.tracks if t.held and not t.excluded)
    stored = load_evidence(settings, site, SurveyMap) or SurveyMap()
    drawn = stored if stored.dataset == dataset.hash else _drawn(settings, site, dataset)
    if (current := replace(drawn, surveys=_ingests(dataset.tracks), held=held)) != stored:
        save_evidence(settings, site, current)


def map_scans(readings: pd.DataFrame) -> tuple[float, tuple[Cell, ...]]:
    """The width of a cell, and the cells with their numbers of scans."""
    return _cells(_tally(readings)[0])


def _drawn(settings: Settings, site: str, dataset: Dataset) -> SurveyMap:
    if not dataset.used:
        return SurveyMap(dataset.hash)
    tallies = [_tally(readings) for _, readings in load_batches(settings, site, dataset.used)]
    scans, heard = (pd.concat(tables, ignore_index=True) for tables in zip(*tallies, strict=True))
    heard = heard.groupby(["anchor", *_SPOT], dropna=False, observed=True)[["sum", "count"]].sum().reset_index()
    heard["weight"] = 10 ** (heard["sum"] / heard["count"] / FALL_DB)
    anchors, zones = _landmarks(heard, "anchor", "weight"), _landmarks(scans, "zone", "count")
    heights = scans.groupby("floor", dropna=False)["z"].mean().dropna()
    heights_m = tuple((_whole(floor), round(float(z_m), 2)) for floor, z_m in heights.items())
    return SurveyMap(dataset.hash, *_cells(scans), anchors, zones, heights_m=heights_m)


def _cells(scans: pd.DataFrame) -> tuple[float, tuple[Cell, ...]]:
    cell_m = 1.0
    while len(cells := gridded(scans, cell_m)["count"].sum()) > MAX_CELLS:
        cell_m *= 2
    return cell_m, as_cells(cells)


def gridded(table: pd.DataFrame, cell_m: float) -> "pd.api.typing.DataFrameGroupBy":
    """The rows that have coordinates, by floor and cell."""
    placed = table.dropna(subset=["x", "y"])
    return placed.assign(**{axis: _centre_m(placed[axis], cell_m) for axis in "xy"}).groupby(_SPOT, dropna=False)


def as_cells(figures: pd.Series) -> tuple[Cell, ...]:
    return tuple(Cell(x, y, _whole(floor), round(float(value), 2)) for (floor, x, y), value in figures.items())


def _tally(readings: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By the square metre: each zone's scans, of which a second has at most one, and each anchor's readings."""
    readings = readings.assign(**{axis: _centre_m(readings[axis], 1.0) for axis in "xy"})
    moments = readings[run_starts(readings["track"].to_numpy()) | run_starts(readings["time_s"].to_numpy() // 1)]
    scans = moments.groupby(["zone", *_SPOT], dropna=False, observed=True)["z"].agg(count="size", z="mean")
    heard = readings.groupby(["anchor", *_SPOT], dropna=False, observed=True)["rssi_dbm"].agg(["sum", "count"])
    return scans.reset_index(), heard.reset_index().astype({"sum": float})


def _landmarks(table: pd.DataFrame, name: str, weight: str) -> tuple[Landmark, ...]:
    found = []
    for label, rows in table.groupby(name, observed=True):
        floor = rows["floor"].iloc[rows[weight].argmax()]
        rows = rows[(rows["floor"] == floor) | np.isnan(floor)].dropna(subset=["x", "y"])
        x, y = (round(float(np.average(rows[axis], weights=rows[weight])), 1) if len(rows) else None for axis in "xy")
        found.append(Landmark(label, x, y, _whole(floor)))
    return tuple(found)


def _ingests(tracks: Sequence[TrackRecord]) -> tuple[IngestSummary, ...]:
    """Newest first. One that is wholly excluded stays listed, so that it can be taken back."""
    by_part = defaultdict(list)
    for track in tracks:
        by_part[track.part].append(track)
    ingests = []
    for part, added in by_part.items():
        counted = [track for track in added if not track.excluded] or added
        time_s, readings = max(track.surveyed_s for track in counted), sum(track.readings for track in counted)
        such_as = min(track.name for track in counted)
        ingests.append(IngestSummary(part, time_s, len(counted), readings, such_as, counted[0].excluded))
    return tuple(sorted(ingests, key=lambda ingest: -ingest.time))


def _centre_m(values_m: pd.Series, cell_m: float) -> pd.Series:
    return (np.floor(values_m / cell_m) + 0.5) * cell_m


def _whole(floor: float) -> int | None:
    return None if np.isnan(floor) else int(floor)
