"""From scans as they are sent, `{anchor: dBm}`, to a model's codes. It runs for every reading of every request."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import repeat
from operator import iadd, itemgetter

import numpy as np

from radiofix.errors import InputError
from radiofix.models.inference.card import Card
from radiofix.models.readings import Readings
from radiofix.types.scans import MAX_NAME_CHARS, anchor_id
from radiofix.types.signals.binning import is_heard

MAX_SPELLING_CHARS = 1_000_000  # remembered in all; passing phones bring an endless supply of unknown ids
UNKNOWN = -1


def displacements(moved_m: Sequence[Sequence[float] | None]) -> np.ndarray | None:
    """[N, 2] with NaN for a scan that gives none, or None if no scan does."""
    return np.array([step or (np.nan, np.nan) for step in moved_m], float) if any(moved_m) else None


class ScanEncoder:
    """Gives one row for each scan, which depends on that scan alone. It is all zeros if no known anchor is heard."""

    def __init__(self, card: Card, codes: Callable[[Readings], np.ndarray]) -> None:
        self._codes = codes
        self._known = {anchor: column for column, anchor in enumerate(card.anchors)}
        self._known |= {new: self._known[old] for new, old in card.successors.items()}
        self._spellings: dict[str, int] = {}
        self._chars = 0

    def __call__(
        self, scans: Sequence[Mapping[str, float | None]], ages: Sequence[Mapping[str, float] | None] | None = None
    ) -> np.ndarray:
        return self._codes(self.readings(scans, ages))

    def readings(
        self, scans: Sequence[Mapping[str, float | None]], ages: Sequence[Mapping[str, float] | None] | None = None
    ) -> Readings:
        """Under the model's numbers for its anchors, without unknown anchors and placeholder values."""
        # Extending lists and packing them takes half the time of NumPy's own conversions.
        anchors: list[str] = reduce(iadd, scans, [])
        heard: list[float | None] = reduce(iadd, (scan.values() for scan in scans), [])
        try:
            rssi_dbm = np.frombuffer(struct.Struct(f"{len(heard)}d").pack(*heard))
        except struct.error:  # a null
            rssi_dbm = np.array(heard, float)
        column = np.frombuffer(struct.Struct(f"{len(anchors)}n").pack(*self._columns(anchors)), np.intp)
        age_s = None
        if ages and any(ages):
            of_scans = (map((age or {}).get, scan, repeat(0.0)) for scan, age in zip(scans, ages, strict=True))
            age_s = np.array(reduce(iadd, of_scans, []), np.float32)
        return _usable(np.array(list(map(len, scans)), np.intp), column, rssi_dbm, age_s)

    def from_columns(
        self,
        names: list[str],
        index: np.ndarray,
        rssi_dbm: np.ndarray,
        counts: np.ndarray,
        age_s: np.ndarray | None = None,
    ) -> np.ndarray:
        """`index` [R] is each reading's place in `names`, and `counts` [N] how many readings each scan has."""
        column = np.array(self._columns(names), np.intp).take(index)
        age_s = None if age_s is None else np.nan_to_num(age_s).astype(np.float32)
        return self._codes(_usable(counts.astype(np.intp), column, rssi_dbm, age_s))

    def _columns(self, anchors: list[str]) -> Sequence[int]:
        spellings = self._spellings  # another thread may put a fresh one in its place, but never empties it
        try:
            return itemgetter(*anchors)(spellings) if len(anchors) > 1 else [spellings[anchor] for anchor in anchors]
        except KeyError:
            for spelling in set(anchors).difference(spellings):
                if len(spelling) > MAX_NAME_CHARS:
                    raise InputError(f"An anchor's name has at most {MAX_NAME_CHARS} characters.") from None
                spellings[spelling] = self._known.get(anchor_id(spelling), UNKNOWN)
                self._chars += len(spelling)
        if self._chars > MAX_SPELLING_CHARS:
            self._spellings, self._chars = {}, 0
        return [spellings[anchor] for anchor in anchors]


def _usable(counts: np.ndarray, column: np.ndarray, rssi_dbm: np.ndarray, age_s: np.ndarray | None) -> Readings:
    return Readings(counts, column, rssi_dbm, age_s).where((column != UNKNOWN) & is_heard(rssi_dbm))
