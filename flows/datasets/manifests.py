"""A site's datasets: immutable Parquet parts, listed by immutable manifests, of which one is current.

sites/SITE/parts/HASH.parquet     the tracks that one ingest added
sites/SITE/checks/HASH/           what the checks said of them
sites/SITE/datasets/HASH.json     a dataset: its tracks and their splits
sites/SITE/dataset.json           the current one; written last, so an ingest that fails changes nothing
"""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from radiofix.db.locks import lock
from radiofix.errors import NotFoundError, RefusedError
from radiofix.flows.datasets.scans import choose_bin_s, to_tracks
from radiofix.flows.datasets.splits import STAY, WALK, Split, TrackRecord, new_tracks
from radiofix.flows.readers.layouts import MOVED
from radiofix.flows.readers.sequence import spans
from radiofix.models.tracks import Tracks
from radiofix.settings import Settings
from radiofix.store.files import (
    FORMAT_VERSION,
    Stamped,
    Stored,
    check_format,
    copy_files,
    on_disk,
    read_document,
    replacing,
    write_document,
)
from radiofix.store.sites import Site, save_site, site_exists, site_folder

STORED = ["scan", "time_s", "device", "anchor", "rssi_dbm", "x", "y", "z", "floor", "zone", "building", "age_s", *MOVED]
LABEL = pa.dictionary(pa.int32(), pa.string())
FORMAT_KEY = b"radiofix_format_version"
HALF_LIFE_S = 120 * 86_400  # a track counts half as much as one surveyed this much later,
MAX_WEIGHT = 4  # but an old one still covers places that a new survey skips
LATER_SURVEY_S = 30 * 86_400


class Dataset(Stamped, frozen=True):
    hash: str = ""
    tracks: tuple[TrackRecord, ...] = ()
    created_s: float = 0.0

    @property
    def used(self) -> list[TrackRecord]:
        return [track for track in self.tracks if not track.excluded]

    @property
    def parts(self) -> list[str]:
        return sorted({track.part for track in self.used})

    def split(self, split: Split) -> list[TrackRecord]:
        """A split's tracks. Where it has real walks, they alone judge, along with stays from a later survey."""
        tracks = [track for track in self.used if track.split == split]
        walked_s = [track.surveyed_s for track in tracks if track.kind == WALK]
        if split == "train" or not walked_s:
            return tracks
        return [track for track in tracks if track.kind == WALK or track.surveyed_s > max(walked_s) + LATER_SURVEY_S]

    @staticmethod
    def weights(tracks: Sequence[TrackRecord]) -> np.ndarray:
        """How many times each of these tracks counts: 1 for the oldest of them, and up to MAX_WEIGHT for newer ones."""
        surveyed_s = np.array([track.surveyed_s for track in tracks])
        share = np.maximum(0.5 ** ((surveyed_s.max() - surveyed_s) / HALF_LIFE_S), 1 / MAX_WEIGHT)
        return np.round(share / share.min()).astype(int)


@dataclass(frozen=True)
class Splits:
    train: Tracks
    validation: Tracks
    gate: Tracks
    bin_s: float


def current_dataset(settings: Settings, site: str) -> Dataset:
    path = site_folder(settings, site) / "dataset.json"
    return read_document(path, Dataset) if path.exists() else Dataset()


def manifest_path(settings: Settings, site: str, digest: str) -> Stored:
    return site_folder(settings, site) / "datasets" / f"{digest}.json"


def load_dataset(settings: Settings, site: str, digest: str) -> Dataset:
    return read_document(manifest_path(settings, site, digest), Dataset)


def all_datasets(settings: Settings, site: str) -> list[Dataset]:
    paths = site_folder(settings, site).glob("datasets/*.json")
    return sorted((read_document(path, Dataset) for path in paths), key=lambda dataset: dataset.created_s)


def checks_folder(settings: Settings, site: str, part: str) -> Stored:
    return site_folder(settings, site) / "checks" / part


def add_tracks(
    settings: Settings, site: Site, readings: pd.DataFrame, report: Path
) -> tuple[Dataset, list[TrackRecord]]:
    """Store the tracks that the site lacks, with the checks' report. Gives the dataset and what is new in it."""
    with lock(settings, f"dataset-{site.name}"):
        before = current_dataset(settings, site.name)
        found = new_tracks(readings, before.tracks)
        if not found:
            return before, []
        part = _hash(track for track, _ in found)
        added = [msgspec.structs.replace(track, part=part) for track, _ in found]
        if len({track.kind in (WALK, STAY) for track in (*before.used, *added)}) > 1:
            raise RefusedError(f"Surveys with and without coordinates cannot share the site {site.name!r}. Use two.")
        _write_part(readings, found, site_folder(settings, site.name) / "parts" / f"{part}.parquet")
        copy_files(report, checks_folder(settings, site.name, part))
        if not site_exists(settings, site.name):
            save_site(settings, site)
        return _make_current(settings, site.name, [*before.tracks, *added]), added


