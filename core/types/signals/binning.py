"""How loose readings become scans: bins on a fixed grid, the bin's start as the time, and each anchor's median."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any, TypeVar

from radiofix.types.scans import RSSI_CEILING_DBM, RSSI_FLOOR_DBM

DEFAULT_BIN_S = 1.0  # until a site has a model; most beacons advertise at least this often

Times = TypeVar("Times", bound=Any)  # one time, or an array of them


def bin_start_s(time_s: Times, bin_s: float) -> Times:
    """Worked out in whole milliseconds, so that a file and a request put a reading in the same bin."""
    bin_ms = round(bin_s * 1000)
    return (time_s * 1000 + 0.5) // bin_ms * bin_ms / 1000


def is_heard(rssi_dbm: Any) -> Any:
    """Whether a value is a reading, and no placeholder. It takes a number or an array."""
    return (rssi_dbm > RSSI_FLOOR_DBM) & (rssi_dbm < RSSI_CEILING_DBM)


def medians(readings: Iterable[tuple[str, float]]) -> dict[str, float | None]:
    """One bin's (anchor, dBm) pairs as a scan, without placeholder values."""
    by_anchor: dict[str, list[float]] = defaultdict(list)
    for anchor, rssi_dbm in readings:
        if is_heard(rssi_dbm):
            by_anchor[anchor].append(rssi_dbm)
    return {anchor: median(values) for anchor, values in by_anchor.items()}
