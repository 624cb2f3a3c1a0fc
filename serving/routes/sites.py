"""Sites, with their floor plans."""

import asyncio

from litestar import Response
from litestar.params import FromPath, FromQuery, JSONBody, RawBody
from msgspec import Struct

from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, READERS, Route
from radiofix.store import plans
from radiofix.store.evidence import SurveyMap, dataset_hash, load_evidence
from radiofix.store.plans import Floor, Placement, Plan
from radiofix.store.sites import Site, create_site, site_names, site_or_new
from radiofix.types.scans import ModelVersion, Name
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
    stale_after_s: float
    plans: list[Plan]
    zones: tuple[Zone, ...]
    survey: SurveyMap
    survey_current: bool  # if not, the dataset has changed since; a `check` job renews the map


async def sites(request: ApiRequest) -> SitesReply:
    """The sites that the token holds for."""
    worker = request.worker
    names = {*await asyncio.to_thread(site_names, worker.settings), *worker.champions.sites()}
    return SitesReply([_summary(request, name) for name in sorted(names) if request.grant.site in (None, name)])


async def add_site(request: ApiRequest, data: JSONBody[NewSite]) -> SiteSummary:
    """Make an empty site."""
    request.require_all_sites()
    await asyncio.to_thread(create_site, request.worker.settings, Site(name=data.name))
    return _summary(request, data.name)


async def site(request: ApiRequest) -> SiteReply:
    """All that a map needs: plans, drawn zones, and the survey's cells, anchors and learned zones."""
    found = await request.on_site(site_or_new)  # `request.site` may be a second old, and so lack a zone just drawn
    survey = await request.on_site(load_evidence, SurveyMap) or SurveyMap()
    return SiteReply(
        name=found.name,
        model=_summary(request, found.name).model,
        promotion=found.promotion,
        stale_after_s=found.stale_after_s,
        plans=await request.on_site(plans.site_plans),
        zones=found.zones,
        survey=survey,
        survey_current=survey.dataset == await request.on_site(dataset_hash),
    )


async def put_picture(request: ApiRequest, floor: FromPath[Floor], body: RawBody) -> Plan:
    """Store a floor's plan: a PNG, JPEG or WebP picture."""
    async with request.worker.picture_turn:
        return await request.on_site(plans.store_picture, floor, body)


async def picture(request: ApiRequest, floor: FromPath[Floor], v: FromQuery[str] = "") -> Response[bytes]:
    """A floor's plan, as JPEG or PNG. With the plan's `picture` as `v`, a browser may keep the reply."""
    plan, content = await request.on_site(plans.read_picture, floor)
    cache = "private, max-age=86400" if v == plan.picture else "no-store"
    return Response(content, media_type=plan.media, headers={"cache-control": cache})


async def place_plan(request: ApiRequest, floor: FromPath[Floor], data: JSONBody[Placement]) -> Plan:
    """Say where a floor's plan lies, and at what scale."""
    return await request.on_site(plans.place_plan, floor, data)


async def delete_plan(request: ApiRequest, floor: FromPath[Floor]) -> Plan:
    """Remove a floor's plan."""
    return await request.on_site(plans.remove_plan, floor)


def _summary(request: ApiRequest, name: str) -> SiteSummary:
    champion = request.worker.champions.get(name)
    return SiteSummary(name, champion.model if champion else None)


ROUTES = [
    Route("GET", "/v1/sites", READERS, sites),
    Route("POST", "/v1/sites", ADMINS, add_site),
    Route("GET", "/v1/sites/{site}", READERS, site),
    Route("PUT", "plans/{floor}/picture", ADMINS, put_picture),
    Route("GET", "plans/{floor}/picture", READERS, picture, media="image/*"),
    Route("PUT", "plans/{floor}", ADMINS, place_plan),
    Route("DELETE", "plans/{floor}", ADMINS, delete_plan),
]
