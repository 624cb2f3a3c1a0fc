"""Tracks that come as columns in MessagePack. They are held to the same limits as JSON's."""

from collections.abc import Iterator

import msgspec
import numpy as np

from radiofix.errors import ApiError, InputError
from radiofix.models.inference.locator import BATCH, Locator
from radiofix.models.readings import Readings
from radiofix.serving.http.bodies import MAX_OBJECTS
from radiofix.serving.positioning.locating.windows import Windows, recent_scans
from radiofix.types.scans import LATEST_TIME_S, MAX_ANCHORS, MAX_SCANS, MAX_STEP_M, MAX_TRACKS
from radiofix.types.signals.track_columns import TrackColumns


class ColumnTracks:
    def __init__(self, body: bytes) -> None:
        try:
            sent = msgspec.msgpack.decode(body, type=TrackColumns)
        except msgspec.ValidationError as error:
            raise InputError(f"{str(error)[-300:]}.") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ApiError(400, f"The body is not usable MessagePack: {error}.") from None
        self._anchors, tracks = sent.anchors, len(sent.scan_counts) // 4
        self._counts = _column("scan_counts", sent.scan_counts, "<u4", tracks, 1, MAX_SCANS).astype(np.intp)
        scans = int(self._counts.sum())
        if tracks > MAX_TRACKS or scans > MAX_OBJECTS:
            raise InputError(f"A request has at most {MAX_TRACKS:,} tracks, with {MAX_OBJECTS:,} scans in all.")
        counts = _column("reading_counts", sent.reading_counts, "<u4", scans, 0, MAX_ANCHORS).astype(np.intp)
        readings = int(counts.sum())
        self._readings = Readings(
            counts,
            _column("anchor", sent.anchor, "<u4", readings, 0, len(sent.anchors) - 1),
            _column("rssi", sent.rssi, "<f4", readings),
            None if sent.age_s is None else _column("age_s", sent.age_s, "<f4", readings, 0, LATEST_TIME_S),
        )
        self._time_s = np.full(scans, np.nan)
        if sent.time is not None:
            self._time_s = _column("time", sent.time, "<f8", scans, 0, LATEST_TIME_S)
        self._moved_m = None
        if sent.moved_m is not None:
            moved_m = _column("moved_m", sent.moved_m, "<f8", 2 * scans, -MAX_STEP_M, MAX_STEP_M).reshape(-1, 2)
            self._moved_m = np.where(np.isnan(moved_m).any(axis=1, keepdims=True), np.nan, moved_m)

    def __len__(self) -> int:
        return len(self._counts)

    def windows(self, locator: Locator) -> Iterator[Windows]:
        first = 0
        for start in range(0, len(self), BATCH):
            counts = self._counts[start : start + BATCH]
            scans = slice(first, first + int(counts.sum()))
            moved_m = None if self._moved_m is None else self._moved_m[scans]
            recent = recent_scans(counts, self._time_s[scans], moved_m, locator.card)
            is_whole = recent.is_all and len(self) <= BATCH
            used = self._readings if is_whole else self._readings.take(first + recent.rows)
            yield recent.windows(
                locator.encode.from_columns(self._anchors, used.anchor, used.rssi_dbm, used.counts, used.age_s)
            )
            first = scans.stop


def _column(name: str, packed: bytes, kind: str, count: int, low: float | None = None, high: float = 0) -> np.ndarray:
    if len(packed) != (size := count * np.dtype(kind).itemsize):
        raise InputError(f"`{name}` has {len(packed):,} bytes, where its {count:,} values take {size:,}.")
    values = np.frombuffer(packed, kind)
    if low is not None and ((values < low) | (values > high)).any():
        raise InputError(f"The values of `{name}` must be from {low:,.0f} to {high:,.0f}.")
    return values
