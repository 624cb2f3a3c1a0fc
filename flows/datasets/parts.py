"""A part is the Parquet file that holds the tracks of one ingest. It never changes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from radiofix.errors import check_format
from radiofix.flows.datasets.rows import keep_rows
from radiofix.flows.datasets.splits import TrackRecord
from radiofix.flows.readers.layouts import MOVED
from radiofix.settings import Settings
from radiofix.store.files import Stored, on_disk, replacing
from radiofix.store.sites import site_folder

# Format 2 adds buildings, ages and displacement to the parts, and lists only what has changed in a manifest.
DATASET_FORMAT = 2
FORMAT_KEY = b"radiofix_format_version"
STORED = ["scan", "time_s", "device", "anchor", "rssi_dbm", "x", "y", "z", "floor", "zone", "building", "age_s", *MOVED]
LABEL = pa.dictionary(pa.int32(), pa.string())
BATCH_READINGS = 2_000_000
_SINCE_FORMAT_2 = pa.schema({"building": LABEL, **dict.fromkeys(["age_s", *MOVED], pa.float32())})


def part_path(settings: Settings, site: str, part: str) -> Stored:
    return site_folder(settings, site) / "parts" / f"{part}.parquet"


def write_part(readings: pd.DataFrame, found: Sequence[tuple[TrackRecord, slice]], path: Stored) -> None:
    found = sorted(found, key=lambda pair: pair[1].start)
    track = np.full(len(readings), -1, np.int32)
    for number, (_, rows) in enumerate(found):
        track[rows] = number
    ids = pd.Categorical.from_codes(track, [record.id for record, _ in found])
    table = pa.Table.from_pandas(readings[STORED].assign(track=ids), preserve_index=False)
    # One type for every label column, whatever its number of labels, so that parts can be joined.
    fields = [field.with_type(LABEL) if pa.types.is_dictionary(field.type) else field for field in table.schema]
    table = table.cast(pa.schema(fields, {FORMAT_KEY: str(DATASET_FORMAT)}))
    with replacing(path) as draft:
        pq.write_table(table if (track >= 0).all() else table.filter(track >= 0), draft, compression="zstd")


def load_readings(settings: Settings, site: str, tracks: Sequence[TrackRecord]) -> pd.DataFrame:
    """The readings of these tracks, numbered in the order given, without the rows that were dropped from them."""
    tables = []
    for part in sorted({track.part for track in tracks}):
        with on_disk(part_path(settings, site, part)) as path:
            check_format(int(pq.read_schema(path).metadata[FORMAT_KEY]), path, DATASET_FORMAT)
            tables.append(pq.read_table(path, filters=[("track", "in", [t.id for t in tracks if t.part == part])]))
    table = pa.concat_tables([*tables, _SINCE_FORMAT_2.empty_table()], promote_options="default")
    readings = table.to_pandas(split_blocks=True)
    readings["track"] = readings["track"].cat.set_categories([track.id for track in tracks]).cat.codes
    readings = readings.sort_values("track", kind="stable", ignore_index=True)
    if any(track.dropped for track in tracks):
        readings = keep_rows(readings, np.concatenate([track.kept_rows() for track in tracks]))
    if any(track.renamed_zones for track in tracks):
        readings["zone"] = _renamed_zones(readings, tracks)
    anchors = readings["anchor"].cat.remove_unused_categories()
    readings["anchor"] = anchors.cat.reorder_categories(sorted(anchors.cat.categories))
    return readings


def load_batches(
    settings: Settings, site: str, tracks: Sequence[TrackRecord]
) -> Iterator[tuple[list[TrackRecord], pd.DataFrame]]:
    """Some tracks at a time with their readings, so that a large dataset is never in memory whole."""
    tracks = sorted(tracks, key=lambda track: track.part)
    batch = np.cumsum([track.readings for track in tracks]) // BATCH_READINGS
    for number in np.unique(batch):
        some = [tracks[at] for at in np.flatnonzero(batch == number)]
        yield some, load_readings(settings, site, some)


def _renamed_zones(readings: pd.DataFrame, tracks: Sequence[TrackRecord]) -> pd.Series:
    zones = readings["zone"].astype(object)
    for renamings in {track.renamed_zones for track in tracks}:
        rows = readings["track"].isin([at for at, track in enumerate(tracks) if track.renamed_zones == renamings])
        for old, new in renamings:
            zones[rows & (zones == old)] = new
    return zones.astype("category")
