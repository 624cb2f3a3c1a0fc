"""A site's datasets: immutable Parquet parts, listed by immutable manifests, of which one is current.

sites/SITE/parts/HASH.parquet     the tracks that one ingest added
sites/SITE/checks/HASH/           what the checks said of them
sites/SITE/datasets/HASH.json     a dataset, as the tracks in which it differs from the one before
sites/SITE/dataset.json           the current one, whole; written last, so an ingest that fails changes nothing
"""

import hashlib
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from radiofix.db.connections import opened
from radiofix.db.locks import lock
from radiofix.errors import NotFoundError, RefusedError
from radiofix.flows.datasets.parts import (
    DATASET_FORMAT,
    load_batches,
    load_readings,
    part_path,
    write_part,
)
from radiofix.flows.datasets.scans import choose_bin_s, to_tracks
from radiofix.flows.datasets.splits import STAY, WALK, Split, TrackRecord, new_tracks, with_splits
from radiofix.flows.readers.sequence import spans
from radiofix.models.tracks import Tracks
from radiofix.settings import Settings
from radiofix.store.files import Stamped, Stored, copy_files, read_document, remove_files, write_document
from radiofix.store.sites import Site, create_site, site_folder
from radiofix.store.surveys.data_docs import DATA_DOCS
from radiofix.store.surveys.visits import mark_excluded

HALF_LIFE_S = 120 * 86_400  # a track counts half as much as one surveyed this much later,
MAX_WEIGHT = 4  # but an old one still covers places that a new survey skips
LATER_SURVEY_S = 30 * 86_400
KEPT_DATA_DOCS = 20  # those of the latest ingests


class _Stamped(Stamped, frozen=True, kw_only=True):
    format_version: int = DATASET_FORMAT


class _Manifest(_Stamped, frozen=True):
    """One of the first format has no parent, and lists every track."""

    hash: str
    tracks: tuple[TrackRecord, ...]
    created_s: float
    parent: str = ""
    removed: tuple[str, ...] = ()


class Dataset(_Stamped, frozen=True):
    hash: str = ""
    tracks: tuple[TrackRecord, ...] = ()
    created_s: float = 0.0  # of the current dataset: when it last became so
    data_docs: tuple[str, ...] = ()  # the parts that still have theirs, oldest first

    @property
    def used(self) -> list[TrackRecord]:
        return [track for track in self.tracks if track.is_used]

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
    """An earlier dataset need not list the tracks that it did not use."""
    if (current := current_dataset(settings, site)).hash == digest:
        return current
    line = [read_document(manifest_path(settings, site, digest), _Manifest)]
    while line[-1].parent:
        line.append(read_document(manifest_path(settings, site, line[-1].parent), _Manifest))
    return _applied(line[::-1], Dataset())


def all_datasets(settings: Settings, site: str) -> list[Dataset]:
    """Oldest first."""
    manifests = (read_document(path, _Manifest) for path in site_folder(settings, site).glob("datasets/*.json"))
    datasets = {"": Dataset()}
    for manifest in sorted(manifests, key=lambda manifest: manifest.created_s):
        parent = datasets.get(manifest.parent) or load_dataset(settings, site, manifest.parent)
        datasets[manifest.hash] = _applied([manifest], parent)
    return list(datasets.values())[1:]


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
        if len({track.kind in (WALK, STAY) for track in (*before.used, *(track for track, _ in found))}) > 1:
            raise RefusedError(f"Surveys with and without coordinates cannot share the site {site.name!r}. Use two.")
        reasons = _suspects(settings, site.name, before, readings, found)
        found = [(msgspec.structs.replace(track, held=reasons.get(track.id, "")), rows) for track, rows in found]
        found = with_splits(found, before.tracks)
        part = _hash(track for track, _ in found)
        added = [msgspec.structs.replace(track, part=part) for track, _ in found]
        write_part(readings, found, part_path(settings, site.name, part))
        copy_files(report, checks_folder(settings, site.name, part))
        create_site(settings, site, exist_ok=True)
        by_age = sorted(before.tracks, key=lambda track: track.surveyed_s)
        data_docs = [*(before.data_docs or dict.fromkeys(track.part for track in by_age)), part]
        dataset = _make_current(settings, site.name, before, [*before.tracks, *added], data_docs[-KEPT_DATA_DOCS:])
        for expired in data_docs[:-KEPT_DATA_DOCS]:
            remove_files(checks_folder(settings, site.name, expired) / DATA_DOCS)
        return dataset, added


