"""Sites, with their plans and zones, and where their devices have been."""

import asyncio
from contextlib import closing
from typing import Annotated

from msgspec import Meta, Struct

from radiofix.db.connections import connect
from radiofix.errors import ApiError, InputError
from radiofix.serving.http.asgi import Content
from radiofix.serving.http.calls import ADMINS, READERS, Call, Route, ServerCall
from radiofix.store import plans
from radiofix.store.evidence import SurveyMap, dataset_hash, load_evidence
from radiofix.store.live.history import Replay, sample_history
from radiofix.store.plans import Floor, Placement, Plan
from radiofix.store.sites import Site, create_site, site_exists, site_names, site_or_new
from radiofix.store.zones import draw_zones, remove_zone
from radiofix.types.scans import ModelVersion, Name, Time, unix_seconds
from radiofix.types.zones import Zone


class NewSite(Struct, forbid_unknown_fields=True):
    name: Name


class SiteSummary(Struct):
    name: str
    model: ModelVersion | None


class SitesReply(Struct):
    sites: list[SiteSummary]


class SiteReply(SiteSummary):
    promotion: str
    plans: list[Plan]
    zones: tuple[Zone, ...]
    survey: SurveyMap
    survey_current: bool  # if not, the dataset has changed since; a `check` job renews the map


class ZonesReply(Struct):
    zones: tuple[Zone, ...]


class FloorQuery(Struct, forbid_unknown_fields=True):
    floor: Floor | None = None


class PictureQuery(Struct, forbid_unknown_fields=True):
    v: str = ""  # the plan's `picture`; a browser that gives it may keep the reply


class ReplayQuery(Struct, forbid_unknown_fields=True):
    since: Time
    until: Time
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 30_000


async def sites(call: ServerCall) -> SitesReply:
    """The sites that the token holds for."""
    worker = call.worker
    names = {*await asyncio.to_thread(site_names, worker.settings), *worker.champions.sites()}
    return SitesReply([_summary(call, name) for name in sorted(names) if call.grant.site in (None, name)])


async def add_site(call: ServerCall) -> SiteSummary:
    """Make an empty site."""
    if call.grant.site is not None:
        raise ApiError(403, f"This token is for the site {call.grant.site!r} alone.")
    await asyncio.to_thread(create_site, call.worker.settings, Site(name=call.input.name))
    return _summary(call, call.input.name)


async def site(call: Call) -> SiteReply:
    """All that a map needs: plans, drawn zones, and the survey's cells, anchors and learned zones."""
    found = await call.on_site(site_or_new)  # `call.site` may be a second old, and so lack a zone just drawn
    survey = await call.on_site(load_evidence, SurveyMap) or SurveyMap()
    return SiteReply(
        name=found.name,
        model=_summary(call, found.name).model,
        promotion=found.promotion,
        plans=await call.on_site(plans.site_plans),
        zones=found.zones,
        survey=survey,
        survey_current=survey.dataset == await call.on_site(dataset_hash),
    )


async def put_picture(call: Call) -> Plan:
    """Store a floor's plan: a PNG, JPEG or WebP picture."""
    async with call.worker.picture_turn:
        return await call.on_site(plans.store_picture, call.path_as("floor", Floor), call.input)


async def picture(call: Call) -> Content:
    """A floor's plan: JPEG if it came as that, and else PNG."""
    plan, content = await call.on_site(plans.read_picture, call.path_as("floor", Floor))
    return Content(content, plan.media, cache="private, max-age=86400" if call.input.v == plan.picture else "no-store")


async def place_plan(call: Call) -> Plan:
    """Say where a floor's plan lies, and at what scale."""
    return await call.on_site(plans.place_plan, call.path_as("floor", Floor), call.input)


async def delete_plan(call: Call) -> Plan:
    """Remove a floor's plan."""
    return await call.on_site(plans.remove_plan, call.path_as("floor", Floor))


async def add_zone(call: Call) -> ZonesReply:
    """Draw a zone, in the place of any of that name on that floor."""
    if not await call.on_site(site_exists):  # a packaged Bento has the model alone
        await asyncio.to_thread(create_site, call.worker.settings, call.site)
    return ZonesReply((await call.on_site(draw_zones, [call.input])).zones)


async def delete_zone(call: Call) -> ZonesReply:
    """Remove a drawn zone: on one floor, or on all."""
    return ZonesReply((await call.on_site(remove_zone, call.path["name"], call.input.floor)).zones)


async def site_history(call: Call) -> Replay:
    """Every device's positions between two times, thinned evenly to at most `limit`."""
    since_s, until_s = unix_seconds(call.input.since), unix_seconds(call.input.until)
    if since_s >= until_s:
        raise InputError("`since` must be before `until`.")

    def read() -> Replay:
        with closing(connect(call.worker.settings)) as database:  # its own, so that streams go on meanwhile
            return sample_history(database, call.site.name, since_s, until_s, call.input.limit)

    return await asyncio.to_thread(read)


def _summary(call: Call | ServerCall, name: str) -> SiteSummary:
    champion = call.worker.champions.get(name)
    return SiteSummary(name, champion.model if champion else None)


SITE_ROUTES = [
    Route("GET", "/v1/sites", READERS, sites, SitesReply),
    Route("POST", "/v1/sites", ADMINS, add_site, SiteSummary, NewSite),
    Route("GET", "/v1/sites/{site}", READERS, site, SiteReply),
    Route("PUT", "plans/{floor}/picture", ADMINS, put_picture, Plan, bytes),
    Route("GET", "plans/{floor}/picture", READERS, picture, bytes, PictureQuery, media="image/*"),
    Route("PUT", "plans/{floor}", ADMINS, place_plan, Plan, Placement),
    Route("DELETE", "plans/{floor}", ADMINS, delete_plan, Plan),
    Route("POST", "zones", ADMINS, add_zone, ZonesReply, Zone),
    Route("DELETE", "zones/{name}", ADMINS, delete_zone, ZonesReply, FloorQuery),
    Route("GET", "history", READERS, site_history, Replay, ReplayQuery),
]
