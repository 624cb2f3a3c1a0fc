"""Rows as Parquet columns, and back. Import it only when there is a file to read or write, since Arrow is large."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from operator import methodcaller
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from radiofix.errors import check_format
from radiofix.store.files import Stored
from radiofix.store.live.packing import pack_position, pack_scan, position_fields
from radiofix.store.live.rows import ReadingRow, ScanRow, Source
from radiofix.types.scans import DevicePosition, ModelVersion, Position, Scan

ARCHIVE_FORMAT, FORMAT_KEY = 1, b"radiofix_format"
GROUP_ROWS = {"scans": 8_192, "readings": 65_536}  # what is read to find one device's rows
STEP_ROWS = 200  # converted at a time, since Arrow holds the interpreter's lock meanwhile

_TEXT, _REAL, _MOMENT = pa.string(), pa.float64(), pa.timestamp("ms", "UTC")
_BY_ANCHOR = pa.map_(_TEXT, _REAL)
_POSITION = {
    **dict.fromkeys(["status", "zone", "runner_up_zone", "building"], _TEXT),
    **dict.fromkeys(["x", "y", "z", "radius_m", "floor_probability", "zone_probability"], _REAL),
    **dict.fromkeys(["runner_up_floor_probability", "runner_up_zone_probability"], _REAL),
    **dict.fromkeys(["floor", "runner_up_floor"], pa.int64()),
    "moving": pa.bool_(),
    "zones": pa.list_(_TEXT),
    "model": pa.struct({"name": _TEXT, "version": pa.int64()}),
}
_ROW = {"device": _TEXT, "seq": pa.int64(), "id": _TEXT, "truth": _TEXT}
_SCAN = {"time": _REAL, "received": _REAL, "bin_s": _REAL, "rssi": _BY_ANCHOR, "age_s": _BY_ANCHOR}
_READING = {"time": _MOMENT, "received": _MOMENT, "receiver": _TEXT, "rssi": _REAL, "time_known": pa.bool_()}
_STAMP = {FORMAT_KEY: str(ARCHIVE_FORMAT)}
SCHEMAS = {
    "scans": pa.schema({**_ROW, **_SCAN, "moved_m": pa.list_(_REAL), **_POSITION}, _STAMP),
    "readings": pa.schema({**_ROW, **_READING}, _STAMP),
}
POSITION_NAMES = [name for name in Position.__struct_fields__ if name in _POSITION]
HISTORY_NAMES = ["device", "time", "seq", "bin_s", *POSITION_NAMES]
_NESTED: dict[str, Any] = {"zones": list[tuple[str, ...]], "model": list[ModelVersion | None]}
# Columns whose values seldom repeat. All the others are kept as a dictionary.
_RISING = {"seq": "DELTA_BINARY_PACKED", "id": "DELTA_BYTE_ARRAY"}
_ENCODINGS = {
    "scans": {**_RISING, "time": "BYTE_STREAM_SPLIT", "received": "BYTE_STREAM_SPLIT"}
    | dict.fromkeys(["x", "y", "z", "radius_m"], "PLAIN"),
    "readings": {**_RISING, "time": "DELTA_BINARY_PACKED", "received": "DELTA_BINARY_PACKED"},
}
_DICTIONARIES = [
    *(f"{name}.key_value.{part}" for name in ("rssi", "age_s") for part in ("key", "value")),
    *("zones.list.element", "model.name", "model.version"),
]


def to_table(source: Source, rows: Sequence[Any]) -> pa.Table:
    record = _scan_record if source == "scans" else _reading_record
    steps = (rows[start : start + STEP_ROWS] for start in range(0, len(rows), STEP_ROWS))
    batches = [pa.RecordBatch.from_pylist(list(map(record, step)), SCHEMAS[source]) for step in steps]
    return pa.Table.from_batches(batches, SCHEMAS[source])


def in_order(source: Source, table: pa.Table) -> pa.Table:
    """By device and time. Readings go by receiver in between, whose ids and times then differ least."""
    keys = ["device", "time", "seq"] if source == "scans" else ["device", "receiver", "time", "seq"]
    return table.sort_by([(key, "ascending") for key in keys])


def write_table(source: Source, table: pa.Table, path: Path) -> None:
    plain = [name for name in table.column_names if name not in _ENCODINGS[source]]
    pq.write_table(
        table,
        path,
        GROUP_ROWS[source],
        compression="zstd",
        compression_level=6,
        use_dictionary=plain + _DICTIONARIES,
        column_encoding=_ENCODINGS[source],
        write_statistics=["device", "time"],
    )


def read_table(path: Stored, device: str | None = None, columns: Iterable[str] | None = None) -> pa.Table:
    """With a device, only its rows. A column that the file is too old to have is left out."""
    with _opened(path) as file:
        stored = file.schema_arrow.names
        names = columns and [name for name in columns if name in stored]
        if device is None:
            return file.read(names, use_threads=False)
        metadata = file.metadata
        ranges = (metadata.row_group(group).column(0).statistics for group in range(file.num_row_groups))
        groups = [group for group, within in enumerate(ranges) if within.min <= device <= within.max]
        table = file.read_row_groups(groups, names, use_threads=False)
    return _sorted_between(table, "device", device, device)


def device_history(
    path: Stored, device: str, since_s: float, until_s: float
) -> Iterator[tuple[tuple[float, int], DevicePosition]]:
    """Each position with its scan's time and `seq`, or 0 in place of that for a joined scan.

    This keeps clear of Arrow's conversions from and to NumPy, the first of which imports pandas.
    """
    table = _sorted_between(read_table(path, device, HISTORY_NAMES), "time", since_s, until_s)
    times_s, seqs, bins_s = (table[name].to_pylist() for name in ("time", "seq", "bin_s"))
    keys = [(time_s, 0 if bin_s else seq) for time_s, seq, bin_s in zip(times_s, seqs, bins_s, strict=True)]
    return zip(keys, to_positions(table), strict=True)


def device_times_s(path: Stored, device: str) -> list[float]:
    """Of its scans, in order."""
    return read_table(path, device, ["device", "time"])["time"].to_pylist()


def seconds(column: pa.ChunkedArray) -> np.ndarray:
    return column.to_numpy() if column.type == _REAL else column.cast(pa.int64()).to_numpy() / 1000


def between(table: pa.Table, spans_s: Iterable[tuple[float, float]]) -> pa.Table:
    time_s = seconds(table["time"])
    return table.filter(np.any([(time_s >= since_s) & (time_s <= until_s) for since_s, until_s in spans_s], axis=0))


def no_samples(devices: int, steps: int) -> np.ndarray:
    return np.full((devices, steps), -np.inf)


def later_samples(
    path: Stored, devices: Sequence[str], since_s: float, step_s: float, newest_s: np.ndarray
) -> pa.Table:
    """The file's last scan of each device in each step, if it is later than `newest_s` [devices, steps] has so far."""
    keys = read_table(path, columns=["device", "time"])
    device = pc.index_in(keys["device"], pa.array(devices, _TEXT)).fill_null(-1).to_numpy()
    time_s = seconds(keys["time"])
    step = np.ceil((time_s - since_s) / step_s).astype(int) - 1
    is_last = np.append((np.diff(device) != 0) | (np.diff(step) != 0), True)
    rows = np.flatnonzero(is_last & (device >= 0) & (step >= 0) & (step < newest_s.shape[1]))
    rows = rows[time_s[rows] > newest_s[device[rows], step[rows]]]
    newest_s[device[rows], step[rows]] = time_s[rows]
    return read_table(path, columns=HISTORY_NAMES).take(rows) if len(rows) else keys.slice(0, 0)


