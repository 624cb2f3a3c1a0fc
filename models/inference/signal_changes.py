"""Whether one scan's readings are like those that the device has had since it stopped.

Two things give movement away. Each anchor's level shifts from its mean. And the readings stop repeating: a parked
Bluetooth tag stays in one fade on each of its three channels, so it gives the same few values again and again.
"""

import struct
from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache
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

Rssi = Mapping[str, float | None]
# What is kept of a watched anchor: its latest values, number of readings, mean, variance and shift.
_LINK = struct.Struct(f"<{REMEMBERED}sBfee")
_anchor_id = lru_cache(MAX_SPELLINGS)(anchor_id)


class Links(Struct, array_like=True, gc=False):
    """The watched anchors. They are named as the device spells them, so a large scan's others are never looked at."""

    names: list[str] = []
    packed: bytes = b""


class SignalChanges(Struct, gc=False):
    novelty: int  # for each reading: 0 if its value was seen lately, 1 if one within a dB was, and 2 otherwise
    changed: int  # the readings that this is over
    shift: float  # the squares of the anchors' shifts, in deviations; each is 1 on average while the device stands
    followed: int  # the anchors that this is over


def watch(rssi: Rssi, before: Links) -> Links:
    """Start on the loudest anchors. Their means begin afresh, and their latest values are kept from `before`."""
    latest = {name: link[0] for name, link in zip(before.names, _LINK.iter_unpack(before.packed), strict=True)}
    names = _loudest(rssi, WATCHED)
    return Links(names, b"".join([_LINK.pack(latest.get(name, b""), 0, 0, 0, 0) for name in names]))


def compare(links: Links, rssi: Rssi) -> tuple[SignalChanges, Links]:
    """How the scan differs from the ones before it, and the links with that scan taken in."""
    names, packed = _as_spelled(links.names, rssi), links.packed
    if len(names) < WATCHED and (others := rssi.keys() - names):
        added = _loudest({name: rssi[name] for name in others}, WATCHED - len(names))
        names, packed = names + added, packed + bytes(_LINK.size * len(added))
    novelty = changed = followed = 0
    shifts, after, pack = 0.0, [], _LINK.pack
    for dbm, link in zip(map(rssi.get, names), _LINK.iter_unpack(packed), strict=True):
        values, count, mean_db, variance_db2, shift = link
        if dbm and RSSI_FLOOR_DBM < dbm <= LOUDEST_DBM:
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
        after.append(pack(values, count, mean_db, variance_db2, shift))
    return SignalChanges(novelty, changed, shifts * (2 / SMOOTHING - 1), followed), Links(names, b"".join(after))


def _as_spelled(names: list[str], rssi: Rssi) -> list[str]:
    """If most of them are missing, the scan may have come through a gateway that spells them otherwise."""
    if 2 * len(rssi.keys() & names) >= len(names):
        return names
    spelling = dict(zip(map(_anchor_id, rssi), rssi, strict=True))
    return [spelling.get(_anchor_id(name), name) for name in names]


def _loudest(rssi: Rssi, count: int) -> list[str]:
    levels = sorted(filter(None, rssi.values()))
    if not (usable := levels[bisect_right(levels, RSSI_FLOOR_DBM) : bisect_right(levels, LOUDEST_DBM)]):
        return []
    least_dbm = usable[-count:][0]
    # Ties go by a hash of the id, so that neither the order of a request's fields nor their spelling changes anything.
    loud = [
        (-dbm, crc32(_anchor_id(name).encode()), name)
        for name, dbm in rssi.items()
        if dbm and least_dbm <= dbm <= LOUDEST_DBM
    ]
    return [name for _, _, name in sorted(loud)[:count]]
