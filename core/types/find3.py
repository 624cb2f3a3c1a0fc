"""FIND3's fingerprint: the body of its `/data` and `/passive`, and a line of its dumps."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from radiofix.types.scans import LATEST_TIME_S

RADIOS = ("wifi", "bluetooth", "ble")  # its other sensors, such as a thermometer, are not signal strengths


class Fingerprint(Struct):
    device: str = field(name="d")
    sensors: dict[str, dict[str, Any] | None] = field(name="s")
    family: str = field(name="f", default="")
    time_ms: Annotated[float, Meta(ge=0, le=LATEST_TIME_S * 1000)] = field(name="t", default=0)  # 0 is "now"
    location: str | None = field(name="l", default=None)  # a room, while learning

    def __post_init__(self) -> None:
        self.family, self.device = self.family.strip().lower(), self.device.strip().lower()
        self.location = (self.location or "").strip().lower() or None

    def heard(self) -> list[tuple[str, str, Any]]:
        """Radio, address and dBm, with WiFi first."""
        return [(radio, *pair) for radio in RADIOS for pair in (self.sensors.get(radio) or {}).items()]
