"""Whether one scan's readings are like those that the device has had since it stopped.

Two things give movement away. Each anchor's level shifts from its mean. And the readings stop repeating: a parked
Bluetooth tag stays in one fade on each of its three channels, so it gives the same few values again and again.
"""

import struct
from collections.abc import Mapping
from math import sqrt
from zlib import crc32

from msgspec import Struct

from radiofix.types.scans import RSSI_FLOOR_DBM, anchor_id

WATCHED = 12  # of the loudest anchors; sixteen noticed a departure no sooner
REMEMBERED, LEAST_REMEMBERED = 8, 3  # an anchor's latest values
LEAST_READINGS, MOST_READINGS = 4, 200  # behind an anchor's mean and variance, which then follow slow drift
ROUNDING_DB2, PRIOR_DB2 = 1.0, 60.0  # added to an anchor's variance; the second counts as one reading
SMOOTHING = 0.4  # the newest reading's share in an anchor's shift
MOST_SHIFT = 1.5  # three of its deviations, so that somebody who steps into one link does not move the device
LOUDEST_DBM, MAX_SPELLINGS = -1.0, 50_000

Heard = dict[int, float | None]  # dBm by an anchor's key

# What is kept of a watched anchor: its key, latest values, number of readings, mean, variance and shift.
_LINK = struct.Struct(f"<I{REMEMBERED}sBfee")


class SignalChanges(Struct, gc=False):
    novelty: int  # for each reading: 0 if its value was seen lately, 1 if one within a dB was, and 2 otherwise
    changed: int  # the readings that this is over
    shift: float  # the squares of the anchors' shifts, in deviations; each is 1 on average while the device stands
    followed: int  # the anchors that this is over


class _Keys(dict[str, int]):
    """A short key for each spelling of an anchor. A plain look-up takes a third of the time of `lru_cache`."""

    def __missing__(self, name: str) -> int:
        if len(self) >= MAX_SPELLINGS:
            self.clear()
        self[name] = key = crc32(anchor_id(name).encode())
        return key


_key = _Keys().__getitem__


def by_key(rssi: Mapping[str, float | None]) -> Heard:
    return dict(zip(map(_key, rssi), rssi.values(), strict=False))


def watch(heard: Heard, before: bytes = b"") -> bytes:
    """Start on the loudest anchors. Their means begin afresh, and their latest values are kept from `before`."""
    latest = {link[0]: link[1] for link in _LINK.iter_unpack(before)}
    # Ties go by the key, so that the order of a request's fields changes nothing.
    loudest = sorted([(-dbm, key) for key, dbm in heard.items() if dbm and RSSI_FLOOR_DBM < dbm <= LOUDEST_DBM])
    return b"".join([_LINK.pack(key, latest.get(key, b""), 0, 0, 0, 0) for _, key in loudest[:WATCHED]])


def compare(links: bytes, heard: Heard) -> tuple[SignalChanges, bytes]:
    """How the scan differs from the ones before it, and the links with that scan taken in."""
    room = WATCHED * _LINK.size - len(links)
    if room and (others := heard.keys() - {link[0] for link in _LINK.iter_unpack(links)}):
        links += watch({key: heard[key] for key in others})[:room]
    novelty = changed = followed = 0
    shifts, after, pack = 0.0, [], _LINK.pack
    for key, values, count, mean_db, variance_db2, shift in _LINK.iter_unpack(links):
        if (dbm := heard.get(key)) and RSSI_FLOOR_DBM < dbm <= LOUDEST_DBM:
            loss_db = int(0.5 - dbm)
            if loss_db != values[0]:  # a phone repeats its last reading wherever it goes, so that proves nothing
                if values[LEAST_REMEMBERED - 1]:
                    changed += 1
                    if loss_db not in values:
                        novelty += 1 if loss_db + 1 in values or loss_db - 1 in values else 2
                values = loss_db.to_bytes() + values  # packing cuts off the oldest
            departure_db = loss_db - mean_db
            if count >= LEAST_READINGS:
                shift += SMOOTHING * (departure_db / sqrt(variance_db2 + ROUNDING_DB2 + PRIOR_DB2 / count) - shift)
                shifts += shift * shift if -MOST_SHIFT < shift < MOST_SHIFT else MOST_SHIFT * MOST_SHIFT
                followed += 1
            count += count < MOST_READINGS
            mean_db += departure_db / count
            variance_db2 += (departure_db * (loss_db - mean_db) - variance_db2) / count
        after.append(pack(key, values, count, mean_db, variance_db2, shift))
    return SignalChanges(novelty, changed, shifts * (2 / SMOOTHING - 1), followed), b"".join(after)
