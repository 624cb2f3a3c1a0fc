"""From a table of readings to the scans that models take."""

import numpy as np
import pandas as pd

from radiofix.flows.readers.layouts import LOOSE
from radiofix.flows.readers.sequence import repeat_interval_s, run_starts, spans
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.types.signals.binning import bin_start_s, is_heard

BIN_WIDTHS_S = (0.1, 0.2, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 90.0)  # the last is FIND3's for its scanners


def choose_bin_s(readings: pd.DataFrame) -> float:
    """The narrowest bin in which each anchor is usually heard once."""
    loose = readings["scan"].to_numpy() == LOOSE
    time_s, anchor = readings["time_s"].to_numpy(), readings["anchor"].array.codes
    tracks = [rows for rows in spans(readings["track"].to_numpy()) if loose[rows.start] or not loose.any()]
    intervals_s = np.array([repeat_interval_s(time_s[rows], anchor[rows]) for rows in tracks[:1000]])
    usual_s = np.nanmedian(intervals_s) if np.isfinite(intervals_s).any() else 1.0
    return next((width_s for width_s in BIN_WIDTHS_S if width_s >= 0.95 * usual_s), BIN_WIDTHS_S[-1])


def scan_starts(readings: pd.DataFrame, bin_s: float) -> tuple[np.ndarray, np.ndarray]:
    """For each reading, whether it is its scan's first, and that scan's time."""
    track, scan, time_s = (readings[name].to_numpy() for name in ("track", "scan", "time_s"))
    time_s = np.where(scan == LOOSE, bin_start_s(time_s, bin_s), time_s)
    return run_starts(track, np.where(scan == LOOSE, time_s, scan)), time_s


def to_tracks(readings: pd.DataFrame, bin_s: float) -> tuple[Tracks, np.ndarray]:
    """Every scan, and the row of its first reading.

    Loose readings join by bins of a fixed grid. A scan takes its bin's start as its time, and each anchor's median.
    """
    track, (starts, time_s) = readings["track"].to_numpy(), scan_starts(readings, bin_s)
    first, of_row = np.flatnonzero(starts), np.cumsum(starts) - 1

    xyz_m = readings[["x", "y", "z"]].groupby(of_row).mean().to_numpy()
    scans = readings.take(first).reindex(columns=["floor", "zone", "building", "moved_east_m", "moved_north_m"])
    labels = scans[["floor", "zone", "building"]].astype({"zone": object, "building": object})
    place = labels.groupby(["building", "floor", "zone"], dropna=False).ngroup().to_numpy()
    distinct = labels.take(np.unique(place, return_index=True)[1]).astype(object)
    places = tuple(
        Place(None if floor is None else int(floor), zone, building)
        for floor, zone, building in distinct.where(distinct.notna(), None).itertuples(index=False)
    )
    moved_m = scans[["moved_east_m", "moved_north_m"]].to_numpy(float)
    anchors, heard = tuple(readings["anchor"].array.categories), _heard(readings, of_row, len(first))
    steps_m = moved_m if np.isfinite(moved_m).any() else None
    return Tracks(anchors, places, heard, time_s[first], track[first], xyz_m, place, steps_m), first


def _heard(readings: pd.DataFrame, scan: np.ndarray, scans: int) -> Readings:
    anchors, heard = readings["anchor"].array, is_heard(readings["rssi_dbm"].to_numpy())
    has_ages = "age_s" in readings and readings["age_s"].notna().any()
    values = readings.loc[heard, ["rssi_dbm", "age_s"] if has_ages else ["rssi_dbm"]].fillna(0)
    width = max(len(anchors.categories), 1)
    key = scan[heard] * width + anchors.codes[heard]
    if not (np.diff(key) > 0).all():  # out of order, or an anchor is heard twice in a scan
        values = values.groupby(key).median()
        key = values.index.to_numpy()
    return Readings(
        np.bincount(key // width, minlength=scans),
        (key % width).astype(np.int32),
        values["rssi_dbm"].to_numpy(np.float32),
        values["age_s"].to_numpy(np.float32) if has_ages else None,
    )
