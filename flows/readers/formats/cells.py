"""Tables that hold a whole scan or a position in one cell of text."""

from collections.abc import Iterator
from dataclasses import replace

from radiofix.flows.readers.sheet import Sheet, tidy
from radiofix.tables.nested import flatten, is_nested, parse_cell

MAX_COLUMNS = 100  # a wider table has a column for each anchor
SAMPLE_CELLS = 20
BLOCK_ROWS = 5_000


def expanded(sheet: Sheet) -> Iterator[Sheet]:
    header = sheet.header or []
    nested = [at for at, name in enumerate(header) if len(header) <= MAX_COLUMNS and _holds_more(sheet, at, name)]
    if not nested:
        yield sheet
        return
    for start in range(0, len(sheet.line), BLOCK_ROWS):
        columns = [column.to_pylist() for column in sheet.cells.slice(start, BLOCK_ROWS).columns]
        for at in nested:
            columns[at] = [_parsed(sheet, row, at, text) for row, text in enumerate(columns[at], start)]
        records = (dict(zip(header, cells, strict=True)) for cells in zip(*columns, strict=True))
        rows = flatten(zip(sheet.line[start : start + BLOCK_ROWS].tolist(), records, strict=True))
        yield replace(Sheet.from_rows(sheet.path, list(rows)), separator=sheet.separator)


def _holds_more(sheet: Sheet, column: int, name: str) -> bool:
    sample = sheet.cells.column(column).drop_null().slice(0, SAMPLE_CELLS).to_pylist()
    filled = [text for text in sample if isinstance(text, str) and text.strip("[]{} ")]
    return 2 * sum(is_nested(name, parse_cell(tidy(text))) for text in filled) >= len(filled) > 0


def _parsed(sheet: Sheet, row: int, column: int, text: str | None) -> object:
    if text is None or text.strip().lower() in ("", "null", "none", "nan"):
        return None
    if (value := parse_cell(tidy(text))) is None:
        raise sheet.fault(row, f"{text[:60]!r} in {sheet.name(column)} is not a whole list, as the other cells are.")
    return value