def only_spans(table: pa.Table, spans_s: Mapping[str, tuple[float, float]]) -> pa.Table:
    """The rows of these devices, each between its own two times."""
    time_s, wanted = seconds(table["time"]), np.zeros(len(table), bool)
    for device, (since_s, until_s) in spans_s.items():
        wanted |= pc.equal(table["device"], device).to_numpy() & (time_s >= since_s) & (time_s <= until_s)
    return table.filter(wanted)


def without_device(table: pa.Table, device: str) -> pa.Table:
    return table.filter(pc.not_equal(table["device"], device))


def to_rows(source: Source, table: pa.Table) -> Iterator[Any]:
    """As the database holds them."""
    for start in range(0, len(table), STEP_ROWS):
        step = table.slice(start, STEP_ROWS)
        shared = (step["seq"].to_pylist(), step["device"].to_pylist(), step["id"].to_pylist())
        times = seconds(step["time"]).tolist(), seconds(step["received"]).tolist()
        truths = [text and text.encode() for text in step["truth"].to_pylist()]
        if source == "readings":
            rest = step["receiver"].to_pylist(), step["rssi"].to_pylist(), truths, step["time_known"].to_pylist()
            yield from map(ReadingRow, *shared, *times, *rest)
        else:
            parts = zip(_dicts(step["rssi"]), _dicts(step["age_s"]), step["moved_m"].to_pylist(), strict=True)
            scans = [pack_scan(Scan(rssi=rssi, age_s=age_s, moved_m=moved_m)) for rssi, age_s, moved_m in parts]
            positions = map(pack_position, _filled([Position(status=one) for one in step["status"].to_pylist()], step))
            yield from map(ScanRow, *shared, *times, scans, truths, positions, step["bin_s"].to_pylist())


