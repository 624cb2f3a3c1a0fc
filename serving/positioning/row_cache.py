"""Stored scans as a model reads them, by `seq`. All models share one budget, and a miss only costs a read."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from itertools import count
from weakref import WeakKeyDictionary

import numpy as np

MAX_BYTES = 256 << 20
ENTRY_BYTES = 220  # Python's own share of each row


class RowCache:
    def __init__(self) -> None:
        self._rows: OrderedDict[int, tuple[int, bytes]] = OrderedDict()  # each with the number of its model
        self._numbers: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._counter, self._bytes = count(), 0

    def missing(self, model: object, seqs: Iterable[int]) -> set[int]:
        number, find, absent = self._number(model), self._rows.get, (-1, b"")
        return {seq for seq in seqs if find(seq, absent)[0] != number}

    def add(self, model: object, seqs: Iterable[int], rows: np.ndarray) -> None:
        number = self._number(model)
        for seq, row in zip(seqs, rows, strict=True):
            self._drop(seq)
            self._rows[seq] = number, row.tobytes()
        self._bytes += rows.nbytes + ENTRY_BYTES * len(rows)

    def take(self, seqs: Sequence[int], spent: Iterable[int]) -> np.ndarray:
        """The rows [N, D] of `seqs`. Then those in `spent` go, and the oldest while there are too many."""
        rows = np.frombuffer(b"".join([self._rows[seq][1] for seq in seqs]), np.float32).reshape(len(seqs), -1)
        for seq in spent:
            self._drop(seq)
        while self._bytes > MAX_BYTES:
            self._drop(next(iter(self._rows)))
        return rows

    def clear(self) -> None:
        self._rows, self._bytes = OrderedDict(), 0

    def _number(self, model: object) -> int:
        return self._numbers.setdefault(model, next(self._counter))

    def _drop(self, seq: int) -> None:
        if (entry := self._rows.pop(seq, None)) is not None:
            self._bytes -= len(entry[1]) + ENTRY_BYTES
