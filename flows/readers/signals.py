"""Which columns of a wide table are anchors, and which values mean "not heard"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from radiofix.errors import InputError
from radiofix.flows.readers.hints import Hints
from radiofix.flows.readers.sheet import Sheet
from radiofix.types.scans import RSSI_FLOOR_DBM, anchor_id

NOT_HEARD = (100, -200)  # what published surveys use, besides -100 and the values just under it
PLACEHOLDERS = (127, -127, -32768)  # what drivers report for "unknown"
STRONGEST_USUAL_DBM = -10
MARKER_SHARE = 0.25  # of all cells; no real signal strength is as common as this over a whole survey
MIN_MARKER_ROWS = 30


def not_heard(rssi_dbm: np.ndarray, markers: Sequence[float]) -> np.ndarray:
    weak = (rssi_dbm <= RSSI_FLOOR_DBM) & (rssi_dbm > -127)
    return np.isnan(rssi_dbm) | weak | np.isin(rssi_dbm, [*NOT_HEARD, *markers])


def is_usual(values: np.ndarray) -> np.ndarray:
    return (values < STRONGEST_USUAL_DBM) & (values > RSSI_FLOOR_DBM)


def find_markers(sheet: Sheet, values: np.ndarray, hints: Hints) -> list[float]:
    """A wide table's own value for "not heard": one that fills much of the columns that hold signal strengths."""
    if hints.missing is not None:
        return hints.missing
    sample = values[:: len(values) // 500 + 1]
    sample = sample[:, is_usual(sample).any(axis=0)]
    levels, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if len(levels) < 2 or counts.max() < MARKER_SHARE * sample.size:
        return []
    commonest = float(levels[counts.argmax()])
    shared = 2 * (sample == commonest).any(axis=0).sum() > sample.shape[1] > 1
    if not RSSI_FLOOR_DBM < commonest < 0:
        return [commonest] if shared else []
    stands_out = counts.max() > 5 * np.sort(counts)[-2]
    if (
        shared
        and stands_out
        and len(sample) >= MIN_MARKER_ROWS
        and commonest == levels[is_usual(levels)].min(initial=0)
    ):
        raise InputError(
            f"{sheet.path}: {counts.max() / sample.size:.0%} of the signal strengths are {commonest:g}, which may mean "
            f'"not heard". Say so with --missing {commonest:g}, or keep them with --missing none.'
        )
    return []


def hold_signals(values: np.ndarray, bad: np.ndarray, markers: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """For each column, whether it looks like dBm; and whether it has anything but "not heard" to tell by."""
    silent = not_heard(values, [*markers, *PLACEHOLDERS, 0]) & ~bad
    marked, other = (silent & np.isfinite(values) & (values != 0)).sum(axis=0), (~silent).sum(axis=0)
    # In a column that marks "not heard", neither a very strong signal nor a stray value counts against it.
    usual = np.where(marked, (~silent & (values < 0)).sum(axis=0), is_usual(values).sum(axis=0))
    return (2 * (usual + marked) > other + marked) & ((usual > 0) | (other <= 0.05 * marked)), other > 0


def strangers(names: Sequence[str]) -> np.ndarray:
    """Where most names are of one make, such as WAP001 or an address, marks those that are like no other."""
    makes = [re.sub(r"\d+|(?<=[\s_-])[a-z]$", "0", re.sub(r"^[0-9a-f:-]{17,}$", "0", anchor_id(n))) for n in names]
    counts = Counter(makes)
    most = max(counts.values(), default=0)
    return np.array([most >= 3 and 2 * most > len(names) and "0" not in make for make in makes], bool)


def trailing_roles(sheet: Sheet, values: np.ndarray, bad: np.ndarray, signal: np.ndarray) -> dict[str, int]:
    """Without a header, the last columns are x, y and perhaps z, or else a zone, unless they hold signal strengths."""
    end = int(np.flatnonzero((np.isfinite(values) | bad).any(axis=0)).max(initial=-1)) + 1  # past a trailing separator
    whole = (np.nan_to_num(values, posinf=0, neginf=0) % 1 == 0).all(axis=0)
    is_rssi = (signal | (np.isnan(values) & ~bad).all(axis=0)) & whole
    is_text = bad.mean(axis=0) > 0.5
    other = np.flatnonzero(~signal & (is_text | np.nan_to_num(values).any(axis=0)))
    too_many = end > 4 and end - 4 in other and signal[: end - 4].any()
    tail = other[other > np.flatnonzero(signal & whole).max()] if (signal & whole).any() else other[:0]
    if too_many or (len(tail) and is_text[tail].any() and tail[0] < end - 1):
        first = tail.min(initial=end - 4 if too_many else end) + 1
        raise InputError(
            f"{sheet.path} has no header, and ends in other columns than just x, y and z, or a zone. Say which is "
            f"which by number, as in --column x={first} --column y={first + 1}; the rest are left out."
        )
    count = next((count for count in (3, 2) if end > count and not is_rssi[end - count]), 0)
    if not count and end > 1 and not signal[end - 1] and np.nan_to_num(values[:, end - 1], nan=1).any():
        return {"zone": end - 1}
    return {axis: end - count + index for index, axis in enumerate("xyz"[:count])}