def exclude_tracks(settings: Settings, site: str, names: Sequence[str], undo: bool) -> tuple[Dataset, int]:
    """Leave tracks out of a new dataset, or take them back. Gives the dataset, and how many the names match.

    An excluded track keeps its split, and ingesting its file again does not bring it back.
    """
    with lock(settings, f"dataset-{site}"):
        tracks, matched = current_dataset(settings, site).tracks, set()
        for name in names:
            found = {t.id for t in tracks if name in (t.id, t.id.partition("-")[0], t.name, t.part)}
            if not found:
                raise NotFoundError(f"No track or survey is called {name!r}. See `radiofix datasets {site} --tracks`.")
            matched |= found
        changed = [msgspec.structs.replace(t, excluded=not undo) if t.id in matched else t for t in tracks]
        return _make_current(settings, site, changed), len(matched)


def load_readings(settings: Settings, site: str, tracks: Sequence[TrackRecord]) -> pd.DataFrame:
    """The readings of these tracks, numbered in the order given."""
    tables = []
    for part in sorted({track.part for track in tracks}):
        with on_disk(site_folder(settings, site) / "parts" / f"{part}.parquet") as path:
            check_format(int(pq.read_schema(path).metadata[FORMAT_KEY]), path)
            tables.append(pq.read_table(path, filters=[("track", "in", [t.id for t in tracks if t.part == part])]))
    # Parts of the first format lack the later columns.
    tables.append(pa.schema({"building": LABEL, **dict.fromkeys(["age_s", *MOVED], pa.float32())}).empty_table())
    readings = pa.concat_tables(tables, promote_options="default").to_pandas(split_blocks=True)
    readings["track"] = readings["track"].cat.set_categories([track.id for track in tracks]).cat.codes
    anchors = readings["anchor"].cat.remove_unused_categories()
    readings["anchor"] = anchors.cat.reorder_categories(sorted(anchors.cat.categories))
    return readings.sort_values("track", kind="stable", ignore_index=True)


def load_splits(
    settings: Settings, site: str, dataset: Dataset, successors: Mapping[str, str] | None = None, weigh: bool = True
) -> Splits:
    """With `weigh`, newer training tracks are repeated, which makes them count for more in every method alike."""
    chosen = [dataset.split(split) for split in ("train", "validation", "gate")]
    if not all(chosen):
        if emptied := {track.split for track in dataset.tracks} - {track.split for track in dataset.used}:
            raise RefusedError(
                f"Every {' and '.join(sorted(emptied))} track of {site!r} is excluded. Ingest another survey, or take "
                "one back with `radiofix exclude --undo`."
            )
        raise RefusedError(
            f"The survey of {site!r} is too small to train on, with {len({track.group for track in dataset.used})} "
            "walks and points: training, validation and the gate each need their own. Add more with `radiofix ingest`."
        )
    readings = load_readings(settings, site, [track for tracks in chosen for track in tracks])
    bin_s = choose_bin_s(readings)
    tracks = to_tracks(readings, bin_s)[0].renamed(successors or {})
    split = np.repeat(range(3), [len(tracks) for tracks in chosen])[tracks.track]
    train = tracks.take(split == 0)
    return Splits(
        _repeated(train, dataset.weights(chosen[0])) if weigh else train,
        tracks.take(split == 1),
        tracks.take(split == 2),
        bin_s,
    )


def _repeated(tracks: Tracks, times: np.ndarray) -> Tracks:
    if times.max() == 1:
        return tracks
    copies = [
        np.arange(rows.start, rows.stop) for rows, n in zip(spans(tracks.track), times, strict=True) for _ in range(n)
    ]
    return replace(tracks.take(np.concatenate(copies)), track=np.arange(len(copies)).repeat(list(map(len, copies))))


def _make_current(settings: Settings, site: str, tracks: list[TrackRecord]) -> Dataset:
    tracks = sorted(tracks, key=lambda track: track.id)
    dataset = Dataset(_hash(track for track in tracks if not track.excluded), tuple(tracks), time.time())
    if not manifest_path(settings, site, dataset.hash).exists():
        write_document(manifest_path(settings, site, dataset.hash), dataset)
    write_document(site_folder(settings, site) / "dataset.json", dataset)
    return dataset


def _hash(tracks: Iterable[TrackRecord]) -> str:
    return hashlib.sha256(" ".join(f"{track.id}:{track.split}" for track in tracks).encode()).hexdigest()[:16]


def _write_part(readings: pd.DataFrame, found: list[tuple[TrackRecord, slice]], path: Stored) -> None:
    found = sorted(found, key=lambda pair: pair[1].start)
    track = np.full(len(readings), -1, np.int32)
    for number, (_, rows) in enumerate(found):
        track[rows] = number
    ids = pd.Categorical.from_codes(track, [record.id for record, _ in found])
    table = pa.Table.from_pandas(readings[STORED].assign(track=ids), preserve_index=False)
    # One type for every label column, whatever its number of labels, so that parts can be joined.
    fields = [field.with_type(LABEL) if pa.types.is_dictionary(field.type) else field for field in table.schema]
    table = table.cast(pa.schema(fields, {FORMAT_KEY: str(FORMAT_VERSION)}))
    with replacing(path) as draft:
        pq.write_table(table if (track >= 0).all() else table.filter(track >= 0), draft, compression="zstd")
