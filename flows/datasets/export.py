"""A site's dataset, positions and history as tables, and tables as CSV, Parquet or GeoJSON."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from radiofix.db.connections import Database
from radiofix.errors import InputError, NotFoundError
from radiofix.flows.datasets.manifests import current_dataset
from radiofix.flows.datasets.parts import DATASET_FORMAT, FORMAT_KEY, load_readings
from radiofix.flows.datasets.spreadsheet import as_text
from radiofix.flows.readers.layouts import LOOSE
from radiofix.settings import Settings
from radiofix.store.files import replacing
from radiofix.store.live.devices import latest_positions
from radiofix.store.live.history import past_positions
from radiofix.store.sites import Site
from radiofix.types.geography import Tie
from radiofix.types.scans import POSITION_COLUMNS, DevicePosition

BLOCK_ROWS = 100_000
_KINDS = {  # of the columns that hold no floats
    **dict.fromkeys(["status", "zone", "runner_up_zone", "device", "building"], "string"),
    **dict.fromkeys(["floor", "runner_up_floor"], "Int64"),
    "moving": "boolean",
}

Tables = Iterable[pd.DataFrame]  # at least one, all with the same columns


def dataset_tables(settings: Settings, site: str) -> Iterator[pd.DataFrame]:
    """The long layout, which `ingest` reads back as the same tracks."""
    if not (tracks := current_dataset(settings, site).used):
        raise NotFoundError(f"{site!r} has no dataset. Run `radiofix ingest {site} PATH`.")
    readings = load_readings(settings, site, tracks)
    labels = pd.DataFrame({"track": [track.id for track in tracks], "split": [track.split for track in tracks]})
    for start in range(0, len(readings), BLOCK_ROWS):
        block = readings[start : start + BLOCK_ROWS].reset_index(drop=True)
        block = block.assign(scan=block["scan"].where(block["scan"] != LOOSE)).astype(
            {"scan": "Int64", "floor": "Int64"}
        )
        named = labels.take(block.pop("track")).reset_index(drop=True)
        yield pd.concat([named, block.rename(columns={"time_s": "time", "rssi_dbm": "rssi"})], axis=1)


def latest_tables(database: Database, site: Site, device: str | None) -> Iterator[pd.DataFrame]:
    yield _table([position for position in latest_positions(database, site) if device in (None, position.device)])


def history_tables(
    database: Database, site: Site, device: str | None, since_s: float, until_s: float
) -> Iterator[pd.DataFrame]:
    names = [position.device for position in latest_positions(database, site) if device in (None, position.device)]
    if device is not None and not names:
        raise NotFoundError(f"{site.name!r} has no scans of a device {device!r}.")
    yield _table([])
    for name in names:
        yield _table(past_positions(database, site.name, name, since_s, until_s, limit=1 << 62).positions)


def check_target(path: Path, site: Site) -> None:
    if path.suffix.lower() == ".geojson" and site.tie is None:
        raise InputError(f"GeoJSON is in latitude and longitude. Tie the site first: `radiofix site tie {site.name}`.")
    if path.suffix.lower() in (".xlsx", ".xls"):
        raise InputError(f"{path} would be no workbook. End the name in .csv, .parquet or .geojson.")


def write_tables(tables: Tables, path: Path, site: Site) -> int:
    """In the format that the name ends in, and else as CSV. Gives the number of rows."""
    check_target(path, site)
    count = 0

    def prepared(table: pd.DataFrame) -> pd.DataFrame:
        nonlocal count
        count += len(table)
        return _with_degrees(table, site.tie) if site.tie else table

    with replacing(path) as draft:
        _WRITERS.get(path.suffix.lower(), _write_csv)(map(prepared, tables), draft)
    return count


def _table(positions: list[DevicePosition]) -> pd.DataFrame:
    fields = ["device", "time", *POSITION_COLUMNS]
    table = pd.DataFrame(map(attrgetter(*fields), positions), columns=fields)
    kinds = {name: _KINDS.get(name, "float64") for name in fields}
    return table.astype(kinds)


def _with_degrees(table: pd.DataFrame, tie: Tie) -> pd.DataFrame:
    x, y = (table[axis].astype(float) for axis in "xy")
    for origin in tie.floors:
        elsewhere = ~table["floor"].isin([origin.floor])
        x, y = x.where(elsewhere, x + origin.x), y.where(elsewhere, y + origin.y)
    longitude, latitude = tie.to_degrees(x, y)
    return table.assign(latitude=latitude.round(9), longitude=longitude.round(9))  # a tenth of a millimetre


def _write_csv(tables: Tables, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, table in enumerate(tables):
            as_text(table).to_csv(file, index=False, header=not number)


def _write_parquet(tables: Tables, path: Path) -> None:
    blocks = (
        pa.Table.from_pandas(
            table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "string")), preserve_index=False
        )
        for table in tables
    )
    first = next(blocks)
    schema = first.schema.with_metadata({**first.schema.metadata, FORMAT_KEY: str(DATASET_FORMAT)})
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for block in chain([first], blocks):
            writer.write_table(block)


def _write_geojson(tables: Tables, path: Path) -> None:
    """A point for each row, or no geometry for a row without a position. z is a property, being no altitude."""
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        separator = b"\n"
        for table in tables:
            for row in table.astype(object).where(table.notna(), None).to_dict("records"):
                at = [row.pop("longitude"), row.pop("latitude")]
                point = None if None in at else {"type": "Point", "coordinates": at}
                file.write(separator + msgspec.json.encode({"type": "Feature", "geometry": point, "properties": row}))
                separator = b",\n"
        file.write(b"\n]}\n")


_WRITERS: dict[str, Callable[[Tables, Path], None]] = {".parquet": _write_parquet, ".geojson": _write_geojson}
