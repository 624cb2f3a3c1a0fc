"""Gives stored scans their positions, each from the device's stored scans up to it.

A position depends on the database alone, so restarts, model swaps, late scans and other workers cannot change it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from radiofix.db.connections import Database
from radiofix.models.inference.locator import BATCH, Estimates
from radiofix.models.inference.stillness import steadied
from radiofix.serving import monitoring
from radiofix.serving.champions import Champion
from radiofix.serving.positioning.row_cache import RowCache
from radiofix.store.archive.compaction import bring_back
from radiofix.store.live import scans as store
from radiofix.store.live.devices import DeviceKey, DeviceState
from radiofix.store.live.packing import pack_position
from radiofix.store.live.rows import ScanRow
from radiofix.store.live.scans import Window
from radiofix.types.scans import Position, Scan

ModelOf = Callable[[str, str], Champion | None]  # by site and device
REACH_S = 600.0  # a stay goes on from a previous scan that is at most this much older
NO_STEP = (np.nan, np.nan)


@dataclass(slots=True)
class Stored:
    seq: int
    site: str
    device: str
    time_s: float
    scan: Scan
    window: Window = field(default_factory=list)
    position: Position = field(default_factory=lambda: Position(status="no_model"))

    @classmethod
    def of(cls, site: str, row: ScanRow) -> "Stored":
        return cls(row.seq, site, row.device, row.time_s, row.scan)


class Placer:
    """Call it inside a transaction that holds the devices."""

    def __init__(self, database: Database) -> None:
        self.database, self.cache = database, RowCache()

    def place(self, scans: list[Stored], model_of: ModelOf, devices: Mapping[DeviceKey, DeviceState]) -> None:
        """Fill in their positions, and store them."""
        by_model: dict[int, list[Stored]] = defaultdict(list)
        for scan in sorted(scans, key=lambda scan: (scan.time_s, scan.seq)):
            by_model[id(model_of(scan.site, scan.device))].append(scan)
        states: dict[int, bytes] = {}
        for group in by_model.values():
            if champion := model_of(group[0].site, group[0].device):
                for start in range(0, len(group), BATCH):  # the windows of a whole backlog would not fit in memory
                    self._find_windows(champion, group[start : start + BATCH], devices)
                    self._locate(champion, group[start : start + BATCH], states)
        store.set_positions(
            self.database, [(pack_position(one.position), states.get(one.seq), one.seq) for one in scans]
        )

    def estimate(self, champion: Champion, scans: Sequence[Stored], windows: Sequence[Window]) -> Estimates:
        """The model's own answers for these windows. Each scan is encoded once, however many windows hold it."""
        locator = champion.locator
        seqs, time_s = zip(*chain.from_iterable(map(reversed, windows)), strict=True)
        missing = self.cache.missing(locator, seqs)
        heard = {one.seq: one.scan for one in scans if one.seq in missing}
        heard |= {row.seq: row.scan for row in store.scans_by_seq(self.database, missing - heard.keys())}
        if heard:
            codes = locator.encode([scan.rssi for scan in heard.values()], [scan.age_s for scan in heard.values()])
            steps_m = np.array([scan.moved_m or NO_STEP for scan in heard.values()], np.float32)
            self.cache.add(locator, heard, np.hstack([codes, steps_m]))
        # The oldest scan of a full window is in no later one.
        spent = [
            window[-1][0] for one, window in zip(scans, windows, strict=True) if len(window) == _size(champion, one)
        ]
        rows, edges = self.cache.take(seqs, spent), np.cumsum([0, *map(len, windows)])
        moved_m = rows[:, -2:].astype(float) if any(one.scan.moved_m for one in scans) else None
        return locator.estimate(rows[:, :-2], np.array(time_s), edges[:-1], edges[1:] - 1, moved_m)

    def _find_windows(self, champion: Champion, scans: list[Stored], devices: Mapping[DeviceKey, DeviceState]) -> None:
        back_s, keys = reach_s(champion), [window_key(champion, one) for one in scans]
        for one, key, window in zip(scans, keys, store.windows(self.database, keys), strict=True):
            one.window = window
            if len(window) < key[-1] and devices[one.site, one.device].may_have_archived(one.time_s - back_s):
                bring_back(self.database, one.site, "scans", one.device, [one.time_s], back_s)
                [one.window] = store.windows(self.database, [key])

    def _locate(self, champion: Champion, scans: list[Stored], states: dict[int, bytes]) -> None:
        """`states` gains what each scan leaves for the next one to tell whether the device stands still."""
        version = champion.model.version.to_bytes(4)  # another version's state says nothing of this one's answers
        index = {one.seq: number for number, one in enumerate(scans)}
        previous = [one.window[1][0] if len(one.window) > 1 else 0 for one in scans]
        known = store.stillness_states(
            self.database, {seq for seq in previous if seq and seq not in index and seq not in states}
        )
        before: list[bytes | int | None] = []
        for seq in previous:
            state = states.get(seq) or known.get(seq) or b""
            before.append(index.get(seq, state[4:] if state.startswith(version) else None))
        estimates = self.estimate(champion, scans, [one.window for one in scans])
        estimates, after = steadied(estimates, [one.scan.rssi for one in scans], [one.time_s for one in scans], before)
        for one, position, state in zip(scans, estimates.positions(), after, strict=True):
            position.model = champion.model
            one.position, states[one.seq] = position, version + state
        monitoring.positions(champion.site).inc(len(scans))


def reach_s(champion: Champion | None) -> float:
    """How far back a position may depend on scans."""
    return max(REACH_S, champion.locator.card.reach(moved=True)[1] + 1 if champion else 0.0)


def window_key(champion: Champion, scan: Stored) -> tuple[str, str, float, float, int, int]:
    return scan.site, scan.device, scan.time_s - reach_s(champion), scan.time_s, scan.seq, _size(champion, scan)


def _size(champion: Champion, scan: Stored) -> int:
    """Of its window, which always holds the previous scan."""
    return max(champion.locator.card.reach(scan.scan.moved_m is not None)[0], 2)
