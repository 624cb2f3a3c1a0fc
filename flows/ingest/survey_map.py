"""A survey seen from above: how many scans each cell has, and where its anchors and zones lie."""

import numpy as np
import pandas as pd

from radiofix.flows.datasets.manifests import current_dataset, load_readings
from radiofix.flows.datasets.splits import TrackRecord
from radiofix.flows.readers.sequence import run_starts
from radiofix.settings import Settings
from radiofix.store.evidence import Cell, Landmark, Survey, SurveyMap, load_evidence, save_evidence

MAX_CELLS = 20_000  # past this they are made wider, so that a phone can still draw them
TRACKS_READINGS = 2_000_000  # read at a time
FALL_DB = 4.0  # a cell that hears an anchor this much worse than the best does has a tenth of the say in its place
_SPOT = ["floor", "x", "y"]


def map_survey(settings: Settings, site: str) -> None:
    """Bring the stored map up to date with the dataset."""
    dataset = current_dataset(settings, site)
    if dataset.hash == (load_evidence(settings, site, SurveyMap) or SurveyMap()).dataset:
        return
    if not (tracks := dataset.used):
        return save_evidence(settings, site, SurveyMap(dataset.hash))
    batch = np.cumsum([track.readings for track in tracks]) // TRACKS_READINGS
    batches = ([tracks[at] for at in np.flatnonzero(batch == number)] for number in np.unique(batch))
    tallies = [_tally(load_readings(settings, site, some)) for some in batches]
    scans, heard = (pd.concat(tables, ignore_index=True) for tables in zip(*tallies, strict=True))
    cell_m = 1.0
    while len(cells := gridded(scans, cell_m)["count"].sum()) > MAX_CELLS:
        cell_m *= 2
    heard = heard.groupby(["anchor", *_SPOT], dropna=False, observed=True)[["sum", "count"]].sum().reset_index()
    heard["weight"] = 10 ** (heard["sum"] / heard["count"] / FALL_DB)
    anchors, zones = _landmarks(heard, "anchor", "weight"), _landmarks(scans, "zone", "count")
    surveys = (_survey([track for track in tracks if track.part == part]) for part in dataset.parts)
    newest_first = tuple(sorted(surveys, key=lambda survey: -survey.time))
    heights = scans.groupby("floor", dropna=False)["z"].mean().dropna()
    heights_m = tuple((_whole(floor), round(float(z_m), 2)) for floor, z_m in heights.items())
    save_evidence(
        settings, site, SurveyMap(dataset.hash, cell_m, as_cells(cells), anchors, zones, newest_first, heights_m)
    )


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


def _survey(tracks: list[TrackRecord]) -> Survey:
    time_s, readings = max(track.surveyed_s for track in tracks), sum(track.readings for track in tracks)
    return Survey(tracks[0].part, time_s, len(tracks), readings, min(track.name for track in tracks))


def _centre_m(values_m: pd.Series, cell_m: float) -> pd.Series:
    return (np.floor(values_m / cell_m) + 0.5) * cell_m


def _whole(floor: float) -> int | None:
    return None if np.isnan(floor) else int(floor)
