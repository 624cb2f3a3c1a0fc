"""Changes to a site's drawn zones, from the command line and the API alike."""

from collections.abc import Sequence

import msgspec

from radiofix.errors import InputError, NotFoundError
from radiofix.locks import lock
from radiofix.settings import Settings
from radiofix.sites import Site, load_site, save_site
from radiofix.zones import MAX_ZONES, Zone


def draw_zones(settings: Settings, name: str, new: Sequence[Zone]) -> Site:
    """Each takes the place of any zone of its name on its floor."""
    replaced = {(one.name, one.floor) for one in new}
    with lock(settings, "zones"):
        site = load_site(settings, name)
        kept = [one for one in site.zones if (one.name, one.floor) not in replaced]
        return _with_zones(settings, site, [*kept, *new])


def remove_zone(settings: Settings, name: str, zone: str, floor: int | None = None) -> Site:
    """Without a floor, on every floor."""
    with lock(settings, "zones"):
        site = load_site(settings, name)
        kept = [one for one in site.zones if one.name != zone or floor not in (None, one.floor)]
        if len(kept) == len(site.zones):
            raise NotFoundError(f"{name!r} has no zone {zone!r}. `radiofix zone list {name}` shows them.")
        return _with_zones(settings, site, kept)


def _with_zones(settings: Settings, site: Site, zones: Sequence[Zone]) -> Site:
    if len(zones) > MAX_ZONES:
        raise InputError(f"A site has at most {MAX_ZONES:,} drawn zones.")
    changed = msgspec.structs.replace(site, zones=tuple(zones))
    save_site(settings, changed)
    return changed
