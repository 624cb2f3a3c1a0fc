"""From a table of readings to the scans that models take."""

import numpy as np
import pandas as pd

from radiofix.flows.readers.layouts import LOOSE
from radiofix.flows.readers.sequence import repeat_interval_s, run_starts, spans
from radiofix.models.tracks import Place, Tracks
from radiofix.types.binning import bin_start_s
from radiofix.types.scans import RSSI_CEILING_DBM, RSSI_FLOOR_DBM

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

    anchors = readings["anchor"].array
    values = readings["rssi_dbm"].to_numpy()
    heard = (values > RSSI_FLOOR_DBM) & (values < RSSI_CEILING_DBM)
    rssi_dbm = np.zeros((len(first), len(anchors.categories)), np.float32)
    cell = of_row[heard] * rssi_dbm.shape[1] + anchors.codes[heard]
    if (np.diff(cell) > 0).all():  # no anchor is heard twice in a scan
        rssi_dbm.flat[cell] = values[heard]
    else:
        medians = pd.Series(values[heard]).groupby(cell, sort=False).median()
        rssi_dbm.flat[medians.index] = medians

    xyz_m = readings[["x", "y", "z"]].groupby(of_row).mean().to_numpy()
    labels = readings[["floor", "zone"]].take(first).astype({"zone": object})
    place = labels.groupby(["floor", "zone"], dropna=False).ngroup().to_numpy()
    places = tuple(
        Place(None if pd.isna(floor) else int(floor), None if pd.isna(zone) else zone)
        for floor, zone in labels.take(np.unique(place, return_index=True)[1]).itertuples(index=False)
    )
    return Tracks(tuple(anchors.categories), places, rssi_dbm, time_s[first], track[first], xyz_m, place), first
