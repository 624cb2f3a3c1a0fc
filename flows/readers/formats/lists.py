"""A small table that is no survey, such as a list of devices, read whole and as text."""

import csv
import tempfile
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa

from radiofix.errors import InputError
from radiofix.flows.readers.formats.delimited import SAMPLE_LINES
from radiofix.flows.readers.formats.workbooks import worksheets
from radiofix.flows.readers.sheet import Sheet, check_width, tidy
from radiofix.flows.readers.sources import Source, Unpacker, find_files

MAX_BYTES = 64_000_000


def read_table(path: Path, is_column: Callable[[str], bool]) -> Sheet:
    """The header is the first line with a name for which `is_column` holds. Of a workbook, the first sheet with one."""
    with tempfile.TemporaryDirectory() as scratch:
        for file in find_files([path]):
            for source in Unpacker(Path(scratch)).unpack(Source(file, file)):
                for part in worksheets(source, Path(scratch)) if source.suffix == ".xlsx" else [source]:
                    if sheet := _read(part, is_column):
                        return sheet
    raise InputError(f"{path} has no header with the columns that are needed.")


def _read(source: Source, is_column: Callable[[str], bool]) -> Sheet | None:
    if source.path.stat().st_size > MAX_BYTES:
        raise InputError(f"{source.name} is over {MAX_BYTES // 10**6} MB, which is the limit.")
    try:
        with source.path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(file)
        for start, line in enumerate(lines[:SAMPLE_LINES]):
            separator = max(",;\t|", key=line.count)
            header = [tidy(name) for name in next(csv.reader([line], delimiter=separator), [])]
            if any(map(is_column, header)):
                reader = csv.reader(lines[start + 1 :], delimiter=separator)
                rows = [(start + 1 + reader.line_num, row) for row in reader if any(map(str.strip, row))]
                return _sheet(source.name, separator, header, dict(rows))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{source.name} cannot be read as UTF-8 text: {error}. Save it as CSV UTF-8.") from None
    return None


def _sheet(path: Path, separator: str, header: list[str], rows: dict[int, list[str]]) -> Sheet:
    check_width(path, len(header))
    for line, row in rows.items():
        if any(map(str.strip, row[len(header) :])):
            raise InputError(f"{path}, line {line}: {len(row)} fields, where the table has {len(header)}.")
    columns = list(zip_longest(header, *rows.values(), fillvalue=""))[: len(header)]
    cells = [pa.array([cell.strip() or None for cell in column[1:]], pa.string()) for column in columns]
    return Sheet(path, separator, header, pa.table(cells, names=header), np.array(list(rows), np.int32))
