"""Scans and positions as the few bytes that a row holds. Unpacking gives back exactly what was packed."""

from array import array
from collections.abc import Collection
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from radiofix.types.scans import DevicePosition, Position, Scan, Truth

MAC_BYTES, MAC_CHARS = 6, 17
JSON_START = b"{"  # of a row that format 1 wrote. Those are left as they are, so that an upgrade is quick.
Signals = dict[str, float | None]

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode
# They are stored in this order, so a new one goes last. Degrees follow from the site's tie as it is when asked.
_POSITION_FIELDS = tuple(name for name in Position.__struct_fields__ if name not in ("latitude", "longitude"))
_stored_values = attrgetter(*_POSITION_FIELDS)
_byte_of_level = dict[float | None, int]({float(dbm): dbm % 256 for dbm in range(-128, 128)}).__getitem__


def pack_scan(scan: Scan) -> bytes:
    """All but its time. A usual reading, a MAC address and whole dBm, takes seven bytes."""
    parts: list[object] = [_packed_anchors(scan.rssi), _packed_levels(scan.rssi.values())]
    if scan.age_s or scan.moved_m:
        parts += [scan.age_s and [scan.age_s.get(anchor) for anchor in scan.rssi], scan.moved_m]
    return _encode(parts)


def unpack_scan(packed: bytes, time_s: float) -> Scan:
    if packed.startswith(JSON_START):
        return Scan(rssi=msgspec.json.decode(packed), time=time_s)
    anchors, levels, *more = _decode(packed)
    if isinstance(anchors, bytes):
        text = anchors.hex(":")
        anchors = [text[start : start + MAC_CHARS] for start in range(0, len(text), MAC_CHARS + 1)]
    if isinstance(levels, bytes):
        levels = map(float, array("b", levels))
    scan = Scan(rssi=dict(zip(anchors, levels, strict=True)), time=time_s)
    if more:
        ages_s, moved_m = more
        scan.age_s = {a: age for a, age in zip(anchors, ages_s, strict=True) if age is not None} if ages_s else None
        scan.moved_m = tuple(moved_m) if moved_m else None
    return scan


def pack_truth(truth: Truth | None) -> bytes | None:
    return None if truth is None else msgspec.json.encode(truth)


def pack_position(position: Position) -> bytes:
    return _encode(_stored_values(position))


def position_fields(packed: bytes) -> dict[str, Any]:
    if packed.startswith(JSON_START):
        fields = msgspec.json.decode(packed)
        return fields | {"zones": [fields["zone"]] if fields.get("zone") else []}
    return dict(zip(_POSITION_FIELDS, _decode(packed), strict=False))  # an older row has fewer


def unpack_position(packed: bytes) -> Position:
    return msgspec.convert(position_fields(packed), Position)


def to_position(device: str, time_s: float, packed: bytes) -> DevicePosition:
    return msgspec.convert({**position_fields(packed), "device": device, "time": time_s}, DevicePosition)


def _packed_anchors(rssi: Signals) -> bytes | list[str]:
    text = ":".join(rssi)
    if len(text) + 1 == (MAC_CHARS + 1) * len(rssi) and max(map(len, rssi)) == MAC_CHARS:
        with suppress(ValueError):
            packed = bytes.fromhex(text.replace(":", " "))
            if packed.hex(":") == text:
                return packed
    return list(rssi)


def _packed_levels(levels: Collection[float | None]) -> bytes | list[float | None]:
    try:
        return bytes(map(_byte_of_level, levels))
    except KeyError:
        return list(levels)
