"""A device's archived rows, and how they join those in the database.

Read the database first: a row leaves it only after its file is listed, so none is missed. One may be in both places.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from radiofix.db.connections import Database
from radiofix.store.archive.catalogue import Archive, archives_between
from radiofix.store.live.rows import ReadingRow, ScanRow, Source

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Row = TypeVar("Row", bound=ScanRow | ReadingRow)
Span = tuple[float, float]


def again_if_replaced(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Erasure and expiry remove a file that a reader may just have found in the catalogue."""

    @wraps(read)
    def reading(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return read(*args, **kwargs)
        except FileNotFoundError:
            return read(*args, **kwargs)

    return reading


def device_rows(
    database: Database, archive: Archive, device: str, spans_s: Sequence[Span], last: int | None = None
) -> Iterator[Any]:
    """With `last`, only so many of the latest."""
    from radiofix.store.archive import parquet

    table = parquet.between(parquet.read_table(archive.path(database.settings), device), spans_s)
    return parquet.to_rows(archive.source, table if last is None else table.slice(max(len(table) - last, 0)))


@again_if_replaced
def archived_rows(database: Database, site: str, source: Source, device: str, spans_s: Sequence[Span]) -> list[Any]:
    since_s, until_s = min(span[0] for span in spans_s), max(span[1] for span in spans_s)
    rows: list[Any] = []
    for archive in archives_between(database, site, source, since_s, until_s, device):
        within = [span for span in spans_s if span[0] <= archive.last_s and span[1] >= archive.first_s]
        if within:
            rows += device_rows(database, archive, device, within)
    return rows


def merged(archived: Iterable[Row], recent: list[Row]) -> list[Row]:
    """Oldest first. Of two rows that stand for the same thing, the one that was written later counts."""
    if not (archived := list(archived)):
        return recent
    by_key = {row.key: row for row in (*archived, *recent)}
    return sorted(by_key.values(), key=lambda row: (row.time_s, row.seq))
