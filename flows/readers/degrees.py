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
    _forget_missing_fixes(readings, [file for file in files if file.unit.startswith("deg")])
    _doubt_metres(readings, [file for file in files if file.unit == "m" and not file.unit_stated])
    _settle_named_degrees(readings, [file for file in files if file.unit == "deg or m"])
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


def _forget_missing_fixes(readings: pd.DataFrame, files: Sequence[Understood]) -> None:
    """A receiver without a fix logs 0, 0, far from all its other positions."""
    rows = _rows(readings, files)
    nowhere = rows & (readings["x"] == 0).to_numpy() & (readings["y"] == 0).to_numpy()
    span = _span(readings, rows & ~nowhere) if nowhere.any() else None
    if span is not None and span < MAX_SPAN_DEG and readings.loc[rows, ["x", "y"]].abs().max(axis=None) > 1:
        readings["x"], readings["y"] = readings["x"].mask(nowhere), readings["y"].mask(nowhere)
        files[0].note("Latitude 0, longitude 0 is taken for no position.")


def _settle_named_degrees(readings: pd.DataFrame, files: Sequence[Understood]) -> None:
    span = _span(readings, _rows(readings, files))
    if span is not None and MAX_SPAN_DEG <= span < MIN_SPAN_M:
        raise _either(files[0], span)
    for file in files:
        file.unit = "deg" if span is not None and span < MAX_SPAN_DEG else "m"
        if span is not None and file.unit == "m":
            file.note("Its latitude and longitude span too much for one site's degrees, and are read as metres.")


def _doubt_metres(readings: pd.DataFrame, files: Sequence[Understood]) -> None:
    """Columns that are called x and y may hold degrees too. Centimetres of jitter are written with fewer digits."""
    span = _span(readings, rows := _rows(readings, files))
    if span and span < MAX_SPAN_DEG:
        x = readings["x"].to_numpy()[rows]
        if span < MAX_SPAN_DEG / 20 or (np.abs(x - x.round(3)) > 1e-9).any():
            raise _either(files[0], span)


def _either(file: Understood, span: float) -> InputError:
    return InputError(
        f"{file.file}: the coordinates span only {span:.2g}, so they may be degrees or metres. "
        "Say which with --unit deg or --unit m."
    )


def _rows(readings: pd.DataFrame, files: Sequence[Understood]) -> np.ndarray:
    if not files:
        return np.zeros(len(readings), bool)
    return (readings["file"].isin([file.file for file in files]) & readings[["x", "y"]].notna().all(axis=1)).to_numpy()


def _span(readings: pd.DataFrame, rows: np.ndarray) -> float | None:
    """How far apart the coordinates lie, if they are such as degrees could be."""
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
