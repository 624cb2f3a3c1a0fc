"""A stored scan and a stored reading, whether they come from the database or from the archive."""

from typing import Literal, NamedTuple

import msgspec

from radiofix.store.live.packing import unpack_scan
from radiofix.types.scans import Scan, Truth

Source = Literal["scans", "readings"]  # each is also its table's name
SOURCES: tuple[Source, ...] = ("scans", "readings")


class ScanRow(NamedTuple):
    seq: int
    device: str
    id: str | None
    time_s: float
    received_s: float
    rssi: bytes  # packed, as the position is
    truth: bytes | None
    position: bytes
    bin_s: float | None  # the width of its bin, if it was joined from readings

    @property
    def key(self) -> object:
        """The same for two rows that stand for one scan. A late reading gives a joined scan a new `seq`."""
        return self.seq if self.bin_s is None else ("bin", self.time_s)

    @property
    def scan(self) -> Scan:
        return unpack_scan(self.rssi, self.time_s)

    @property
    def known_truth(self) -> Truth:
        return msgspec.json.decode(self.truth or b"{}", type=Truth)


class ReadingRow(NamedTuple):
    seq: int
    device: str
    id: str | None
    time_s: float
    received_s: float
    receiver: str
    rssi: float
    truth: bytes | None
    time_known: bool

    @property
    def key(self) -> object:
        return self.seq

    @property
    def known_truth(self) -> Truth:
        return msgspec.json.decode(self.truth or b"{}", type=Truth)


ROW_TYPES: dict[Source, type[ScanRow] | type[ReadingRow]] = {"scans": ScanRow, "readings": ReadingRow}
