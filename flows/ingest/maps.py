"""Gives a site the plans, shops and place on the globe that came with a survey."""

from collections.abc import Sequence

from msgspec.structs import replace

from radiofix.errors import InputError
from radiofix.flows.readers.formats.floor_maps import FloorMap
from radiofix.progress import note
from radiofix.settings import Settings
from radiofix.store.plans import Placement, place_plan, site_plans, store_picture
from radiofix.store.sites import Site, change_site
from radiofix.store.zones import draw_zones
from radiofix.types.geography import FloorOrigin, Tie


def store_maps(settings: Settings, site: str, maps: Sequence[FloorMap]) -> list[int]:
    """Gives the floors that got theirs. A floor that has a placed plan is left as its owner has it."""
    placed = {plan.floor for plan in site_plans(settings, site) if plan.placement}
    if not (new := [one for one in maps if one.floor not in placed]):
        return []
    change_site(settings, site, lambda before: _tied(before, new))
    stored = []
    for one in new:
        try:
            plan = store_picture(settings, site, one.floor, one.picture)
            place_plan(settings, site, one.floor, Placement(one.width_m / plan.width_px))
            stored.append(one.floor)
            if one.shops:
                draw_zones(settings, site, one.shops)
        except InputError as error:
            note(f"The map of floor {one.floor} is not stored whole. {error}")
        if one.shops_left_out:
            note(f"Floor {one.floor}: {one.shops_left_out} outlines cannot be zones, and are left out.")
    return stored


def _tied(site: Site, maps: Sequence[FloorMap]) -> Site:
    """At the origin of the floor nearest the ground. A tie that a person made stays as it is."""
    origins = {one.floor: one.origin_deg for one in maps if one.origin_deg}
    if not origins or (site.tie and not site.tie.floors):
        return site
    longitude, latitude = origins[min(origins, key=abs)]
    tie = site.tie or Tie(latitude, longitude)
    floors = {origin.floor: origin for origin in tie.floors}
    for floor, origin_deg in origins.items():
        x, y = tie.to_metres(*origin_deg)
        floors.setdefault(floor, FloorOrigin(floor, round(x, 3), round(y, 3)))
    return replace(site, tie=replace(tie, floors=tuple(floors.values())))
