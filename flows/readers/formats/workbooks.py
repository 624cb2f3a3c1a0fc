"""An XLSX workbook's worksheets, written out as text so that they are read exactly as text files are."""

import csv
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from radiofix.errors import InputError
from radiofix.flows.readers.formats.delimited import SAMPLE_LINES
from radiofix.flows.readers.sheet import check_width, tidy
from radiofix.flows.readers.sources import Source, check_archive

MAX_ROWS = 1 << 20  # Excel's own limit
MAX_CELLS = 50_000_000


def worksheets(source: Source, scratch: Path, titles: Sequence[str] = ()) -> list[Source]:
    """Those with these titles, or else the visible ones that hold anything."""
    import openpyxl  # it takes a moment to import, and few surveys are workbooks

    try:
        with source.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            check_archive(zipfile.ZipFile(file), source)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            if titles:
                shown = [sheet for sheet in book.worksheets if tidy(sheet.title).lower() in titles]
                if lacking := set(titles) - {tidy(sheet.title).lower() for sheet in shown}:
                    raise InputError(
                        f"{source.name} has no sheet {min(lacking)!r}, only: {', '.join(book.sheetnames)}."
                    )
            written = {sheet.title: path for sheet in shown if (path := _write(source, sheet, scratch))}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise InputError(f"{source.name} cannot be read as an XLSX workbook: {error}.") from None
    if not written:
        raise InputError(f"{source.name} is empty.")
    if len(written) == 1:
        return [Source(source.name, path, source.named) for path in written.values()]
    return [Source(Path(f"{source.name}[{title}]"), path, named=False) for title, path in written.items()]


def _write(source: Source, sheet: Any, scratch: Path) -> Path | None:
    rows = _rows(source, sheet)
    start = [row for _, row in zip(range(SAMPLE_LINES), rows, strict=False)]
    if not (width := max(map(len, start), default=0)):
        return None
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=scratch, delete=False) as file:
        writer = csv.writer(file, delimiter="\t")
        for part in (start, rows):
            writer.writerows(row + [""] * (width - len(row)) for row in part)
    return Path(file.name)


def _rows(source: Source, sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the size that a workbook declares is often wrong
    width = 0
    for count, values in enumerate(sheet.iter_rows(values_only=True), 1):
        check_width(source.name, width := max(width, len(values)))
        if count > MAX_ROWS or count * width > MAX_CELLS:
            raise InputError(f"{source.name} has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Save it as CSV.")
        row = ["" if value is None else " ".join(str(value).splitlines()) for value in values]
        while row and not row[-1]:
            row.pop()
        yield row