def to_positions(table: pa.Table) -> list[DevicePosition]:
    if not len(table):
        return []
    keys = zip(*(table[name].to_pylist() for name in ("status", "device", "time")), strict=True)
    return _filled([DevicePosition(status=status, device=name, time=time_s) for status, name, time_s in keys], table)


def _filled(positions: list[Any], table: pa.Table) -> list[Any]:
    """A column at a time, which is twice as quick as a row at a time. Most columns of most sites are empty."""
    for name in POSITION_NAMES:
        if name != "status" and name in table.column_names and table[name].null_count < len(table):
            values = table[name].to_pylist()
            if name in _NESTED:
                values = msgspec.convert(values, _NESTED[name])
            for position, value in zip(positions, values, strict=True):
                setattr(position, name, value)
    return positions


def _sorted_between(table: pa.Table, name: str, least: Any, most: Any) -> pa.Table:
    """Of a table that is in the order of that column."""
    column, value = table[name], methodcaller("as_py")
    return table[bisect_left(column, least, key=value) : bisect_right(column, most, key=value)]


def _dicts(column: pa.ChunkedArray) -> list[dict[str, Any]]:
    maps = pa.concat_arrays(column.chunks)  # whose keys and items are then its own alone
    keys, values = maps.keys.to_pylist(), maps.items.to_pylist()
    return [dict(zip(keys[a:b], values[a:b], strict=True)) for a, b in pairwise(maps.offsets.to_pylist())]


def _scan_record(row: ScanRow) -> dict[str, Any]:
    scan = row.scan
    said = {"rssi": scan.rssi, "age_s": scan.age_s, "moved_m": scan.moved_m, "time": row.time_s}
    return {**position_fields(row.position), **row._asdict(), **said, "received": row.received_s}


def _reading_record(row: ReadingRow) -> dict[str, Any]:
    times = {"time": round(1000 * row.time_s), "received": round(1000 * row.received_s)}
    return {**row._asdict(), **times, "time_known": bool(row.time_known)}


@contextmanager
def _opened(path: Stored) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(str(path)) if isinstance(path, Path) else pa.BufferReader(path.read_bytes()) as source:
        file = pq.ParquetFile(source, pre_buffer=False)
        check_format(int(file.metadata.metadata[FORMAT_KEY]), path, ARCHIVE_FORMAT)
        yield file
