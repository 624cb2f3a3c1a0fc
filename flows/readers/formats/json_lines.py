"""JSON lines as sheets. A line is a row of a table, a scan as the API takes it, or a fingerprint of a FIND3 dump."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import msgspec

from radiofix.errors import InputError
from radiofix.flows.readers.sheet import Sheet, check_width
from radiofix.flows.readers.sources import Source
from radiofix.types.find3 import Fingerprint

BLOCK_ROWS = 20_000
MAX_LINE_CHARS = 4 << 20

Row = dict[str, Any]


def read_json_lines(source: Source) -> Iterator[Sheet]:
    empty = True
    for _, rows in groupby(_rows(source), key=lambda numbered: "scan" in numbered[1]):
        while block := list(islice(rows, BLOCK_ROWS)):
            names = dict.fromkeys(name for _, row in block for name in row)
            check_width(source.name, len(names))
            columns = {name: [row.get(name) for _, row in block] for name in names}
            empty = False
            yield Sheet.from_columns(source.name, columns, [line for line, _ in block])
    if empty:
        raise InputError(f"{source.name} has no rows of data.")


def _rows(source: Source) -> Iterator[tuple[int, Row]]:
    line = 0
    try:
        with source.path.open(encoding="utf-8-sig") as file:
            for line, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), 1):
                if len(text) == MAX_LINE_CHARS:
                    raise InputError(f"{source.name}, line {line} has over {MAX_LINE_CHARS:,} characters.")
                if text.strip():
                    yield from ((line, row) for row in _flat(msgspec.json.decode(text, type=Row), line) if row)
    except UnicodeDecodeError as error:
        raise InputError(f"{source.name} is not UTF-8 text: {error}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{source.name}, line {line}: {error}. Each line should be one JSON object.") from None


def _flat(record: Row, line: int) -> list[Row]:
    if isinstance(record.get("s"), dict):
        found = msgspec.convert(record, Fingerprint)
        rssi = {address: rssi_dbm for _, address, rssi_dbm in found.heard()}
        record = {"device": found.device, "zone": found.location, "rssi": rssi}
        record |= {"time (ms)": found.time_ms} if found.time_ms else {}
    if isinstance(record.get("truth"), dict):
        record = record | record["truth"]
    row = {name: value for name, value in record.items() if not isinstance(value, dict | list)}
    if not isinstance(record.get("rssi"), dict):
        return [row]
    heard = record["rssi"].items() or [(None, None)]  # a scan that hears nothing still counts
    return [row | {"scan": line, "anchor": anchor, "rssi": rssi_dbm} for anchor, rssi_dbm in heard]
