"""From a device's window of scans to its position, whether the window came from memory or from the database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np
from msgspec import Struct, field

from radiofix.models.inference.encoding import displacements
from radiofix.models.inference.locator import BATCH, Estimates
from radiofix.models.inference.stillness import steadied
from radiofix.serving.champions import Champion
from radiofix.serving.positioning.tails import Encoded
from radiofix.store.live.rows import ScanRow
from radiofix.types.scans import Position, Scan

REACH_S = 600.0  # a stay goes on from a previous scan that is at most this much older
UNPLACED = Position(status="no_model")
Window = list[Encoded]  # oldest first, so the scan that it is for comes last


class Stored(Struct, gc=False):
    """A scan that is stored, or is about to be."""

    seq: int
    site: str
    device: str
    time_s: float
    scan: Scan
    position: Position = field(default_factory=lambda: UNPLACED)
    stillness: bytes | None = None

    @classmethod
    def of(cls, site: str, row: ScanRow) -> "Stored":
        return cls(row.seq, site, row.device, row.time_s, row.scan)


def reach_s(champion: Champion | None) -> float:
    """How far back a position may depend on scans."""
    return max(REACH_S, champion.locator.card.reach(moved=True)[1] + 1 if champion else 0.0)


def window_size(champion: Champion, scan: Scan) -> int:
    """A window always holds the previous scan."""
    return max(champion.locator.card.reach(scan.moved_m is not None)[0], 2)


def in_parts(scans: Iterable[tuple[Champion, Stored]]) -> Iterator[tuple[Champion, list[Stored]]]:
    """By model, in the order given. The windows of a whole backlog would not fit in memory."""
    by_model: dict[Champion, list[Stored]] = defaultdict(list)
    for champion, one in scans:
        by_model[champion].append(one)
    for champion, group in by_model.items():
        for start in range(0, len(group), BATCH):
            yield champion, group[start : start + BATCH]


def encode(champion: Champion, entries: Sequence[Encoded], scans: Sequence[Scan]) -> None:
    """Once for each scan, however many windows hold it."""
    codes = champion.locator.encode([scan.rssi for scan in scans], [scan.age_s for scan in scans])
    for entry, scan, code in zip(entries, scans, codes, strict=True):
        entry.code, entry.moved_m = code.tobytes(), scan.moved_m


def estimate(champion: Champion, windows: Sequence[Window]) -> Estimates:
    """The model's own answers."""
    entries = [entry for window in windows for entry in window]
    codes = np.frombuffer(b"".join([entry.code for entry in entries]), np.float32).reshape(len(entries), -1)
    has_steps = any(window[-1].moved_m for window in windows)
    moved_m = displacements([entry.moved_m for entry in entries]) if has_steps else None
    edges = np.array([0, *accumulate(map(len, windows))])
    return champion.locator.estimate(codes, np.array([e.time_s for e in entries]), edges[:-1], edges[1:] - 1, moved_m)


def locate(champion: Champion, scans: Sequence[Stored], windows: Sequence[Window]) -> None:
    """Fills in their positions and stillness. A device's scans come in time order."""
    version = champion.model.version.to_bytes(4)  # another version's state says nothing of this one's answers
    index = {id(window[-1]): number for number, window in enumerate(windows)}
    before: list[bytes | int | None] = []
    for window in windows:
        previous = window[-2] if len(window) > 1 else Encoded(0, 0.0)
        before.append(index.get(id(previous), previous.stillness[4:] if previous.stillness[:4] == version else None))
    rssi, time_s = [one.scan.rssi for one in scans], [one.time_s for one in scans]
    estimates, after = steadied(estimate(champion, windows), rssi, time_s, before)
    for one, window, position, state in zip(scans, windows, champion.positions(estimates), after, strict=True):
        one.position = position
        one.stillness = window[-1].stillness = version + state
