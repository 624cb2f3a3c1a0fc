"""A site's settings."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from radiofix.errors import InputError
from radiofix.types.brokers import parse_broker
from radiofix.types.geography import Tie
from radiofix.types.whereabouts.events import Subscription
from radiofix.types.zones import Zone

SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]
Url = Annotated[str, msgspec.Meta(pattern=r"^(https?://\S+)?$")]


class Canary(msgspec.Struct, frozen=True):
    """A version that some devices get in place of the champion."""

    version: int
    share: float = 0.0
    devices: tuple[str, ...] = ()
    started_s: float = 0.0


class Site(msgspec.Struct, frozen=True):
    name: str
    max_speed_m_s: Positive = 4.0  # a jog; truth that moves faster is taken for a mistake
    stale_after_s: Positive = 120.0  # two missed scans of a throttled phone
    max_devices: Annotated[int, msgspec.Meta(ge=1)] = 100_000
    promotion: Literal["automatic", "approval"] = "automatic"
    webhook: Url = ""  # told of drift and of retraining
    keep_scans_days: Positive = 30.0  # from receipt
    keep_stays_days: Positive = 365.0  # likewise; with the coarse positions that reports are made of
    disk_budget_gb: Positive = 50.0  # for archived scans and readings: 30 days of about a thousand WiFi devices
    keep_versions: Annotated[int, msgspec.Meta(ge=2)] = 10
    keep_runs_days: Positive = 90.0  # of runs that made no version
    references: dict[str, tuple[float, ...]] = msgspec.field(default_factory=dict)  # devices that stand at known places
    successors: dict[str, str] = msgspec.field(default_factory=dict)  # a new anchor, to the one it replaced
    discover_until_s: float = 0.0  # until then, carried collectors look for new anchors
    tie: Tie | None = None
    zones: tuple[Zone, ...] = ()  # drawn ones
    zone_events: bool = False  # for learned zones; drawn zones, webhooks and `mqtt` each switch them on too
    zone_hold_s: Annotated[float, msgspec.Meta(ge=0, lt=1e9)] = 2.0  # as long as it takes to walk past a door
    dwell_s: Positive = 300.0
    silent_after_s: Positive = 3600.0  # then a device has a `silent` event, and reports list it as not seen
    zone_webhook: Url = ""  # gets every zone event
    webhooks: tuple[Subscription, ...] = ()
    mqtt: str = ""
    find3: bool = False
    track_strangers: bool = False  # whether ESPresense's and FIND3's scanners track tags that are not enrolled
    canary: Canary | None = None

    def __post_init__(self) -> None:
        if self.mqtt:
            parse_broker(self.mqtt)

    def without_device(self, device: str) -> "Site":
        references = {name: xyz_m for name, xyz_m in self.references.items() if name != device}
        canary = self.canary and replace(
            self.canary, devices=tuple(one for one in self.canary.devices if one != device)
        )
        return replace(self, references=references, canary=canary)

    @property
    def has_events(self) -> bool:
        return bool(self.zone_events or self.zones or self.zone_webhook or self.webhooks or self.mqtt)


def check_site_name(name: str) -> str:
    if not SITE_NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a site: use up to 63 letters, digits, '-' and '_'.")
    return name
