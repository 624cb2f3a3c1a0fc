"""Each device's latest scans as its model reads them. All models share one budget, and a miss only costs a read."""

from collections import OrderedDict

from msgspec import Struct

from radiofix.store.live.devices import DeviceKey, DeviceState

MAX_BYTES = 256 << 20
SCAN_BYTES, TAIL_BYTES = 650, 600  # a state of stillness, and Python's own share


class Encoded(Struct, gc=False):
    """A scan in a window."""

    seq: int  # 0 until it is stored
    time_s: float
    code: bytes = b""
    moved_m: tuple[float, float] | None = None
    stillness: bytes = b""  # what it leaves for the next scan, to tell whether the device stands


class Tail(Struct, gc=False):
    loading: int  # the `Champion.loading` that made the codes
    size: int  # the scans that a window may have
    window: list[Encoded]  # oldest first
    device: DeviceState | None = None  # if nothing later is stored, then for as long as the device's row says this

    @property
    def size_bytes(self) -> int:
        return TAIL_BYTES + len(self.window) * (len(self.window[-1].code) + SCAN_BYTES)


class Tails:
    def __init__(self) -> None:
        self._tails: OrderedDict[DeviceKey, Tail] = OrderedDict()
        self._bytes = 0

    def get(self, key: DeviceKey, loading: int) -> Tail | None:
        tail = self._tails.get(key)
        return tail if tail and tail.loading == loading else None

    def put(self, key: DeviceKey, tail: Tail) -> None:
        before = self._tails.pop(key, None)
        self._tails[key] = tail
        self._bytes += tail.size_bytes - (before.size_bytes if before else 0)
        while self._bytes > MAX_BYTES:
            self._bytes -= self._tails.popitem(last=False)[1].size_bytes

    def clear(self) -> None:
        self._tails, self._bytes = OrderedDict(), 0
