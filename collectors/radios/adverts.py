"""Who sent a Bluetooth advert."""

from collections.abc import Container, Mapping
from typing import NamedTuple
from uuid import UUID

APPLE = 0x004C
IBEACON_PREFIX = b"\x02\x15"
EDDYSTONE = "0000feaa-0000-1000-8000-00805f9b34fb"
EDDYSTONE_UID = 0x00
MAX_SHARERS = 8  # addresses remembered for one id


class Sender(NamedTuple):
    address: str
    beacons: tuple[str, ...]  # the ids in its payloads: an iBeacon's, an Eddystone's, or both in that order
    rotating: bool  # whether the address is one that changes, as a phone's does

    @property
    def steady_id(self) -> str | None:
        """What it can be known by tomorrow, if anything."""
        if self.beacons:
            return self.beacons[0]
        return None if self.rotating else self.address

    def among(self, ids: Container[str]) -> str | None:
        """A site may list it by its address, or by any of its beacon ids."""
        for name in (self.address, *self.beacons):
            if name in ids:
                return name
        return None


class SharedIds:
    """Notices beacon ids that several senders use at once, as beacons left at factory settings do."""

    def __init__(self) -> None:
        self.addresses: dict[str, tuple[str, ...]] = {}  # by each shared id
        self._heard: dict[str, list[str]] = {}  # each id's last few addresses, the latest last

    def note(self, name: str, sender: Sender) -> None:
        """A beacon may take a new address when it restarts, so an id is shared only once an earlier one comes back."""
        if sender.rotating or name == sender.address:
            return
        heard = self._heard.setdefault(name, [sender.address])
        if heard[-1] != sender.address:
            if sender.address in heard:
                self.addresses[name] = tuple(sorted(heard))
                heard.remove(sender.address)
            self._heard[name] = [*heard, sender.address][-MAX_SHARERS:]


def beacon_ids(manufacturer_data: Mapping[int, bytes], service_data: Mapping[str, bytes]) -> list[str]:
    """BlueZ keeps both kinds of data across frames, so a beacon that takes turns between them shows both."""
    ids = []
    apple = manufacturer_data.get(APPLE, b"")
    if apple.startswith(IBEACON_PREFIX) and len(apple) >= 22:
        ids.append(f"ibeacon:{UUID(bytes=apple[2:18])}:{int.from_bytes(apple[18:20])}:{int.from_bytes(apple[20:22])}")
    frame = service_data.get(EDDYSTONE, b"")
    if len(frame) >= 18 and frame[0] == EDDYSTONE_UID:
        ids.append(f"eddystone:{frame[2:12].hex()}:{frame[12:18].hex()}")
    return ids


def is_rotating(address: str, address_type: str | None) -> bool:
    """A random address is static only if its two top bits are set. macOS gives no type, and UUIDs for addresses."""
    return address_type != "public" and not (address_type == "random" and address[0] in "cdef")
