"""Surveys in Tampere's style: a file of signal strengths, and beside it files with the same rows' other columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from radiofix.errors import InputError
from radiofix.flows.readers.formats.delimited import read_delimited
from radiofix.flows.readers.sheet import Sheet
from radiofix.flows.readers.sources import JSON_SUFFIXES, Source
from radiofix.tables.columns import role_of

# What takes the place of "rss" in a companion's name.
_WORDS = {
    "coordinates": ("coordinates", "coordinate", "coords", "coord", "crd", "positions", "locations", "pos"),
    "time": ("date", "dates", "time", "times", "timestamps", "tms"),
    "device": ("device", "devices"),
    "ids": ("ids",),
}
_RSS = re.compile(r"(?i)rss(is?)?")
_SEPARATOR = re.compile(r"\s*[,;\t ]\s*")
_COORDINATES = ("x", "y", "z", "floor", "building")  # the order of Torres-Sospedra's collection of datasets


def companion_names(name: Path) -> dict[Path, str]:
    """Each lower-case name that a companion of this file may have, with what it would hold."""
    return {
        name.with_name(f"{name.name[: found.start()]}{word}{name.name[found.end() :]}".lower()): kind
        for found in _RSS.finditer(name.stem)
        for kind, words in _WORDS.items()
        for word in words
    }


def find_companions(sources: Sequence[Source]) -> dict[Source, dict[str, Source]]:
    """Among the sources, and beside any that was named by itself."""
    folders = {source.path.parent for source in sources if source.named and companion_names(source.name)}
    beside = [Source(path, path) for folder in folders for path in folder.iterdir() if path.is_file()]
    by_name = {source.name.with_name(source.name.name.lower()): source for source in (*beside, *sources)}
    found = {
        source: {kind: by_name[name] for name, kind in companion_names(source.name).items() if name in by_name}
        for source in sources
    }
    return {source: others for source, others in found.items() if "coordinates" in others and _is_bare(source)}


def read_with_companions(source: Source, companions: Mapping[str, Source]) -> Iterator[Sheet]:
    names, cells = _coordinates(companions["coordinates"])
    for kind in sorted(companions.keys() & {"time", "device"}):
        lines = companions[kind].path.read_text("utf-8-sig", "replace").splitlines()
        values = [text for line in lines if (text := line.strip(' \t,;"'))]
        if len(values) - len(cells) not in (0, 1):  # one more is a header
            raise _unequal(companions[kind], len(values), companions["coordinates"], len(cells))
        values = values[-len(cells) :]
        if kind == "time" and len(_SEPARATOR.split(values[0])) == next(read_delimited(source)).cells.num_columns > 1:
            values = _latest(values)
        names, cells = [*names, kind], cells.append_column(kind, pa.array(values))
    count = 0
    for sheet in read_delimited(source):
        part, count = cells.slice(count, len(sheet.line)), count + len(sheet.line)
        if count <= len(cells):
            header = [*(sheet.header or map(str, range(sheet.cells.num_columns))), *names]
            yield replace(sheet, header=header, cells=pa.table([*sheet.cells.columns, *part.columns], names=header))
    if count != len(cells):
        raise _unequal(source, count, companions["coordinates"], len(cells))


def _latest(lines: list[str]) -> list[str]:
    """Where each anchor has its own time, or 0 if it was not heard, a scan's is the latest of them."""
    times: list[str] = []
    for line in lines:
        cells = [cell for cell in _SEPARATOR.split(line) if cell]
        if not all(re.fullmatch(r"-?\d+(\.\d*)?([eE]\+?\d+)?|(?i:nan)", cell) for cell in cells):
            return lines  # a date and a time of day
        times.append(max((cell for cell in cells if float(cell) > 0), key=float, default=times[-1] if times else ""))
    return [time or next(filter(None, times), "0") for time in times]


def _is_bare(source: Source) -> bool:
    """Beside a table with its own positions or anchor names, a file of positions is more likely the anchors'."""
    if source.suffix in (".parquet", *JSON_SUFFIXES):
        return False
    return not {"x", "longitude", "zone", "anchor"} & set(map(role_of, next(read_delimited(source)).header or ()))


def _coordinates(source: Source) -> tuple[list[str], pa.Table]:
    sheets = list(read_delimited(source))
    cells = pa.concat_tables(sheet.cells for sheet in sheets)
    if sheets[0].header and not sheets[0].header[0].isdigit():
        return sheets[0].header, cells
    values = np.concatenate(
        [np.column_stack(list(map(sheet.numbers, range(cells.num_columns)[:5]))) for sheet in sheets]
    )
    names = list(_COORDINATES[: np.isfinite(values).any(axis=0).sum()])
    # The long-term survey of UJI's library has x, y and floor.
    if len(names) == 3 and "crd" in source.name.name.lower() and (values[:, 2] % 1 == 0).all():
        names[2] = "floor"
    return names, cells.select(range(len(names)))


def _unequal(one: Source, rows: int, other: Source, other_rows: int) -> InputError:
    return InputError(f"{one.name} has {rows:,} rows and {other.name} has {other_rows:,}. Each scan needs one in both.")
