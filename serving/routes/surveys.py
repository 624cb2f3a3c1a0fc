"""Running a survey: its collectors and tags, tapped visits, coverage, and what the checks said."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from radiofix.errors import InputError
from radiofix.serving.http.asgi import Content
from radiofix.serving.http.calls import ADMINS, READERS, Call, Route
from radiofix.serving.routes.coverage import Suggestion, suggest
from radiofix.serving.routes.data_docs import data_docs_page
from radiofix.serving.tapping import discover_for, waiting_visits, with_stored_scans
from radiofix.store import collectors as fleet
from radiofix.store.collectors import CollectorStatus, Invitation
from radiofix.store.evidence import Checkup, Comparison, SurveyMap, load_evidence
from radiofix.store.visits import site_orders, store_visit
from radiofix.types.scans import Name
from radiofix.types.visits import Visit, VisitReply


class CollectorsReply(Struct):
    collectors: list[CollectorStatus]
    tags: dict[str, str]  # what fixed collectors listen for: an address or beacon id, to its device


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


class CoverageReply(Struct):
    waiting: list[Visit]  # for the next training to take in; the rest are in the site's `survey`
    suggestions: list[Suggestion]


async def collectors(call: Call) -> CollectorsReply:
    """Each collector's last contact, backlog, rate and problems; and the enrolled tags."""
    orders = await call.worker.read(site_orders, call.site.name, None)
    return CollectorsReply(await call.worker.read(fleet.list_collectors, call.site.name), orders.tags)


async def invite(call: Call) -> Invitation:
    """Issue a code that enrols one collector. A code for a name in use replaces that collector."""
    return await call.on_site(fleet.issue_invitation, call.input.name, call.input.fixed, call.input.minutes)


async def revoke(call: Call) -> CollectorsReply:
    """End a collector's token."""
    await call.worker.write(fleet.revoke_collector, call.site.name, call.path["name"])
    return await collectors(call)


async def add_tag(call: Call) -> CollectorsReply:
    """Have the fixed collectors listen for a tag."""
    await call.worker.write(fleet.enrol_tag, call.site.name, call.input.id, call.input.device)
    return await collectors(call)


async def delete_tag(call: Call) -> CollectorsReply:
    """Stop listening for a tag."""
    await call.worker.write(fleet.remove_tag, call.site.name, call.path["id"])
    return await collectors(call)


async def discovery(call: Call) -> DiscoveryReply:
    """Have the carried collectors keep new steady senders for a while. Those in a tapped visit become anchors."""
    return DiscoveryReply(await call.on_site(discover_for, call.input.minutes))


async def tap(call: Call) -> VisitReply:
    """Store a visit from its waypoints alone. What the server has from that device and time is what it heard."""
    if call.input.scans is not None:
        raise InputError("A tapped visit has no `scans`. Send one that has them to `visits`.")
    visit = await call.worker.read(with_stored_scans, call.site.name, call.input)
    return await call.worker.write(store_visit, call.site.name, visit, call.grant)


async def coverage(call: Call) -> CoverageReply:
    """The visits that wait for a training, and where more would help most."""
    champion, checkup = call.worker.champions.get(call.site.name), await call.on_site(load_evidence, Checkup)
    judged = await call.on_site(load_evidence, Comparison, champion.model.version) if champion else None
    survey = await call.on_site(load_evidence, SurveyMap) or SurveyMap()
    waiting = await call.worker.read(waiting_visits, call.site.name)
    health = checkup.health if checkup else None
    return CoverageReply(waiting, await asyncio.to_thread(suggest, survey, waiting, call.site.zones, judged, health))


async def checks(call: Call) -> Content:
    """A page of a survey's Data Docs, from `data-docs/index.html`; or `set-aside.csv`."""
    return await call.on_site(data_docs_page, call.path["survey"], call.path["page"])


SURVEY_ROUTES = [
    Route("GET", "collectors", READERS, collectors, CollectorsReply),
    Route("POST", "invitations", ADMINS, invite, Invitation, InviteRequest),
    Route("DELETE", "collectors/{name}", ADMINS, revoke, CollectorsReply),
    Route("POST", "tags", ADMINS, add_tag, CollectorsReply, TagRequest),
    Route("DELETE", "tags/{id}", ADMINS, delete_tag, CollectorsReply),
    Route("PUT", "discovery", ADMINS, discovery, DiscoveryReply, DiscoveryRequest),
    Route("POST", "taps", ADMINS, tap, VisitReply, Visit),
    Route("GET", "coverage", READERS, coverage, CoverageReply),
    Route("GET", "checks/{survey}/{page}", READERS, checks, bytes, media="*/*"),
]
