"""Drawing, changing and removing a site's zones."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from litestar.params import FromPath, FromQuery, JSONBody
from msgspec import Meta, Struct

from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, Route
from radiofix.store import zones as store
from radiofix.store.plans import Floor
from radiofix.store.sites import create_site
from radiofix.types.outlines import check_drawn
from radiofix.types.zones import MAX_ZONES, Zone

Zones = Annotated[tuple[Zone, ...], Meta(max_length=MAX_ZONES)]


class ZonesChange(Struct, forbid_unknown_fields=True):
    remove: Zones = ()
    add: Zones = ()


class ZonesReply(Struct):
    zones: tuple[Zone, ...]


async def add_zone(request: ApiRequest, data: JSONBody[Zone]) -> ZonesReply:
    """Draw a zone, in the place of any of that name on that floor."""
    await _prepare(request, [data])
    return ZonesReply((await request.on_site(store.draw_zones, [data])).zones)


async def change_zones(request: ApiRequest, data: JSONBody[ZonesChange]) -> ZonesReply:
    """Remove exactly these outlines and add those, all or nothing. That also renames or reshapes a zone."""
    await _prepare(request, data.add)
    return ZonesReply((await request.on_site(store.change_zones, data.remove, data.add)).zones)


async def delete_zone(request: ApiRequest, name: FromPath[str], floor: FromQuery[Floor | None] = None) -> ZonesReply:
    """Remove every outline of that name: on one floor, or on all."""
    return ZonesReply((await request.on_site(store.remove_zone, name, floor)).zones)


async def _prepare(request: ApiRequest, new: Sequence[Zone]) -> None:
    for zone in new:
        await asyncio.to_thread(check_drawn, zone)
    # A packaged Bento has the model alone, until somebody draws on it.
    await asyncio.to_thread(create_site, request.worker.settings, request.site, exist_ok=True)


ROUTES = [
    Route("POST", "zones", ADMINS, add_zone),
    Route("PATCH", "zones", ADMINS, change_zones),
    Route("DELETE", "zones/{name}", ADMINS, delete_zone),
]
