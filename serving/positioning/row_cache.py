"""Stored scans as their site's model reads them, by `seq`. All sites share one budget, and a miss only costs a read."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

import numpy as np

from radiofix.models.inference.encoding import ScanEncoder

MAX_BYTES = 256 << 20
ENTRY_BYTES = 170  # Python's own share of each row


class RowCache:
    def __init__(self) -> None:
        self._rows: OrderedDict[int, bytes] = OrderedDict()
        self._encoders: dict[str, ScanEncoder] = {}
        self._bytes = 0

    def missing(self, site: str, encoder: ScanEncoder, seqs: Iterable[int]) -> set[int]:
        if self._encoders.setdefault(site, encoder) is not encoder:  # a new model has other columns
            self.clear()
            self._encoders[site] = encoder
        return {seq for seq in seqs if seq not in self._rows}

    def add(self, seqs: Iterable[int], rows: np.ndarray) -> None:
        self._rows.update(zip(seqs, map(np.ndarray.tobytes, rows), strict=True))
        self._bytes += rows.nbytes + ENTRY_BYTES * len(rows)

    def take(self, seqs: Sequence[int], spent: Iterable[int]) -> np.ndarray:
        """The rows [N, A] of `seqs`. Then those in `spent` go, and the oldest while there are too many."""
        rows = np.frombuffer(b"".join(map(self._rows.__getitem__, seqs)), np.float32).reshape(len(seqs), -1)
        for seq in spent:
            self._drop(seq)
        while self._bytes > MAX_BYTES:
            self._drop(next(iter(self._rows)))
        return rows

    def clear(self) -> None:
        self._rows, self._encoders, self._bytes = OrderedDict(), {}, 0

    def _drop(self, seq: int) -> None:
        if (row := self._rows.pop(seq, None)) is not None:
            self._bytes -= len(row) + ENTRY_BYTES