def change_tracks(settings: Settings, site: str, change: Callable[[list[TrackRecord]], list[TrackRecord]]) -> Dataset:
    """Make a new dataset current, of the same tracks with other marks."""
    with lock(settings, f"dataset-{site}"):
        before = current_dataset(settings, site)
        return _make_current(settings, site, before, change(list(before.tracks)), before.data_docs)


def exclude_tracks(settings: Settings, site: str, names: Sequence[str], undo: bool) -> tuple[Dataset, int]:
    """Leave tracks out of a new dataset, or take them back. Gives the dataset, and how many the names match.

    An excluded track keeps its split, and ingesting its file again does not bring it back.
    """
    dataset, matched = _mark(settings, site, names, excluded=not undo)
    with opened(settings) as database:
        mark_excluded(database, site, {track.visit for track in matched if track.visit}, not undo)
    return dataset, len(matched)


def accept_tracks(settings: Settings, site: str, names: Sequence[str]) -> tuple[Dataset, int]:
    """Put held tracks to use."""
    dataset, matched = _mark(settings, site, names, held="")
    return dataset, len(matched)


def load_splits(
    settings: Settings,
    site: str,
    dataset: Dataset,
    successors: Mapping[str, str] | None = None,
    weigh: bool = True,
    ignored: Collection[str] = (),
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
    tracks = to_tracks(readings, bin_s)[0].renamed(successors or {}).without_anchors(ignored)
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


def _mark(settings: Settings, site: str, names: Sequence[str], **marks: object) -> tuple[Dataset, set[TrackRecord]]:
    matched: set[TrackRecord] = set()

    def marked(tracks: list[TrackRecord]) -> list[TrackRecord]:
        for name in names:
            if not (found := {t for t in tracks if name in (t.id, t.origin, t.name, t.part, t.visit)}):
                raise NotFoundError(f"No track or survey is called {name!r}. See `radiofix datasets {site} --tracks`.")
            matched.update(found)
        return [msgspec.structs.replace(track, **marks) if track in matched else track for track in tracks]

    return change_tracks(settings, site, marked), matched


def _suspects(
    settings: Settings, site: str, before: Dataset, readings: pd.DataFrame, found: list[tuple[TrackRecord, slice]]
) -> dict[str, str]:
    from radiofix.flows.datasets.suspects import find_suspects, fingerprints  # only ingest need import scipy

    new = [track for track, _ in found]
    if new[0].kind not in (WALK, STAY):
        return {}
    rows = np.concatenate([np.arange(rows.start, rows.stop) for _, rows in found])
    fresh = readings if np.array_equal(rows, np.arange(len(readings))) else readings.take(rows)
    fresh = fresh.assign(track=np.arange(len(new)).repeat([track.readings for track in new]))
    parts = (
        fingerprints(table, [t.id for t in tracks], [t.group if t.kind == STAY else t.origin for t in tracks])
        for tracks, table in chain([(new, fresh)], load_batches(settings, site, before.used))
    )
    return find_suspects(parts, {track.id for track in new})


def _make_current(
    settings: Settings, site: str, before: Dataset, tracks: list[TrackRecord], data_docs: Sequence[str]
) -> Dataset:
    tracks = sorted(tracks, key=lambda track: track.id)
    digest = _hash(track for track in tracks if track.is_used)
    dataset = Dataset(digest, tuple(tracks), time.time(), tuple(data_docs))
    if not manifest_path(settings, site, digest).exists():
        were, are = set(before.used), {track.id for track in dataset.used}
        changed = tuple(track for track in dataset.used if track not in were)
        removed = tuple(track.id for track in before.used if track.id not in are)
        write_document(
            manifest_path(settings, site, digest), _Manifest(digest, changed, dataset.created_s, before.hash, removed)
        )
    write_document(site_folder(settings, site) / "dataset.json", dataset)
    return dataset


def _applied(manifests: Sequence[_Manifest], parent: Dataset) -> Dataset:
    tracks = {track.id: track for track in parent.tracks}
    for manifest in manifests:
        for removed in manifest.removed:
            del tracks[removed]
        tracks |= {track.id: track for track in manifest.tracks}
    return Dataset(manifests[-1].hash, tuple(tracks[name] for name in sorted(tracks)), manifests[-1].created_s)


def _hash(tracks: Iterable[TrackRecord]) -> str:
    return hashlib.sha256(" ".join(f"{track.content}:{track.split}" for track in tracks).encode()).hexdigest()[:16]
