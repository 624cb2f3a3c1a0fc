"""Drops rows from a table of readings, and keeps what the other rows say true."""

import numpy as np
import pandas as pd

from radiofix.flows.readers.layouts import MOVED
from radiofix.flows.readers.sequence import run_starts


def keep_rows(readings: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    """The displacement of a scan that goes is added to its track's next one, which now follows an earlier scan."""
    if kept.all():
        return readings
    rest = readings[kept].reset_index(drop=True)
    if rest.empty or readings[MOVED[0]].isna().all():
        return rest
    track = readings["track"].to_numpy()
    starts = run_starts(track, readings["scan"].to_numpy(), readings["time_s"].to_numpy())
    scan = np.cumsum(starts)[kept] - 1
    staying, of_row = np.unique(scan, return_inverse=True)
    is_first, was_first = run_starts(track[starts][staying]), run_starts(track[starts])[staying]
    for name in MOVED:
        moved_m = readings[name].to_numpy()[starts][: staying[-1] + 1]
        sums_m = np.add.reduceat(moved_m, np.append(0, staying[:-1] + 1))
        sums_m[is_first] = np.where(was_first, moved_m[staying], np.nan)[is_first]
        rest[name] = sums_m[of_row]
    return rest
