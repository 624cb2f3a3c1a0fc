"""From what a carried Pi hears to scans."""

import math
from collections.abc import Container, Iterable, Mapping

from msgspec import Struct

from radiofix.collectors.radios import HeardAdvert, Sweep
from radiofix.types.signals.binning import bin_start_s, medians
from radiofix.types.signals.crowds import within_limit

# While beacons are heard, a WiFi scan's values join each bin until the next scan comes, or until they are this old.
HOLD_S = 10.0


class TimedScan(Struct, array_like=True, omit_defaults=True):
    uptime_s: float
    rssi: dict[str, float | None]
    age_s: dict[str, float] | None = None


class ScanMaker:
    def __init__(self, scan_s: float, listed: Container[str] = ()) -> None:
        self.scan_s = scan_s
        self.listed = listed  # the site's anchors, which come first in a scan that has too many
        self.open_since_s = math.inf  # the time of the first event that is in no scan yet
        self._start_s = 0.0
        self._readings: list[tuple[str, float]] = []
        self._sweep = Sweep(-math.inf, {})
        self._advert_s = -math.inf

    @property
    def is_open(self) -> bool:
        return self.open_since_s < math.inf

    def feed(self, events: Iterable[HeardAdvert | Sweep], until_s: float) -> list[TimedScan]:
        """The scans that are complete by `until_s`. Events come in time order."""
        scans: list[TimedScan] = []
        for event in events:
            scans += self._close(event.uptime_s)
            if isinstance(event, HeardAdvert):
                self._advert_s = event.uptime_s
                self._readings.append((event.id, event.rssi_dbm))
            else:
                self._sweep = event
                if event.uptime_s - self._advert_s > HOLD_S:
                    scans.append(self._scan(round(event.uptime_s, 3), event.rssi, event.age_s))
                    continue
            self._start_s = bin_start_s(event.uptime_s, self.scan_s)
            self.open_since_s = min(self.open_since_s, event.uptime_s)
        return scans + self._close(until_s)

    def _close(self, now_s: float) -> list[TimedScan]:
        if not self.is_open or bin_start_s(now_s, self.scan_s) <= self._start_s:
            return []
        held_s = max(self._start_s - self._sweep.uptime_s, 0)
        held = self._sweep.rssi if held_s <= HOLD_S else {}
        ages_s = {anchor: round(held_s + self._sweep.age_s.get(anchor, 0), 1) for anchor in held}
        rssi = medians([*held.items(), *self._readings])
        self._readings, self.open_since_s = [], math.inf
        return [self._scan(self._start_s, rssi, ages_s)] if rssi else []

    def _scan(self, at_s: float, heard: Mapping[str, float | None], ages_s: Mapping[str, float]) -> TimedScan:
        rssi = within_limit(heard, self.listed)
        return TimedScan(at_s, rssi, {one: age_s for one, age_s in ages_s.items() if age_s and one in rssi} or None)
