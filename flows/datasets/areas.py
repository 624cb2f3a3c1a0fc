"""Retires the scans of an area, a floor or a time, and keeps the rest of their tracks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace

from radiofix.errors import NotFoundError
from radiofix.flows.datasets.manifests import Dataset, change_tracks
from radiofix.flows.datasets.parts import load_batches
from radiofix.flows.datasets.splits import TrackRecord
from radiofix.flows.readers.sequence import run_starts, spans
from radiofix.settings import Settings
from radiofix.types.zones import Zone


@dataclass(frozen=True)
class ScanFilter:
    """The scans that meet every condition given."""

    area: Zone | None = None
    floor: int | None = None
    building: str | None = None
    before_s: float | None = None

    def holds(self, scans: pd.DataFrame, time_s: np.ndarray) -> np.ndarray:
        held = np.ones(len(scans), bool)
        if self.floor is not None:
            held &= (scans["floor"] == self.floor).to_numpy()
        if self.building is not None:
            held &= (scans["building"] == self.building).to_numpy()
        if self.before_s is not None:
            held &= time_s < self.before_s
        if self.area:
            held[held] = [self.area.holds(x, y) for x, y in scans.loc[held, ["x", "y"]].to_numpy().tolist()]
        return held


def exclude_scans(settings: Settings, site: str, selection: ScanFilter, undo: bool) -> tuple[Dataset, int, int]:
    """Drop the selected scans from a new dataset, or take them back. Gives it, and how many scans of how many tracks.

    Tracks keep their ids and splits, and those that are ingested later are not affected.
    """
    counts: list[int] = []

    def changed(tracks: list[TrackRecord]) -> list[TrackRecord]:
        known, result = {track.id: track for track in tracks}, []
        for whole, readings in load_batches(settings, site, [replace(track, dropped=()) for track in tracks]):
            number = readings["track"].to_numpy()
            starts = run_starts(number, readings["scan"].to_numpy(), readings["time_s"].to_numpy())
            scans, scan = readings[starts], np.cumsum(starts) - 1
            selected = selection.holds(scans, _surveyed_s(scans, whole))[scan]
            for track, rows in zip((known[track.id] for track in whole), spans(number), strict=True):
                dropped = ~track.kept_rows()
                dropped[selected[rows]] = not undo
                result.append(replace(track, dropped=_ranges(dropped)))
                if count := int((selected[rows] & starts[rows]).sum()):
                    counts.append(count)
        if not counts:
            raise NotFoundError(f"No surveyed scan of {site!r} is in that place and time.")
        return result

    return change_tracks(settings, site, changed), sum(counts), len(counts)


def _surveyed_s(scans: pd.DataFrame, tracks: list[TrackRecord]) -> np.ndarray:
    """A track whose clock is not the calendar's is dated by its ingest."""
    elapsed_s = scans["time_s"] - scans.groupby("track")["time_s"].transform("first")
    start_s = np.array([track.surveyed_s for track in tracks])[scans["track"]]
    on_calendar = np.abs(scans["time_s"] - elapsed_s - start_s) < 1
    return np.where(on_calendar, scans["time_s"], start_s)


def _ranges(marked: np.ndarray) -> tuple[tuple[int, int], ...]:
    return tuple((rows.start, rows.stop) for rows in spans(marked) if marked[rows.start])
