"""From scans as they are sent, `{anchor: dBm}`, to a model's input rows. It runs for every reading of every request."""

import struct
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import iadd, itemgetter

import numpy as np

from radiofix.models.inference.card import Card
from radiofix.types.scans import RSSI_CEILING_DBM, RSSI_FLOOR_DBM, anchor_id

MAX_SPELLING_CHARS = 1_000_000  # remembered in all; passing phones bring an endless supply of unknown ids


class ScanEncoder:
    def __init__(self, card: Card) -> None:
        self._spare = len(card.anchors)  # the column that unknown anchors share
        self._known = {anchor: column for column, anchor in enumerate(card.anchors)}
        self._known |= {new: self._known[old] for new, old in card.successors.items()}
        self._spellings: dict[str, int] = {}
        self._chars = 0

    def __call__(self, scans: Sequence[Mapping[str, float | None]]) -> np.ndarray:
        """Rows [N, A], without unknown anchors and placeholder values."""
        # Extending lists and packing them takes half the time of NumPy's own conversions.
        anchors: list[str] = reduce(iadd, scans, [])
        heard: list[float | None] = reduce(iadd, (scan.values() for scan in scans), [])
        try:
            values = np.frombuffer(struct.Struct(f"{len(heard)}d").pack(*heard))
        except struct.error:  # a null
            values = np.array(heard, float)
        width = self._spare + 1
        cells = np.arange(0, len(scans) * width, width).repeat(list(map(len, scans)))
        cells += np.frombuffer(struct.Struct(f"{len(anchors)}n").pack(*self._columns(anchors)), np.intp)
        unusable = np.flatnonzero(~((values > RSSI_FLOOR_DBM) & (values < RSSI_CEILING_DBM)))
        cells[unusable] = self._spare
        rows = np.zeros(len(scans) * width, np.float32)
        with np.errstate(over="ignore"):  # a placeholder may be too large for a float32
            rows[cells] = values.astype(np.float32)
        return rows.reshape(len(scans), width)[:, :-1]

    def _columns(self, anchors: list[str]) -> Sequence[int]:
        spellings = self._spellings  # another thread may put a fresh one in its place, but never empties it
        try:
            return itemgetter(*anchors)(spellings) if len(anchors) > 1 else [spellings[anchor] for anchor in anchors]
        except KeyError:
            for spelling in set(anchors).difference(spellings):
                spellings[spelling] = self._known.get(anchor_id(spelling), self._spare)
                self._chars += len(spelling)
        if self._chars > MAX_SPELLING_CHARS:
            self._spellings, self._chars = {}, 0
        return [spellings[anchor] for anchor in anchors]
