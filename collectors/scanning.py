"""From what a carried Pi hears to scans."""

import math
from collections.abc import Iterable

from radiofix.collectors.radios.base import Heard, Sweep
from radiofix.types.binning import bin_start_s, medians

# While beacons are heard, a WiFi scan's values join each bin until the next scan comes, or until they are this old.
HOLD_S = 10.0

TimedScan = tuple[float, dict[str, float | None]]


class ScanMaker:
    def __init__(self, scan_s: float) -> None:
        self.scan_s = scan_s
        self.open_since_s = math.inf  # the time of the first event that is in no scan yet
        self._start_s = 0.0
        self._readings: list[tuple[str, float]] = []
        self._sweep = Sweep(-math.inf, {})
        self._advert_s = -math.inf

    @property
    def is_open(self) -> bool:
        return self.open_since_s < math.inf

    def feed(self, events: Iterable[Heard | Sweep], until_s: float) -> list[TimedScan]:
        """The scans that are complete by `until_s`. Events come in time order."""
        scans: list[TimedScan] = []
        for event in events:
            scans += self._close(event.uptime_s)
            if isinstance(event, Heard):
                self._advert_s = event.uptime_s
                self._readings.append((event.id, event.rssi_dbm))
            else:
                self._sweep = event
                if event.uptime_s - self._advert_s > HOLD_S:
                    scans.append((round(event.uptime_s, 3), dict(event.rssi)))
                    continue
            self._start_s = bin_start_s(event.uptime_s, self.scan_s)
            self.open_since_s = min(self.open_since_s, event.uptime_s)
        return scans + self._close(until_s)

    def _close(self, now_s: float) -> list[TimedScan]:
        if not self.is_open or bin_start_s(now_s, self.scan_s) <= self._start_s:
            return []
        held = self._sweep.rssi if self._start_s - self._sweep.uptime_s <= HOLD_S else {}
        rssi = medians([*held.items(), *self._readings])
        self._readings, self.open_since_s = [], math.inf
        return [(self._start_s, rssi)] if rssi else []
