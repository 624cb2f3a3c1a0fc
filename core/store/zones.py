"""Changes to a site's drawn zones, from the command line and the API alike."""

from collections.abc import Sequence

import msgspec

from radiofix.errors import InputError, NotFoundError, RefusedError
from radiofix.settings import Settings
from radiofix.store.sites import Site, change_site
from radiofix.types.zones import MAX_ZONES, Zone


def draw_zones(settings: Settings, name: str, new: Sequence[Zone]) -> Site:
    """Each takes the place of any zone of its name on its floor."""
    replaced = {(one.name, one.floor) for one in new}

    def drawn(site: Site) -> Site:
        return _with_zones(site, [*(one for one in site.zones if (one.name, one.floor) not in replaced), *new])

    return change_site(settings, name, drawn)


def change_zones(settings: Settings, name: str, remove: Sequence[Zone], add: Sequence[Zone]) -> Site:
    """Zones are named by their whole value, so nothing goes but what the caller saw. Others of their name stay."""

    def changed(site: Site) -> Site:
        stored = dict.fromkeys(site.zones)
        for zone in set(remove):
            if zone not in stored:
                raise RefusedError(f"The zone {zone.name!r} has been changed or removed meanwhile. Nothing was saved.")
            del stored[zone]
        return _with_zones(site, list(stored | dict.fromkeys(add)))

    return change_site(settings, name, changed)


def remove_zone(settings: Settings, name: str, zone: str, floor: int | None = None) -> Site:
    """Without a floor, on every floor."""

    def removed(site: Site) -> Site:
        kept = [one for one in site.zones if one.name != zone or floor not in (None, one.floor)]
        if len(kept) == len(site.zones):
            raise NotFoundError(
                f"{name!r} has no drawn zone {zone!r}. `radiofix zone list {name}` shows them. "
                f"A learned zone is removed with `radiofix zone forget {name} NAME`."
            )
        return _with_zones(site, kept)

    return change_site(settings, name, removed)


def _with_zones(site: Site, zones: Sequence[Zone]) -> Site:
    if len(zones) > MAX_ZONES:
        raise InputError(f"A site has at most {MAX_ZONES:,} drawn zones.")
    return msgspec.structs.replace(site, zones=tuple(zones))
