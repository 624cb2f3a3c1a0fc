"""Running a survey: its collectors and tags, tapped visits, coverage, and what the checks said."""

import asyncio
import time
from typing import Annotated

from litestar import Response
from litestar.params import FromPath, FromQuery, JSONBody
from msgspec import Meta, Struct
from msgspec.structs import replace

from radiofix.db.connections import Database
from radiofix.errors import InputError
from radiofix.serving.http.cursors import from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, READERS, Limit, Route
from radiofix.serving.launch.invitations import Invitation, issue_invitation
from radiofix.serving.surveys.coverage import Suggestion, suggest
from radiofix.serving.surveys.data_docs import data_docs_page
from radiofix.store.access import collectors as fleet
from radiofix.store.access.collectors import CollectorStatus
from radiofix.store.evidence import Checkup, Comparison, SurveyMap, load_evidence
from radiofix.store.messages.mqtt_links import mqtt_link
from radiofix.store.sites import change_site
from radiofix.store.surveys.tags import enrol_tag, enrolled_tags, remove_tag, tags_heard
from radiofix.store.surveys.visits import site_visits, store_tapped_visit, waiting_visits
from radiofix.types.brokers import BrokerLink
from radiofix.types.scans import Name
from radiofix.types.sites import Site
from radiofix.types.visits import Visit, VisitReply, Waypoint


class CollectorsReply(Struct):
    collectors: list[CollectorStatus]
    tags: dict[str, str]  # what fixed collectors listen for: an address or beacon id, to its device
    tags_heard: dict[str, float | None]  # when each of those was last heard, if ever
    mqtt: BrokerLink | None  # null for a site without a broker


class InviteRequest(Struct, forbid_unknown_fields=True):
    name: Name | None = None
    fixed: bool = False
    minutes: Annotated[float, Meta(ge=0, le=1440)] = 15


class TagRequest(Struct, forbid_unknown_fields=True):
    id: Name
    device: Name | None = None


class DiscoveryRequest(Struct, forbid_unknown_fields=True):
    minutes: Annotated[float, Meta(ge=0, le=1440)] = 60  # 0 ends it


class DiscoveryReply(Struct):
    until: float


class ListedVisit(Struct):
    id: str
    device: str
    waypoints: list[Waypoint]
    state: str  # waiting, taking, taken, refused or excluded
    reason: str | None  # why the checks refused it


class VisitsReply(Struct):
    visits: list[ListedVisit]
    next: str | None


class CoverageReply(Struct):
    waiting: list[Visit]  # for the next training to take in; the rest are in the site's `survey`
    suggestions: list[Suggestion]


async def collectors(request: ApiRequest) -> CollectorsReply:
    """Each collector's state, backlog, rate and problems; the enrolled tags; and the link to the MQTT broker."""

    def read(database: Database, site: Site) -> CollectorsReply:
        tags = enrolled_tags(database, site.name), tags_heard(database, site.name)
        return CollectorsReply(fleet.list_collectors(database, site.name), *tags, mqtt_link(database, site))

    return await request.worker.read(read, request.site)


async def invite(request: ApiRequest, data: JSONBody[InviteRequest]) -> Invitation:
    """Issue a code that enrols one collector. A code for a name in use replaces that collector."""
    return await request.on_site(issue_invitation, data.name, data.fixed, data.minutes)


async def revoke(request: ApiRequest, name: FromPath[str], forget: FromQuery[bool] = False) -> CollectorsReply:
    """End a collector's token; or with `forget`, take a revoked one off the list."""
    await request.worker.write(fleet.forget_collector if forget else fleet.revoke_collector, request.site.name, name)
    return await collectors(request)


async def add_tag(request: ApiRequest, data: JSONBody[TagRequest]) -> CollectorsReply:
    """Have the fixed collectors listen for a tag."""
    await request.worker.write(enrol_tag, request.site.name, data.id, data.device)
    return await collectors(request)


async def delete_tag(request: ApiRequest, id: FromPath[str]) -> CollectorsReply:
    """Stop listening for a tag."""
    await request.worker.write(remove_tag, request.site.name, id)
    return await collectors(request)


async def discovery(request: ApiRequest, data: JSONBody[DiscoveryRequest]) -> DiscoveryReply:
    """Have the carried collectors keep new steady senders for a while. Those in a tapped visit become anchors."""
    until_s = time.time() + 60 * data.minutes
    await request.on_site(change_site, lambda site: replace(site, discover_until_s=until_s))
    return DiscoveryReply(until_s)


async def tap(request: ApiRequest, data: JSONBody[Visit]) -> VisitReply:
    """Store a visit from its waypoints alone. What the server has from that device and time is what it heard."""
    if data.scans is not None:
        raise InputError("A tapped visit has no `scans`. Send one that has them to `visits`.")
    return await request.worker.write(store_tapped_visit, request.site.name, data, request.grant)


async def visits(
    request: ApiRequest, limit: FromQuery[Limit] = 1000, cursor: FromQuery[str | None] = None
) -> VisitsReply:
    """Every visit that has not been withdrawn, newest first and without its scans."""
    stored = {
        (one.received_s, one.visit.id): one for one in await request.worker.read_apart(site_visits, request.site.name)
    }
    before = from_cursor(cursor, tuple[float, str])
    keys = sorted((key for key in stored if before is None or key < before), reverse=True)
    page = [stored[key] for key in keys[:limit]]
    listed = [ListedVisit(one.visit.id, one.visit.device, one.visit.waypoints, one.state, one.reason) for one in page]
    return VisitsReply(listed, to_cursor(keys[limit - 1]) if len(keys) > limit else None)


async def coverage(request: ApiRequest) -> CoverageReply:
    """The visits that wait for a training, and where more would help most."""
    champion, checkup = request.worker.champions.get(request.site.name), await request.on_site(load_evidence, Checkup)
    judged = await request.on_site(load_evidence, Comparison, champion.model.version) if champion else None
    survey = await request.on_site(load_evidence, SurveyMap) or SurveyMap()
    waiting = await request.worker.read_apart(waiting_visits, request.site.name)
    health = checkup.health if checkup else None
    return CoverageReply(waiting, await asyncio.to_thread(suggest, survey, waiting, request.site.zones, judged, health))


async def checks(request: ApiRequest, survey: FromPath[str], page: FromPath[str]) -> Response[bytes]:
    """A page of a survey's Data Docs, from `data-docs/index.html`; or `set-aside.csv`."""
    return await request.on_site(data_docs_page, survey, page.removeprefix("/"))


ROUTES = [
    Route("GET", "collectors", READERS, collectors),
    Route("POST", "invitations", ADMINS, invite),
    Route("DELETE", "collectors/{name}", ADMINS, revoke),
    Route("POST", "tags", ADMINS, add_tag),
    Route("DELETE", "tags/{id}", ADMINS, delete_tag),
    Route("PUT", "discovery", ADMINS, discovery),
    Route("POST", "taps", ADMINS, tap),
    Route("GET", "visits", READERS, visits),
    Route("GET", "coverage", READERS, coverage),
    Route("GET", "checks/{survey}/{page}", READERS, checks, media="*/*"),
]
