"""Who sent a Bluetooth advert."""

from collections.abc import Container, Mapping
from typing import NamedTuple
from uuid import UUID

APPLE = 0x004C
IBEACON_PREFIX = b"\x02\x15"
EDDYSTONE = "0000feaa-0000-1000-8000-00805f9b34fb"
EDDYSTONE_UID = 0x00


class Sender(NamedTuple):
    address: str
    beacon: str | None  # the id in the payload
    rotating: bool  # whether the address is one that changes, as a phone's does

    @property
    def steady_id(self) -> str | None:
        """What it can be known by tomorrow, if anything."""
        return self.beacon or (None if self.rotating else self.address)

    def among(self, ids: Container[str]) -> str | None:
        """A site may list it by its address or by its beacon id."""
        return self.address if self.address in ids else self.beacon if self.beacon and self.beacon in ids else None


def beacon_id(manufacturer_data: Mapping[int, bytes], service_data: Mapping[str, bytes]) -> str | None:
    apple = manufacturer_data.get(APPLE, b"")
    if apple.startswith(IBEACON_PREFIX) and len(apple) >= 22:
        return f"ibeacon:{UUID(bytes=apple[2:18])}:{int.from_bytes(apple[18:20])}:{int.from_bytes(apple[20:22])}"
    frame = service_data.get(EDDYSTONE, b"")
    if len(frame) >= 18 and frame[0] == EDDYSTONE_UID:
        return f"eddystone:{frame[2:12].hex()}:{frame[12:18].hex()}"
    return None


def is_rotating(address: str, address_type: str | None) -> bool:
    """A random address is static only if its two top bits are set. macOS gives no type, and UUIDs for addresses."""
    return address_type != "public" and not (address_type == "random" and address[0] in "cdef")
