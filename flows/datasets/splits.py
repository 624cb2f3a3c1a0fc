"""Gives each new track its identity and its split, for good."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import pandas as pd

from radiofix.flows.readers.layouts import LOOSE, MOVED
from radiofix.flows.readers.sequence import run_starts, spans
from radiofix.flows.readers.times import EARLIEST_UNIX_S
from radiofix.types.visits import UPLOAD_PREFIX

Split = Literal["train", "validation", "gate"]
WALK, STAY = "walk", "stay"
MIN_GROUPS = 6  # with fewer walks and points than this, holding out two whole ones would leave too little
HASHED_ROWS = 50_000  # at a time
PIECES = 10
MIN_PIECE_MOMENTS = 8
_HELD_OUT_TURNS: dict[int, Split] = {0: "validation", 1: "gate"}


class TrackRecord(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # a hash of the readings; "hash-N" for piece N of a track that was cut
    name: str
    kind: str  # WALK, STAY, or "zone NAME" for a stay without coordinates; each kind is split on its own
    group: str  # tracks of one group share a split: all stays in one cubic metre are a group
    readings: int
    surveyed_s: float  # its time, or that of its ingest if its clock is not the calendar's
    excluded: bool = False
    split: Split = "train"
    part: str = ""  # the Parquet file that holds it
    held: str = ""  # why it is kept out of use until a person accepts it
    dropped: tuple[tuple[int, int], ...] = ()  # ranges of its rows that are excluded
    renamed_zones: tuple[
        tuple[str, str | None], ...
    ] = ()  # a zone's name in the part and now, in order; None is no zone

    @property
    def is_used(self) -> bool:
        return not (self.excluded or self.held or self.dropped == ((0, self.readings),))

    @property
    def origin(self) -> str:
        """The id of the whole track, of which this may be a piece."""
        return self.id.partition("-")[0]

    @property
    def content(self) -> str:
        """Changes whenever what a model would learn from this track does."""
        return f"{self.id}{self.dropped or ''}{self.renamed_zones or ''}"

    @property
    def visit(self) -> str | None:
        """The id of the visit that it was uploaded as, with which its name ends."""
        return self.name.rpartition(" ")[2] if self.name.startswith(UPLOAD_PREFIX) else None

    def kept_rows(self) -> np.ndarray:
        kept = np.ones(self.readings, bool)
        for start, stop in self.dropped:
            kept[start:stop] = False
        return kept


def new_tracks(readings: pd.DataFrame, known: Sequence[TrackRecord]) -> list[tuple[TrackRecord, slice]]:
    """The tracks of `readings` that are not yet known, each with its rows, in the order of their ids."""
    describe = _Describer(readings)
    tracks = sorted(_unknown(readings, known, describe).values(), key=lambda pair: pair[0].id)
    few = len({track.group for track in (*known, *(track for track, _ in tracks))}) < MIN_GROUPS
    pieces = []
    for track, rows in tracks:
        if track.kind == STAY or (track.kind == WALK and not few):
            pieces.append((track, rows))
        else:
            pieces += [(describe(f"{track.id}-{n}", part), part) for n, part in enumerate(describe.pieces(rows))]
    return with_splits(pieces, known)


def with_splits(
    found: Sequence[tuple[TrackRecord, slice]], known: Sequence[TrackRecord]
) -> list[tuple[TrackRecord, slice]]:
    """A held track takes no turn, so that validation and the gate get tracks that they can use."""
    splits = _assign([track for track, _ in found if not track.held], known)
    return [(msgspec.structs.replace(track, split=splits.get(track.group, "train")), rows) for track, rows in found]


def _unknown(
    readings: pd.DataFrame, known: Sequence[TrackRecord], describe: "_Describer"
) -> dict[str, tuple[TrackRecord, slice]]:
    """Of a file that has grown, only the new end counts. Or the same scans could both train a model and judge it."""
    identify = _identifier(readings)
    pieces: dict[str, list[TrackRecord]] = defaultdict(list)
    for track in known:
        pieces[track.origin].append(track)
    lengths: dict[tuple[str, str], set[int]] = defaultdict(set)
    for parts in pieces.values():
        lengths[_source(parts[0])].add(sum(part.readings for part in parts))

    found = {}
    for rows in spans(readings["track"].to_numpy()):
        before: list[TrackRecord] = []
        while (digest := identify(rows)) not in pieces:
            track = describe(digest, rows)
            starts = (slice(rows.start, rows.start + n) for n in lengths[_source(track)] if n < track.readings)
            if (start := next((start for start in starts if identify(start) in pieces), None)) is None:
                goes_on = len(before) == 1 and before[0].kind == track.kind == WALK
                found[digest] = msgspec.structs.replace(track, group=before[0].group) if goes_on else track, rows
                break
            before, rows = pieces[identify(start)], slice(start.stop, rows.stop)
    return found


def _source(track: TrackRecord) -> tuple[str, str]:
    return track.name, track.group if track.kind == STAY else ""


def _assign(new: Sequence[TrackRecord], known: Sequence[TrackRecord]) -> dict[str, Split]:
    """Of every ten groups of a kind, one validates and one gates. The first three already fill all three splits.

    A held-out split whose tracks have all been excluded gets the next group.
    """
    emptied = sorted({t.split for t in known} - {t.split for t in known if t.is_used} - {"train"})
    splits = {track.group: track.split for track in known}
    counts = Counter(kind for kind, _ in {(track.kind, track.group) for track in known})
    for track in sorted(new, key=lambda track: hashlib.sha256(track.group.encode()).digest()):
        if track.group not in splits:
            count = counts[track.kind]
            turn = count - 1 if count < 10 else count % 10 - 8
            splits[track.group] = _HELD_OUT_TURNS.get(turn, "train")
            counts[track.kind] += 1
            if emptied and splits[track.group] == "train":
                splits[track.group] = emptied.pop()
    return splits


def _identifier(readings: pd.DataFrame) -> Callable[[slice], str]:
    """A track's identity: a hash of what was heard where and when, however the file spelled it.

    The building is no part of it, so that a file keeps the tracks that it had in datasets of the first format.
    """
    measured = [readings[name].to_numpy() for name in ("age_s", *MOVED)]
    numbers = [readings[name].to_numpy() for name in ("time_s", "rssi_dbm", "x", "y", "z", "floor")]
    labels = [
        (
            np.array([*(int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) for text in column.categories), -1]),
            column.codes,
        )
        for column in (readings["anchor"].array, readings["zone"].array)
    ]

    def identify(rows: slice) -> str:
        digest = hashlib.sha256()
        for start in range(rows.start, rows.stop, HASHED_ROWS):
            part = slice(start, min(start + HASHED_ROWS, rows.stop))
            given = [column for column in measured if not np.isnan(column[part]).all()]
            values = np.column_stack([column[part] for column in (*numbers, *given)]).round(4) + 0.0  # no negative zero
            names = [as_numbers[codes[part]] for as_numbers, codes in labels]
            digest.update(np.column_stack([np.nan_to_num(values, nan=np.inf), *names]).tobytes())
        return digest.hexdigest()[:16]

    return identify


class _Describer:
    def __init__(self, readings: pd.DataFrame) -> None:
        self.xyz_m = [readings[axis].to_numpy() for axis in "xyz"]
        self.floor, self.zone = readings["floor"].to_numpy(), readings["zone"].array
        self.names = [readings[name].array for name in ("source", "device", "label")]
        self.scan, self.time_s, self.now_s = readings["scan"].to_numpy(), readings["time_s"].to_numpy(), time.time()

    def __call__(self, track_id: str, rows: slice) -> TrackRecord:
        source, *others = (column[rows.start] for column in self.names)
        name = " ".join([Path(source).name, *(other for other in others if isinstance(other, str))])
        xyz_m = np.nan_to_num(np.column_stack([axis[rows] for axis in self.xyz_m]))
        if np.isnan(self.xyz_m[0][rows.start]):
            kind, group = f"zone {self.zone[rows.start]}", track_id
        elif np.ptp(xyz_m, axis=0).max() > 0.01:
            kind, group = WALK, track_id
        else:
            kind, group = STAY, f"{np.floor(xyz_m[0]).astype(int).tolist()} {self.floor[rows.start]}"
        time_s = float(self.time_s[rows.start])
        return TrackRecord(
            id=track_id,
            name=name,
            kind=kind,
            group=group,
            readings=rows.stop - rows.start,
            surveyed_s=time_s if EARLIEST_UNIX_S < time_s < self.now_s else self.now_s,
        )

    def pieces(self, rows: slice) -> Iterator[slice]:
        """Stretches of a track, so that a single walk, or a single stay in a room, can fill three splits."""
        by_zone = np.isnan(self.xyz_m[0][rows.start])
        for run in spans(self.zone.codes[rows]) if by_zone else [slice(0, rows.stop - rows.start)]:
            start, stop = rows.start + run.start, rows.start + run.stop
            moment = self.time_s[start:stop] // 1 if self.scan[start] == LOOSE else self.scan[start:stop]
            moments = start + np.flatnonzero(run_starts(moment))
            count = int(np.clip(len(moments) // MIN_PIECE_MOMENTS, min(3, len(moments)) if by_zone else 1, PIECES))
            edges = [int(part[0]) for part in np.array_split(moments, count)]
            yield from (slice(a, b) for a, b in zip(edges, [*edges[1:], stop], strict=True))
