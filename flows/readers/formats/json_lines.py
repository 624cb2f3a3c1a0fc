"""JSON as sheets. A record is a row of a table, a scan as an app or the API has it, or a fingerprint of FIND3's."""

from collections.abc import Iterator
from itertools import groupby, islice

import msgspec

from radiofix.errors import InputError
from radiofix.flows.readers.sheet import Sheet
from radiofix.flows.readers.sources import Source
from radiofix.tables.nested import Row, flatten, is_nested
from radiofix.types.signals.find3 import Fingerprint

BLOCK_RECORDS = 5_000
MAX_LINE_CHARS = 4 << 20
MAX_DOCUMENT_BYTES = 256 << 20  # it is decoded whole


def read_json_lines(source: Source) -> Iterator[Sheet]:
    records, empty = _records(source), True
    while block := list(islice(records, BLOCK_RECORDS)):
        for _, rows in groupby(flatten(block), key=lambda numbered: "scan" in numbered[1]):
            empty = False
            yield Sheet.from_rows(source.name, list(rows))
    if empty:
        raise InputError(f"{source.name} has no rows of data.")


def _records(source: Source) -> Iterator[tuple[int, Row]]:
    """Each with its line; or with its number, if the file is one list of them."""
    line = 0
    try:
        if source.suffix == ".json" and (listed := _listed(source)):
            for line, record in enumerate(listed, 1):
                yield line, _understood(msgspec.convert(record, Row))
            return
        with source.path.open(encoding="utf-8-sig") as file:
            for line, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), 1):
                if len(text) == MAX_LINE_CHARS:
                    raise InputError(f"{source.name}, line {line} has over {MAX_LINE_CHARS:,} characters.")
                if text.strip() and (record := msgspec.json.decode(text, type=Row)):
                    yield line, _understood(record)
    except UnicodeDecodeError as error:
        raise InputError(f"{source.name} is not UTF-8 text: {error}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{source.name}, line {line}: {error}. Each line should be one JSON object.") from None


def _listed(source: Source) -> list[object]:
    """The records of a file that is a list, or an object that holds one list, as a request to the API does."""
    if source.path.stat().st_size > MAX_DOCUMENT_BYTES:
        return []
    try:
        document = msgspec.json.decode(source.path.read_text("utf-8-sig"))
    except msgspec.DecodeError:
        return []  # it may still be JSON lines
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    if len(lists) != 1 or is_nested(*next(iter(lists.items()))):
        return [document]
    shared = {name: value for name, value in document.items() if name not in lists}
    return [shared | record if isinstance(record, dict) else record for value in lists.values() for record in value]


def _understood(record: Row) -> Row:
    if not isinstance(record.get("s"), dict):
        return record
    found = msgspec.convert(record, Fingerprint)
    rssi = {address: rssi_dbm for _, address, rssi_dbm in found.heard()}
    time = {"time (ms)": found.time_ms} if found.time_ms else {}
    return {"device": found.device, "zone": found.location, "rssi": rssi, **time}
