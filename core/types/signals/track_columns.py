"""The columnar body of /locate: the same tracks as the JSON has, as arrays that a server need not take apart."""

import math
import struct
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Annotated

from msgspec import Meta, Struct

from radiofix.types.scans import MAX_NAME_CHARS, Track, unix_seconds

COLUMNS_MEDIA = "application/msgpack"
MAX_NAMES = 200_000  # in one request


class TrackColumns(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Each `bytes` is a little-endian array. Tracks follow one another, and so do their scans and their readings."""

    anchors: Annotated[list[Annotated[str, Meta(max_length=MAX_NAME_CHARS)]], Meta(max_length=MAX_NAMES)]
    scan_counts: bytes  # uint32 for each track
    reading_counts: bytes  # uint32 for each scan
    anchor: bytes  # uint32 for each reading: its place in `anchors`
    rssi: bytes  # float32 for each reading
    time: bytes | None = None  # float64 for each scan; NaN for none
    age_s: bytes | None = None  # float32 for each reading
    moved_m: bytes | None = None  # two float64 for each scan; NaN for none


def to_columns(tracks: Sequence[Track]) -> TrackColumns | None:
    """None if a value does not fit, such as a null. JSON can say anything, and the server names what is wrong."""
    scans = [scan for track in tracks for scan in track.scans]
    heard = [*chain.from_iterable(scan.rssi for scan in scans)]
    place = {anchor: number for number, anchor in enumerate(dict.fromkeys(heard))}
    try:
        columns = TrackColumns(
            anchors=[str(anchor) for anchor in place],
            scan_counts=_pack("I", [len(track.scans) for track in tracks]),
            reading_counts=_pack("I", [len(scan.rssi) for scan in scans]),
            anchor=_pack("I", [*map(place.get, heard)]),
            rssi=_pack("f", [*chain.from_iterable(scan.rssi.values() for scan in scans)]),
            time=_pack("d", [math.nan if scan.time is None else unix_seconds(scan.time) for scan in scans]),
        )
        if any(scan.age_s for scan in scans):
            ages = (map((scan.age_s or {}).get, scan.rssi, repeat(0.0)) for scan in scans)
            columns.age_s = _pack("f", [*chain.from_iterable(ages)])
        if any(scan.moved_m is not None for scan in scans):
            steps = ((math.nan, math.nan) if scan.moved_m is None else scan.moved_m for scan in scans)
            columns.moved_m = _pack("d", [*chain.from_iterable(steps)])
    except (struct.error, OverflowError):
        return None
    return columns


def _pack(code: str, values: Sequence[object]) -> bytes:
    return struct.Struct(f"<{len(values)}{code}").pack(*values)
