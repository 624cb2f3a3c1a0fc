"""Latitude and longitude as a site's metres. UJIIndoorLoc's columns of those names already hold metres."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from radiofix.errors import InputError
from radiofix.flows.readers.layouts import Understood
from radiofix.types.geography import Tie

MAX_SPAN_DEG = 0.1  # about 10 km, which no site is
MIN_SPAN_M = 1.0
MAX_REACH_M = 50_000  # from the tie; flat ground is a poor guess further out


def project(readings: pd.DataFrame, files: Sequence[Understood], tie: Tie | None) -> Tie | None:
    """In place. Gives the tie that was used, if any: without one to go by, the survey's south-west corner."""
    for unit in ("deg or m", "m"):
        group = [file for file in files if file.unit == unit and "x" in file.columns]
        if group and (span := _span(readings, group)) is not None and span < MIN_SPAN_M:
            if unit == "deg or m" and span < MAX_SPAN_DEG:
                unit = "deg"
            elif unit == "deg or m" or 0 < span < MAX_SPAN_DEG / 20:
                raise InputError(
                    f"{group[0].file}: the coordinates span only {span:.2g}, so they may be degrees or metres. "
                    "Say which with --unit deg or --unit m."
                )
        for file in group:
            file.unit = unit.removeprefix("deg or ")
    group = [file for file in files if file.unit == "deg"]
    if not group or not (rows := _rows(readings, group)).any():
        return None
    longitude, latitude = (readings[axis].to_numpy()[rows] for axis in "xy")
    if np.abs(latitude).max() >= 89 or np.abs(longitude).max() > 180:
        raise InputError(f"{group[0].file}: the coordinates are not degrees. If they are metres, give --unit m.")
    if not tie and (other := next((file for file in files if file.unit != "deg" and "x" in file.columns), None)):
        raise InputError(f"{group[0].file} is in degrees and {other.file} is not. Relate them: `radiofix site tie`.")
    tie = tie or Tie(round(float(latitude.min()), 5), round(float(longitude.min()), 5))
    x, y = tie.to_metres(longitude, latitude)
    for origin in tie.floors:
        on_floor = readings["floor"].to_numpy()[rows] == origin.floor
        x[on_floor], y[on_floor] = x[on_floor] - origin.x, y[on_floor] - origin.y
    if (reach_m := np.hypot(x - tie.x, y - tie.y).max()) > MAX_REACH_M:
        raise InputError(
            f"{group[0].file} has a point {reach_m / 1000:,.0f} km from the site at latitude {tie.latitude}, longitude "
            f"{tie.longitude}. If its coordinates are metres, give --unit m."
        )
    readings["x"], readings["y"] = (_with(readings[axis], rows, values) for axis, values in (("x", x), ("y", y)))
    return tie


def _rows(readings: pd.DataFrame, files: Sequence[Understood]) -> np.ndarray:
    return (readings["file"].isin([file.file for file in files]) & readings[["x", "y"]].notna().all(axis=1)).to_numpy()


def _span(readings: pd.DataFrame, files: Sequence[Understood]) -> float | None:
    """How far apart the coordinates lie, if they are such as degrees could be."""
    rows = _rows(readings, files)
    spans = []
    for axis, limit in (("x", 180), ("y", 90)):
        values = readings[axis].to_numpy()
        low, high = values.min(where=rows, initial=np.inf), values.max(where=rows, initial=-np.inf)
        if not -limit <= low <= high <= limit:
            return None
        spans.append(high - low)
    return max(spans)


def _with(column: pd.Series, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    changed = column.to_numpy(copy=True)
    changed[rows] = values.round(4)
    return changed
