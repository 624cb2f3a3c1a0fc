"""Tracks that come as JSON. A caller that follows a device sends each scan again in every window that holds it,
so a scan is remembered by its text, and is decoded and encoded once.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Annotated, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from radiofix.models.inference.card import Card
from radiofix.models.inference.encoding import displacements
from radiofix.models.inference.locator import BATCH, Locator
from radiofix.serving.http.bodies import decode_json
from radiofix.serving.positioning.locating.windows import Windows, recent_scans
from radiofix.types.scans import MAX_SCANS, MAX_TRACKS, Scan, unix_seconds

MAX_REMEMBERED_BYTES = 64 << 20  # for all models together: 45,000 scans of 37 readings among 220 anchors
PROBED = 4  # of a batch's tracks, to see whether they go on from earlier requests
_OVERHEAD_BYTES, _HASH_BYTES = 150, 100  # of the Python objects for a remembered scan, and for a hash in a set
_decode_scans = msgspec.json.Decoder(list[Scan]).decode


class RawTrack(Struct, gc=False):
    scans: Annotated[list[Raw], Meta(min_length=1, max_length=MAX_SCANS)]


class RawRequest(Struct, gc=False):
    tracks: Annotated[list[RawTrack], Meta(max_length=MAX_TRACKS)]


class EncodedScans(NamedTuple):
    codes: np.ndarray  # [N, D]
    time_s: np.ndarray  # [N], NaN where a scan has none
    moved_m: np.ndarray | None  # [N, 2]


def raw_tracks(body: bytes) -> list[RawTrack]:
    return decode_json(body, RawRequest).tracks


class JsonTracks:
    """Used on the event loop alone. A scan that is not usable raises msgspec's own error."""

    def __init__(self) -> None:
        # Records are bytes, since small objects that live long would scatter the decoder's own and slow it.
        self._records: WeakKeyDictionary[Locator, dict[bytes, bytes]] = WeakKeyDictionary()
        self._ends: set[int] = set()  # the hash of each track's last scan
        self._bytes = 0

    def windows(self, tracks: Sequence[RawTrack], locator: Locator) -> Iterator[Windows]:
        card = locator.card
        longest, _ = card.reach(True)
        for start in range(0, len(tracks), BATCH):
            part = [
                one.scans if len(one.scans) <= longest else _cut(one.scans, card)
                for one in tracks[start : start + BATCH]
            ]
            raw = [*chain.from_iterable(part)]
            scans = self._remembered(raw, locator) if self._go_on(part) else _encode(_decode(raw), locator)
            recent = recent_scans(np.array([*map(len, part)]), scans.time_s, scans.moved_m, card)
            yield recent.windows(scans.codes if recent.is_all else scans.codes[recent.rows])

    def _go_on(self, tracks: list[list[Raw]]) -> bool:
        """Whether they hold the ends of earlier ones. Remembering scans that never come again takes a third longer."""
        if self._bytes > MAX_REMEMBERED_BYTES:
            self._records.clear()
            self._ends, self._bytes = set(), 0
        ends, count = self._ends, len(self._ends)
        probed = tracks[:: -(-len(tracks) // PROBED)]
        go_on = any(hash(bytes(scan)) in ends for scans in probed for scan in reversed(scans))
        ends.update([hash(bytes(scans[-1])) for scans in tracks])
        self._bytes += (len(ends) - count) * _HASH_BYTES
        return go_on

    def _remembered(self, raw: list[Raw], locator: Locator) -> EncodedScans:
        texts, records = [*map(bytes, raw)], self._records.setdefault(locator, {})
        if new := [*{text: None for text in texts if text not in records}]:
            packed = _pack(_encode(_decode(new), locator))
            records.update(zip(new, packed, strict=True))
            self._bytes += sum(map(len, new)) + len(new) * (len(packed[0]) + _OVERHEAD_BYTES)
        return _unpack([records[text] for text in texts])


def _encode(scans: list[Scan], locator: Locator) -> EncodedScans:
    codes = locator.encode([scan.rssi for scan in scans], [scan.age_s for scan in scans])
    return EncodedScans(codes, _times_s(scans), displacements([scan.moved_m for scan in scans]))


@cache
def _record(code_width: int) -> np.dtype:
    return np.dtype([("time_s", "f8"), ("moved_m", "f8", (2,)), ("code", "f4", (code_width,))])


def _pack(scans: EncodedScans) -> list[bytes]:
    records = np.empty(len(scans.codes), _record(scans.codes.shape[1]))
    records["time_s"], records["code"] = scans.time_s, scans.codes
    records["moved_m"] = np.nan if scans.moved_m is None else scans.moved_m
    return records.view(f"V{records.itemsize}").tolist()


def _unpack(packed: list[bytes]) -> EncodedScans:
    records = np.frombuffer(b"".join(packed), _record((len(packed[0]) - _record(0).itemsize) // 4))
    moved_m = None if np.isnan(records["moved_m"]).all() else records["moved_m"]
    return EncodedScans(records["code"], records["time_s"], moved_m)


def _cut(texts: list[Raw], card: Card) -> list[Raw]:
    """A long track's scans that the model can use, so that no others are encoded."""
    scans = _decode(texts)
    moved_m = displacements([scan.moved_m for scan in scans])
    return [texts[row] for row in recent_scans(np.array([len(scans)]), _times_s(scans), moved_m, card).rows]


def _decode(texts: Sequence[bytes | Raw]) -> list[Scan]:
    return _decode_scans(b"[%s]" % b",".join(texts))


def _times_s(scans: list[Scan]) -> np.ndarray:
    return np.array([np.nan if scan.time is None else unix_seconds(scan.time) for scan in scans])
