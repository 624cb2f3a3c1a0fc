"""Sorts readings into tracks and scans."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from radiofix.flows.readers.layouts import LOOSE
from radiofix.tables.columns import UNTIMED_PERIOD_S

MIN_STAY_S = 5.0  # truth that is held for less is a walk's, updated slowly
MAX_WALK_STEP_S = 20.0  # positions further apart in time say nothing of the way between them


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Marks each row that differs from the one before in any key."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def spans(track: np.ndarray) -> list[slice]:
    """The rows of each track."""
    starts = np.flatnonzero(run_starts(track)).tolist()
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(track)], strict=True)]


def repeat_interval_s(time_s: np.ndarray, anchor: np.ndarray) -> float:
    """How often one anchor is usually heard, in readings that are in time order. NaN if none is heard twice."""
    order = np.argsort(anchor, stable=True)
    steps_s = np.diff(time_s[order])[np.diff(anchor[order]) == 0]
    return float(np.median(steps_s[steps_s > 0])) if (steps_s > 0).any() else np.nan


def sequence(readings: pd.DataFrame, point_files: Collection[str] = ()) -> pd.DataFrame:
    """Number tracks and scans, give every reading a time, and sort by track, time and anchor.

    In `point_files`, every move starts a track.
    """
    series = _sort(readings)
    time_s, scan, anchor = (
        readings["time_s"].to_numpy(copy=True),
        readings["scan"].to_numpy(copy=True),
        readings["anchor"].array.codes,
    )
    starts_track = run_starts(series)
    for rows in spans(series):
        timed, loose = not np.isnan(time_s[rows]).any(), bool((scan[rows] == LOOSE).any())
        if loose:
            scan[rows] = LOOSE
        starts_moment = run_starts(time_s[rows] if loose else scan[rows])
        moment, moments = np.cumsum(starts_moment) - 1, rows.start + np.flatnonzero(starts_moment)
        if not timed:
            time_s[rows] = moment * UNTIMED_PERIOD_S
        if not loose or _share_times(time_s[rows], time_s[moments], anchor[rows]):
            scan[rows] = moment
        truth = np.column_stack(
            [
                *(readings[name].array[moments] for name in ("x", "y", "z", "floor")),
                readings["zone"].array.codes[moments],
            ]
        )
        moved = np.diff(np.nan_to_num(truth), axis=0).any(axis=1)
        if moved.any() and readings["file"].array[rows.start] not in point_files:
            moved &= _are_separate(moved, truth, time_s[moments], timed)
        building = readings["building"].array.codes[moments]
        known = np.flatnonzero(building >= 0)
        moved[known[1:][np.diff(building[known]) != 0] - 1] = True  # each building may have a frame of its own
        starts_track[moments[1:]] = moved
    readings["time_s"], readings["scan"], readings["track"] = time_s, scan, np.cumsum(starts_track, dtype=np.int32) - 1
    return readings


def _sort(readings: pd.DataFrame) -> np.ndarray:
    """In place. Gives each row's series: the rows of one source, device and label, numbered as they first appear."""
    series = np.zeros(len(readings), np.int32)
    for name in ("source", "device", "label"):
        labels = readings[name].array
        series = pd.factorize(series * np.int64(len(labels.categories) + 1) + labels.codes)[0].astype(np.int32)
    time_s = readings["time_s"].to_numpy()
    readings["out_of_order"] = np.append(False, np.diff(time_s) < 0) & ~run_starts(series, readings["file"].array.codes)
    order = np.lexsort((readings["anchor"].array.codes, readings["scan"], time_s, series))
    for name in readings.columns:
        readings[name] = readings[name].array.take(order)
    return series[order]


def _share_times(time_s: np.ndarray, moments_s: np.ndarray, anchor: np.ndarray) -> bool:
    """Whether readings of one time are a whole scan, as in WiFi, or arrive one by one, as adverts do."""
    if len(moments_s) == 1:
        return True
    return bool(
        np.median(np.diff(moments_s)) >= repeat_interval_s(time_s, anchor) / 2 and len(time_s) >= 1.5 * len(moments_s)
    )


def _are_separate(moved: np.ndarray, truth: np.ndarray, time_s: np.ndarray, timed: bool) -> bool:
    """Whether each move starts a track: one file may hold many stays, or scans in no order."""
    xy_m = truth[np.isfinite(truth[:, :2]).all(axis=1), :2]
    first = np.flatnonzero(np.append(True, moved))
    last = np.append(first[1:], len(time_s)) - 1
    if len(xy_m) and np.median(last - first) >= 2 and np.median(time_s[last] - time_s[first]) >= MIN_STAY_S:
        return True
    if timed:
        steps_s = np.diff(np.unique(time_s[first]))
        return bool(len(xy_m) and len(steps_s) and np.median(steps_s) >= MAX_WALK_STEP_S)
    if len(time_s) < 10:
        return False
    if len(xy_m) < 2:
        return bool(moved.mean() > 0.5)
    step_m, apart_m = (np.hypot(*(xy_m - np.roll(xy_m, shift, axis=0)).T) for shift in (1, len(xy_m) // 3))
    return bool(np.median(step_m) > 0.7 * np.median(apart_m))
