"""A site: one building or area, with its settings and a folder of its own."""

import re
from collections.abc import Callable
from typing import Annotated, Literal

import msgspec

from radiofix.db.locks import lock
from radiofix.errors import InputError, NotFoundError, RefusedError
from radiofix.settings import Settings
from radiofix.store.files import Stamped, Stored, read_document, storage_root, write_document
from radiofix.types.geography import Tie
from radiofix.types.zones import Zone

SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]
Url = Annotated[str, msgspec.Meta(pattern=r"^(https?://\S+)?$")]
Broker = Annotated[str, msgspec.Meta(pattern=r"^(mqtts?://([^\s/@?#]+@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?)?$")]


class Site(Stamped, frozen=True):
    name: str
    max_speed_m_s: Positive = 4.0  # a jog; truth that moves faster is taken for a mistake
    stale_after_s: Positive = 120.0  # two missed scans of a throttled phone
    max_devices: Annotated[int, msgspec.Meta(ge=1)] = 100_000
    promotion: Literal["automatic", "approval"] = "automatic"
    webhook: Url = ""  # told of drift and of retraining
    keep_scans_days: Positive = 30.0  # from receipt
    keep_versions: Annotated[int, msgspec.Meta(ge=2)] = 10
    keep_runs_days: Positive = 90.0  # of runs that made no version
    references: dict[str, tuple[float, ...]] = msgspec.field(default_factory=dict)  # devices that stand at known places
    successors: dict[str, str] = msgspec.field(default_factory=dict)  # a new anchor, to the one it replaced
    discover_until_s: float = 0.0  # until then, carried collectors look for new anchors
    tie: Tie | None = None
    zones: tuple[Zone, ...] = ()  # drawn ones
    zone_events: bool = False  # for learned zones; drawn zones, `zone_webhook` and `mqtt` each switch them on too
    zone_hold_s: Annotated[float, msgspec.Meta(ge=0, lt=1e9)] = 2.0  # as long as it takes to walk past a door
    dwell_s: Positive = 300.0
    zone_webhook: Url = ""
    mqtt: Broker = ""
    find3: bool = False
    track_strangers: bool = False  # whether ESPresense's and FIND3's scanners track tags that are not enrolled

    @property
    def has_events(self) -> bool:
        return bool(self.zone_events or self.zones or self.zone_webhook or self.mqtt)


def site_folder(settings: Settings, name: str) -> Stored:
    if not SITE_NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a site: use up to 63 letters, digits, '-' and '_'.")
    return storage_root(settings) / "sites" / name


def site_exists(settings: Settings, name: str) -> bool:
    return (site_folder(settings, name) / "site.json").exists()


def site_names(settings: Settings) -> list[str]:
    folder = storage_root(settings) / "sites"
    try:
        names = [path.name for path in folder.iterdir()]  # on S3, a glob would list every site's datasets too
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(name for name in names if SITE_NAME.fullmatch(name) and site_exists(settings, name))


def load_site(settings: Settings, name: str) -> Site:
    try:
        return read_document(site_folder(settings, name) / "site.json", Site)
    except FileNotFoundError:
        raise NotFoundError(
            f"There is no site {name!r}. Make it with `radiofix site create` or `radiofix ingest`."
        ) from None


def site_or_new(settings: Settings, name: str) -> Site:
    return load_site(settings, name) if site_exists(settings, name) else Site(name=name)


def save_site(settings: Settings, site: Site) -> None:
    settings.folder()
    write_document(site_folder(settings, site.name) / "site.json", site)


def change_site(settings: Settings, name: str, change: Callable[[Site], Site]) -> Site:
    """Under a lock, since commands and the API's replicas all rewrite the one document."""
    with lock(settings, "sites"):
        save_site(settings, changed := change(load_site(settings, name)))
    return changed


def create_site(settings: Settings, site: Site) -> None:
    if site_exists(settings, site.name):
        raise RefusedError(f"The site {site.name!r} already exists. Change its settings with `radiofix site set`.")
    save_site(settings, site)
