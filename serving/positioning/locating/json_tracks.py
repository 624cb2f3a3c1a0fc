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
# Remembering a new scan takes a third longer than reading it. So if the memory fills before this share of the scans
# has come again, it rests for this many times the scans that filled it.
WORTHWHILE_SHARE, REST = 0.25, 20
_OVERHEAD_BYTES = 150  # of a remembered scan's Python objects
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
        self._bytes = self._scans = self._repeats = self._rest_scans = 0

    def windows(self, tracks: Sequence[RawTrack], locator: Locator) -> Iterator[Windows]:
        card = locator.card
        longest, _ = card.reach(True)
        for start in range(0, len(tracks), BATCH):
            part = [
                one.scans if len(one.scans) <= longest else _cut(one.scans, card)
                for one in tracks[start : start + BATCH]
            ]
            codes, time_s, moved_m = self._encoded([*chain.from_iterable(part)], locator)
            recent = recent_scans(np.array([*map(len, part)]), time_s, moved_m, card)
            yield recent.windows(codes if recent.is_all else codes[recent.rows])

    def _encoded(self, raw: list[Raw], locator: Locator) -> EncodedScans:
        if self._bytes > MAX_REMEMBERED_BYTES:
            self._rest_scans = REST * self._scans if self._repeats < WORTHWHILE_SHARE * self._scans else 0
            self._bytes = self._scans = self._repeats = 0
            self._records.clear()
        if self._rest_scans > 0:
            self._rest_scans -= len(raw)
            return _encode(_decode(raw), locator)
        texts, records = [*map(bytes, raw)], self._records.setdefault(locator, {})
        if new := [*{text: None for text in texts if text not in records}]:
            packed = _pack(_encode(_decode(new), locator))
            records.update(zip(new, packed, strict=True))
            self._bytes += sum(map(len, new)) + len(new) * (len(packed[0]) + _OVERHEAD_BYTES)
        self._scans += len(texts)
        self._repeats += len(texts) - len(new)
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
