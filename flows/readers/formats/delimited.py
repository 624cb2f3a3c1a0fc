"""A delimited text file as sheets, wherever its table starts and whatever separates it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from radiofix.errors import InputError
from radiofix.flows.readers.sheet import NUMBER, Sheet, check_width, tidy
from radiofix.flows.readers.sources import Source
from radiofix.tables.columns import METRES_PER, PER_SECOND, role_of

SEPARATORS = "\t;|, "  # the comma comes late, since it may also be the decimal mark
SAMPLE_LINES = 60
MAX_LINE_CHARS = 500_000
BLOCK_BYTES = 8 << 20


def read_delimited(source: Source) -> Iterator[Sheet]:
    """A large file comes in blocks, since text takes several times the memory of the numbers in it."""
    path = source.name
    try:
        with source.path.open(encoding="utf-8-sig") as file:
            sample = list(islice(iter(lambda: file.readline(MAX_LINE_CHARS), ""), SAMPLE_LINES))
        if any(len(line) == MAX_LINE_CHARS or "\0" in line for line in sample):
            raise InputError(f"{path} is not a table: it has null bytes, or a line over {MAX_LINE_CHARS:,} characters.")
        separator, rows = _split(sample)
        start = _table_start(path, rows)
        header = None
        if _is_header(rows[start]):  # a spreadsheet may write the name 7 as 7.0
            header = [re.sub(r"^(\d+)\.0+$", r"\1", tidy(cell)) for cell in rows[start]]
            below = rows[start + 1] if start + 1 < len(rows) else []
            if with_units := _with_units(header, below):
                header, start = with_units, start + 1
        empty = True
        for cells, line in _read_cells(source, separator, len(rows[start]), skip=start + bool(header)):
            if len(line):
                empty = False
                yield Sheet(path, separator, header, cells, line)
    except (UnicodeDecodeError, pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table of UTF-8 text: {error}. Save it as CSV UTF-8.") from None
    if empty:
        raise InputError(f"{path} has no rows of data.")


def _split(sample: list[str]) -> tuple[str, list[list[str]]]:
    """The first separator that most lines hold, and the lines split at it.

    One that also splits a header into as many columns comes first, since a cell may hold a list with another.
    """
    filled = [line for line in sample if line.strip()][-5:]  # the last ones are past any title
    marks = [mark for mark in SEPARATORS if 2 * sum(mark in line.strip(" ") for line in filled) > len(filled)] or [","]

    def split(mark: str) -> list[list[str]]:
        return [next(csv.reader([line], delimiter=mark), []) for line in sample]

    def splits_header(mark: str) -> bool:
        *rows, last = [row for row in split(mark) if any(map(str.strip, row))] or [[]]
        return mark != " " and any(len(row) == len(last) > 1 and any(map(role_of, row)) for row in rows)

    separator = next(filter(splits_header, marks), marks[0]) if len(marks) > 1 else marks[0]
    return separator, split(separator)


def _table_start(path: Path, rows: list[list[str]]) -> int:
    filled = {index: [cell for cell in row if cell.strip()] for index, row in enumerate(rows)}
    widths = Counter(len(rows[index]) for index in reversed(filled) if filled[index])
    if not widths:
        raise InputError(f"{path} is empty.")
    width = widths.most_common(1)[0][0]
    check_width(path, width)
    for index, cells in filled.items():
        names = sum(role_of(cell) is not None for cell in cells)
        numbers = sum(_is_number(cell) for cell in cells)
        # A line of notes, such as "Date,1 May,User,Ann", is narrower than the table.
        if (
            (names >= 2 and len(cells) + 1 >= min(width, 2 * names + 2))
            or numbers >= 3
            or (len(rows[index]) == width and 2 * len(cells) > width)
        ):
            return index
    raise InputError(f"{path}: no table starts in its first {SAMPLE_LINES} lines.")


def _is_number(cell: str) -> bool:
    return re.match(NUMBER, cell.strip().replace("−", "-")) is not None


def _is_header(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    counting = cells == [str(number) for number in range(len(cells))]
    return counting or sum(role_of(cell) is not None for cell in cells) >= 2 or not any(map(_is_number, cells))


def _with_units(header: list[str], row: list[str]) -> list[str] | None:
    """If the row under the header holds units, the names with those that change what a column means."""
    units = [cell.strip(" ()[]").lower() for cell in row]
    known = {*METRES_PER, *PER_SECOND, "deg"}
    if len(row) != len(header) or not any(units) or not set(units) <= known | {"", "-", "dbm", "db", "°", "mhz", "utc"}:
        return None
    if set(units) <= {"", "-"} and any(unit and not role_of(name) for name, unit in zip(header, units, strict=True)):
        return None  # a scan that heard nothing
    return [
        f"{name} ({unit})" if unit in known and role_of(name) else name
        for name, unit in zip(header, units, strict=True)
    ]


def _read_cells(source: Source, separator: str, width: int, skip: int) -> Iterator[tuple[pa.Table, np.ndarray]]:
    blank: list[int] = []
    ragged: list[str] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(
                f"{source.name}, line {row.number}: {row.actual_columns} fields, where the table has {width}."
            )
            return "error"
        blank.append(row.number)
        return "skip"

    names = [str(column) for column in range(width)]
    try:
        blocks = pyarrow.csv.open_csv(
            source.path,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, skip_rows=skip, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        next_line = skip + 1
        for block in blocks:
            cells = pa.table(block)
            span = np.arange(next_line, next_line + len(cells) + len(blank), dtype=np.int32)
            line = span[~np.isin(span, blank)][: len(cells)]
            next_line = int(line.max(initial=next_line - 1)) + 1
            if all(column.null_count for column in cells.columns):  # only then can a whole row be empty
                filled = np.any([column.is_valid().to_numpy() for column in cells.columns], axis=0)
                cells, line = cells.filter(filled), line[filled]
            yield cells, line
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(ragged[0]) from None
        if "Empty CSV file" not in str(error):  # nothing follows the header
            raise
