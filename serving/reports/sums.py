"""Adds up devices' stays and spans over a period, a batch of devices at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from radiofix.store.whereabouts.timelines import SPANS, STAYS, Past, Timeline, span_record
from radiofix.types.whereabouts.devices import is_same
from radiofix.types.whereabouts.reports import Heat

MAX_CELLS = 20_000
_HALF = 1 << 31  # a cell's column and row share one 64-bit number, and are counted from here


@dataclass(frozen=True)
class Records:
    """Those of a batch that touch the period, cut to it."""

    fields: np.ndarray
    owner: np.ndarray  # the device's place in the batch
    start_s: np.ndarray
    end_s: np.ndarray

    @classmethod
    def of(cls, timeline: Timeline, packed: Sequence[bytes], since_s: float, until_s: float) -> "Records":
        kind = np.dtype([(name, f"<{code}") for name, code in timeline.fields.items()])
        fields = np.frombuffer(b"".join(packed), kind)
        owner = np.repeat(np.arange(len(packed)), [len(one) // kind.itemsize for one in packed])
        start_s, end_s = fields["start_s"], fields["end_s"]
        cut = cls(fields, owner, np.maximum(start_s, since_s), np.minimum(end_s, until_s))
        return cut.where((start_s < until_s) & ((end_s > since_s) | (start_s >= since_s)))

    def where(self, kept: np.ndarray) -> "Records":
        if kept.all():
            return self
        return Records(self.fields.compress(kept), self.owner[kept], self.start_s[kept], self.end_s[kept])


class Inside:
    """When each device of a batch was in one zone. The devices' periods are laid end to end, for one search."""

    def __init__(self, stays: Records, since_s: float, until_s: float) -> None:
        self._since_s, self._period_s = since_s, until_s - since_s + 1
        start = self._laid(stays.owner, stays.start_s)
        order = start.argsort()
        self._start = np.append(-1.0, start[order])
        self._length_s = np.append(0.0, (stays.end_s - stays.start_s)[order])
        self._before_s = self._length_s.cumsum() - self._length_s
        self._level = np.append(256, stays.fields["level"][order].astype(int))

    def seconds(self, records: Records) -> np.ndarray:
        return self._up_to(records.owner, records.end_s) - self._up_to(records.owner, records.start_s)

    def encloses(self, stays: Records) -> np.ndarray:
        """Whether each is a stay in a zone within this one."""
        around = self._start.searchsorted(self._laid(stays.owner, (stays.start_s + stays.end_s) / 2), "right") - 1
        throughout = self.seconds(stays) >= stays.end_s - stays.start_s - 0.01
        reached = self._laid(stays.owner, stays.start_s) <= self._start[around] + self._length_s[around]
        return throughout & reached & (stays.fields["level"] > self._level[around])

    def _laid(self, owner: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        return time_s - self._since_s + owner * self._period_s

    def _up_to(self, owner: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        laid = self._laid(owner, time_s)
        last = self._start.searchsorted(laid, "right") - 1
        return self._before_s[last] + np.minimum(laid - self._start[last], self._length_s[last])


@dataclass
class ZoneSums:
    seconds: np.ndarray  # in each step
    stays: int = 0
    devices: int = 0


class Sums:
    def __init__(self, edges_s: Sequence[float], zone: str | None) -> None:
        self._edges_s, self._zone = np.array(edges_s), zone
        self.seconds = np.zeros(len(edges_s) - 1)  # of all devices, in each step
        self.zones: dict[str, ZoneSums] = defaultdict(lambda: ZoneSums(np.zeros(len(edges_s) - 1)))
        self.devices: dict[str, tuple[float, float, float]] = {}  # seconds: in all, in motion, and with that known
        self._cells: dict[int | None, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)

    def add(self, devices: Sequence[str], pasts: Sequence[Past], zone_names: Sequence[str]) -> None:
        period_s = self._edges_s[0], self._edges_s[-1]
        numbers = {name: number for number, name in enumerate(zone_names)}
        stays = Records.of(STAYS, [past.stays + _open_stays(past, numbers) for past in pasts], *period_s)
        spans = Records.of(SPANS, [past.spans + _open_span(past) for past in pasts], *period_s)
        present, span_s = spans, spans.end_s - spans.start_s
        if self._zone:
            is_asked = np.isin(stays.fields["zone"], [n for name, n in numbers.items() if is_same(self._zone, name)])
            inside = Inside(present := stays.where(is_asked), *period_s)
            stays, span_s = stays.where(is_asked | inside.encloses(stays)), inside.seconds(spans)
        self.seconds += self._in_steps(present, np.zeros(len(present.owner), int), 1)[0]
        self._add_zones(stays, list(numbers), len(devices))
        self._add_devices(devices, present, spans, span_s)
        self._add_cells(spans.fields, span_s)

    def heat(self) -> Heat:
        """In cells of a metre, or as much larger as it takes to keep their number down."""
        floors = {
            floor: _summed(*map(np.concatenate, zip(*parts, strict=True))) for floor, parts in self._cells.items()
        }
        cell_m = 1.0
        while sum(len(keys) for keys, _ in floors.values()) > MAX_CELLS and cell_m < _HALF:
            cell_m *= 2
            for floor, (keys, seconds) in floors.items():
                column, row = _cell(keys)
                floors[floor] = _summed(_key(column // 2, row // 2), seconds)
        cells = [
            ((column + 0.5) * cell_m, (row + 0.5) * cell_m, floor, round(value, 1))
            for floor, (keys, seconds) in floors.items()
            for column, row, value in zip(*(one.tolist() for one in (*_cell(keys), seconds)), strict=True)
        ]
        return Heat(cell_m, cells)

    def _in_steps(self, records: Records, group: np.ndarray, groups: int) -> np.ndarray:
        """[groups, steps] seconds. A start counts from then to the end of the period, and an end takes that back."""
        steps = len(self.seconds)

        def from_then_on(time_s: np.ndarray) -> np.ndarray:
            step = self._edges_s[1:-1].searchsorted(time_s, "right")
            at = group * steps + step
            counts = np.bincount(at, minlength=groups * steps).reshape(groups, steps)
            rest_s = np.bincount(at, self._edges_s[step + 1] - time_s, groups * steps).reshape(groups, steps)
            return rest_s + (counts.cumsum(axis=1) - counts) * np.diff(self._edges_s)

        return np.maximum(from_then_on(records.start_s) - from_then_on(records.end_s), 0.0)

    def _add_zones(self, stays: Records, names: Sequence[str], devices: int) -> None:
        zone = stays.fields["zone"].astype(int)
        seconds = self._in_steps(stays, zone, len(names))
        visits = np.bincount(zone * devices + stays.owner, minlength=len(names) * devices).reshape(-1, devices)
        for number in np.flatnonzero(visits.any(axis=1)).tolist():
            sums = self.zones[names[number]]
            sums.seconds += seconds[number]
            sums.stays += int(visits[number].sum())
            sums.devices += int(np.count_nonzero(visits[number]))

    def _add_devices(self, devices: Sequence[str], present: Records, spans: Records, span_s: np.ndarray) -> None:
        share = spans.fields["moving_share"]
        judged_s = np.where(np.isnan(share), 0.0, span_s)
        columns = (
            np.bincount(present.owner, present.end_s - present.start_s, len(devices)),
            np.bincount(spans.owner, judged_s * np.nan_to_num(share), len(devices)),
            np.bincount(spans.owner, judged_s, len(devices)),
        )
        for index in np.flatnonzero(np.bincount(present.owner)).tolist():
            self.devices[devices[index]] = float(columns[0][index]), float(columns[1][index]), float(columns[2][index])

    def _add_cells(self, spans: np.ndarray, span_s: np.ndarray) -> None:
        x, y, floors = (np.ascontiguousarray(spans[name]) for name in ("x", "y", "floor"))
        placed = (span_s > 0.001) & ~np.isnan(x + y)
        for floor in np.unique(floors[placed]).tolist():
            rows = np.flatnonzero(placed & (np.isnan(floors) if np.isnan(floor) else floors == floor))
            keys = _key(np.floor(x[rows]).astype(np.int64), np.floor(y[rows]).astype(np.int64))
            self._cells[None if np.isnan(floor) else int(floor)].append(_summed(keys, span_s[rows]))


def _open_stays(past: Past, numbers: dict[str, int]) -> bytes:
    """As far as they have got. A zone that has no number yet gets one here."""
    stays = past.presence.stays if past.presence.present else ()
    return STAYS.pack(
        (stay.since_s, past.presence.time_s, numbers.setdefault(stay.zone, len(numbers)), min(level, 255), 0)
        for level, stay in enumerate(stays)
    )


def _open_span(past: Past) -> bytes:
    return SPANS.pack([span_record(past.presence.span)]) if past.presence.span else b""


def _key(column: np.ndarray, row: np.ndarray) -> np.ndarray:
    return column * (2 * _HALF) + (row + _HALF)


def _cell(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    column, row = np.divmod(keys, 2 * _HALF)
    return column, row - _HALF


def _summed(keys: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, which = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(which, seconds)
