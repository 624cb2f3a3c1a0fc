"""Tracks that come as JSON. A caller that follows a device sends each scan again in every window that holds it,
so a scan is remembered by its text, and is decoded and encoded once.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from msgspec import Meta, Struct

from radiofix.models.inference.encoding import displacements
from radiofix.models.inference.locator import BATCH, Locator
from radiofix.serving.http.bodies import decode_json
from radiofix.serving.positioning.locating.windows import Windows, recent_scans
from radiofix.types.scans import MAX_SCANS, MAX_TRACKS, LocateRequest, Scan, unix_seconds

MAX_REMEMBERED_BYTES = 64 << 20  # for all models together: 40,000 scans of a small site, 8,000 of a mall
_OVERHEAD_BYTES = 250  # of a remembered scan's Python objects


class RawTrack(Struct, gc=False):
    scans: Annotated[list[msgspec.Raw], Meta(min_length=1, max_length=MAX_SCANS)]


class RawRequest(Struct):
    tracks: Annotated[list[RawTrack], Meta(max_length=MAX_TRACKS)]


class SeenScan(Struct, gc=False, eq=False):
    text: bytes
    time_s: float  # NaN if it has none
    moved_m: tuple[float, float] | None
    scan: Scan | None  # until it is encoded
    code: bytes = b""


JsonTrack = list[SeenScan]
_decode_scans = msgspec.json.Decoder(list[Scan]).decode


class JsonTracks:
    """Used on the event loop alone."""

    def __init__(self) -> None:
        self._seen: WeakKeyDictionary[Locator, dict[bytes, SeenScan]] = WeakKeyDictionary()
        self._bytes = 0

    def decode(self, body: bytes, locator: Locator) -> list[JsonTrack]:
        seen = self._seen.get(locator, {})
        texts = [[*map(bytes, track.scans)] for track in decode_json(body, RawRequest).tracks]
        new: dict[bytes, SeenScan] = {}
        if unseen := [*{text: None for track in texts for text in track if text not in seen}]:
            try:
                scans = _decode_scans(b"[%s]" % b",".join(unseen))
            except (msgspec.DecodeError, UnicodeDecodeError):
                decode_json(body, LocateRequest)  # fails too, and says where in the whole body
                raise
            for text, scan in zip(unseen, scans, strict=True):
                time_s = math.nan if scan.time is None else unix_seconds(scan.time)
                new[text] = SeenScan(text, time_s, scan.moved_m, scan)
        return [[seen.get(text) or new[text] for text in track] for track in texts]

    def windows(self, tracks: Sequence[JsonTrack], locator: Locator) -> Iterator[Windows]:
        for start in range(0, len(tracks), BATCH):
            part = tracks[start : start + BATCH]
            scans = [*chain.from_iterable(part)]
            time_s, moved_m = np.array([one.time_s for one in scans]), displacements([one.moved_m for one in scans])
            recent = recent_scans(np.array([*map(len, part)]), time_s, moved_m, locator.card)
            used = [scans[row] for row in recent.rows.tolist()]
            self._encode({one: one.scan for one in used if one.scan}, locator)
            codes = np.frombuffer(b"".join([one.code for one in used]), np.float32)
            yield recent.windows(codes.reshape(len(used), -1))

    def _encode(self, scans: dict[SeenScan, Scan], locator: Locator) -> None:
        if not scans:
            return
        codes = locator.encode([scan.rssi for scan in scans.values()], [scan.age_s for scan in scans.values()])
        if self._bytes > MAX_REMEMBERED_BYTES:
            self._seen.clear()
            self._bytes = 0
        seen = self._seen.setdefault(locator, {})
        for one, code in zip(scans, codes, strict=True):
            one.scan, one.code = None, code.tobytes()
            seen[one.text] = one
            self._bytes += len(one.text) + len(one.code) + _OVERHEAD_BYTES
