"""Whether one scan's readings are like those that the device has had since it stopped.

Two things give movement away. Each anchor's level shifts from its mean. And the readings stop repeating: a parked
Bluetooth tag stays in one fade on each of its three channels, so it gives the same few values again and again.
"""

import math
import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from radiofix.types.scans import RSSI_CEILING_DBM, RSSI_FLOOR_DBM, anchor_id

WATCHED = 12  # of the loudest anchors; sixteen noticed a departure no sooner
REMEMBERED, LEAST_REMEMBERED = 8, 3  # an anchor's latest values
LEAST_READINGS, MOST_READINGS = 4, 200  # behind an anchor's mean and variance, which then follow slow drift
ROUNDING_DB2, PRIOR_DB2 = 1.0, 60.0  # added to an anchor's variance; the second counts as one reading
SMOOTHING = 0.4  # the newest reading's share in an anchor's shift
MOST_SHIFT = 9.0  # three deviations, so that somebody who steps into one link does not move the device

# What is kept of a watched anchor: its key, latest values, number of readings, mean, variance and shift.
_LINK = struct.Struct(f"<I{REMEMBERED}sBfee")


class Changes(NamedTuple):
    novelty: int  # for each reading: 0 if its value was seen lately, 1 if one within a dB was, and 2 otherwise
    changed: int  # the readings that this is over
    shift: float  # the squares of the anchors' shifts, in deviations; each is 1 on average while the device stands
    followed: int  # the anchors that this is over


def losses_db(rssi: Mapping[str, float | None]) -> dict[int, int]:
    """A scan as it was sent, in whole dB below 0 dBm, by a short key for each anchor."""
    return {_key(name): round(-dbm) for name, dbm in rssi.items() if dbm and RSSI_FLOOR_DBM < dbm < RSSI_CEILING_DBM}


def watch(losses: Mapping[int, int], before: bytes = b"") -> bytes:
    """Start on the loudest anchors. Their means begin afresh, and their latest values are kept from `before`."""
    latest = {key: values for key, values, *_ in _LINK.iter_unpack(before)}
    return b"".join(_LINK.pack(key, latest.get(key, b""), 0, 0, 0, 0) for key in _loudest(losses)[:WATCHED])


def compare(links: bytes, losses: Mapping[int, int]) -> tuple[Changes, bytes]:
    """How the scan differs from the ones before it, and the links with that scan taken in."""
    if len(links) < WATCHED * _LINK.size:
        watched = {key for key, *_ in _LINK.iter_unpack(links)}
        links += watch({key: losses[key] for key in losses.keys() - watched})[: WATCHED * _LINK.size - len(links)]
    novelty = changed = followed = 0
    shifts, after = 0.0, []
    for key, values, count, mean_db, variance_db2, shift in _LINK.iter_unpack(links):
        if loss_db := losses.get(key):
            if loss_db != values[0]:  # a phone repeats its last reading wherever it goes, so that proves nothing
                if values[LEAST_REMEMBERED - 1]:
                    changed += 1
                    if loss_db not in values:
                        novelty += 1 if loss_db + 1 in values or loss_db - 1 in values else 2
                values = loss_db.to_bytes() + values  # packing cuts off the oldest
            departure_db = loss_db - mean_db
            if count >= LEAST_READINGS:
                deviation_db = math.sqrt(variance_db2 + ROUNDING_DB2 + PRIOR_DB2 / count)
                shift += SMOOTHING * (departure_db / deviation_db - shift)
                shifts += min(MOST_SHIFT, shift * shift * (2 / SMOOTHING - 1))
                followed += 1
            count += count < MOST_READINGS
            mean_db += departure_db / count
            variance_db2 += (departure_db * (loss_db - mean_db) - variance_db2) / count
        after.append(_LINK.pack(key, values, count, mean_db, variance_db2, shift))
    return Changes(novelty, changed, shifts, followed), b"".join(after)


def _loudest(losses: Mapping[int, int]) -> list[int]:
    """Ties go by the key, so that the order of a request's fields changes nothing."""
    return sorted(sorted(losses), key=losses.__getitem__)


@lru_cache(maxsize=50_000)
def _key(name: str) -> int:
    return crc32(anchor_id(name).encode())
