"""FIND3's fingerprint: the body of its `/data` and `/passive`, and a line of its dumps."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from radiofix.types.scans import LATEST_TIME_S

RADIOS = ("wifi", "bluetooth", "ble")  # its other sensors, such as a thermometer, are not signal strengths
SECONDS_FROM = 1e9  # a `t` from here to LATEST_TIME_S is in seconds: in milliseconds it would be early in 1970
TimeMs = Annotated[float, Meta(ge=0, le=LATEST_TIME_S * 1000)]


class Fingerprint(Struct):
    device: str = field(name="d")
    sensors: dict[str, dict[str, Any] | None] = field(name="s")
    family: str = field(name="f", default="")
    time_ms: TimeMs = field(name="t", default=0)  # 0 is "now"
    location: str | None = field(name="l", default=None)  # a room, while learning

    def __post_init__(self) -> None:
        self.family, self.device = self.family.strip().lower(), self.device.strip().lower()
        self.location = (self.location or "").strip().lower() or None
        if SECONDS_FROM <= self.time_ms < LATEST_TIME_S:
            self.time_ms *= 1000

    @property
    def time_s(self) -> float | None:
        return self.time_ms / 1000 or None

    def heard(self) -> list[tuple[str, str, Any]]:
        """Radio, address and dBm, with WiFi first."""
        return [(radio, *pair) for radio in RADIOS for pair in (self.sensors.get(radio) or {}).items()]


class AccessPoint(Struct):
    mac: str
    rssi: float


class FindFingerprint(Struct):
    """The body of `/learn` and `/track`, which FIND3 keeps for the clients of its forerunner, FIND."""

    group: str
    username: str
    wifi: list[AccessPoint] = field(name="wifi-fingerprint")
    location: str | None = None
    timestamp: TimeMs = 0

    def converted(self, learning: bool) -> Fingerprint:
        sensors: dict[str, dict[str, Any] | None] = {"wifi": {one.mac: one.rssi for one in self.wifi}}
        return Fingerprint(self.username, sensors, self.group, self.timestamp, self.location if learning else None)
