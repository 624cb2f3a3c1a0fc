"""Tracks that come as JSON. A caller that follows a device sends each scan again in every window that holds it,
so a scan is remembered by its text, and is decoded and encoded once.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Annotated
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
_OVERHEAD_BYTES = 150  # of a remembered scan's Python objects
_decode_scans = msgspec.json.Decoder(list[Scan]).decode


class RawTrack(Struct, gc=False):
    scans: Annotated[list[Raw], Meta(min_length=1, max_length=MAX_SCANS)]


class RawRequest(Struct, gc=False):
    tracks: Annotated[list[RawTrack], Meta(max_length=MAX_TRACKS)]


def raw_tracks(body: bytes) -> list[RawTrack]:
    return decode_json(body, RawRequest).tracks


class JsonTracks:
    """Used on the event loop alone. A scan that is not usable raises msgspec's own error."""

    def __init__(self) -> None:
        # Records are bytes, since small objects that live long would scatter the decoder's own and slow it.
        self._records: WeakKeyDictionary[Locator, dict[bytes, bytes]] = WeakKeyDictionary()
        self._bytes = 0

    def windows(self, tracks: Sequence[RawTrack], locator: Locator) -> Iterator[Windows]:
        card = locator.card
        longest, _ = card.reach(True)
        for start in range(0, len(tracks), BATCH):
            part = [
                one.scans if len(one.scans) <= longest else _cut(one.scans, card)
                for one in tracks[start : start + BATCH]
            ]
            scans = self._encoded([*map(bytes, chain.from_iterable(part))], locator)
            moved_m = None if np.isnan(scans["moved_m"]).all() else scans["moved_m"]
            recent = recent_scans(np.array([*map(len, part)]), scans["time_s"], moved_m, card)
            yield recent.windows(scans["code"] if recent.is_all else scans["code"][recent.rows])

    def _encoded(self, texts: list[bytes], locator: Locator) -> np.ndarray:
        if self._bytes > MAX_REMEMBERED_BYTES:
            self._records.clear()
            self._bytes = 0
        records = self._records.setdefault(locator, {})
        if new := [*{text: None for text in texts if text not in records}]:
            encoded = _encode(_decode(new), locator)
            records.update(zip(new, encoded.view(f"V{encoded.itemsize}").tolist(), strict=True))
            self._bytes += sum(map(len, new)) + encoded.nbytes + len(new) * _OVERHEAD_BYTES
        joined = b"".join([records[text] for text in texts])
        return np.frombuffer(joined, _record((len(joined) // len(texts) - _record(0).itemsize) // 4))


@cache
def _record(code_width: int) -> np.dtype:
    return np.dtype([("time_s", "f8"), ("moved_m", "f8", (2,)), ("code", "f4", (code_width,))])


def _encode(scans: list[Scan], locator: Locator) -> np.ndarray:
    codes = locator.encode([scan.rssi for scan in scans], [scan.age_s for scan in scans])
    moved_m = displacements([scan.moved_m for scan in scans])
    records = np.empty(len(scans), _record(codes.shape[1]))
    records["time_s"], records["code"] = _times_s(scans), codes
    records["moved_m"] = np.nan if moved_m is None else moved_m
    return records


def _cut(texts: list[Raw], card: Card) -> list[Raw]:
    """A long track's scans that the model can use, so that no others are encoded."""
    scans = _decode(texts)
    moved_m = displacements([scan.moved_m for scan in scans])
    return [texts[row] for row in recent_scans(np.array([len(scans)]), _times_s(scans), moved_m, card).rows]


def _decode(texts: Sequence[bytes | Raw]) -> list[Scan]:
    return _decode_scans(b"[%s]" % b",".join(texts))


def _times_s(scans: list[Scan]) -> np.ndarray:
    return np.array([np.nan if scan.time is None else unix_seconds(scan.time) for scan in scans])
