"""Running a survey: its collectors and tags, tapped visits, coverage, and what the checks said."""

import asyncio
import time
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from radiofix.errors import InputError
from radiofix.serving.http.asgi import Content
from radiofix.serving.http.calls import ADMINS, READERS, Call, Route
from radiofix.serving.launch.invitations import Invitation, issue_invitation
from radiofix.serving.routes.coverage import Suggestion, suggest
from radiofix.serving.routes.data_docs import data_docs_page
from radiofix.store import collectors as fleet
from radiofix.store.collectors import CollectorStatus
from radiofix.store.evidence import Checkup, Comparison, SurveyMap, load_evidence
from radiofix.store.sites import change_site
from radiofix.store.tags import enrol_tag, enrolled_tags, remove_tag
from radiofix.store.visits import store_tapped_visit, waiting_visits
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
    tags = await call.worker.read(enrolled_tags, call.site.name)
    return CollectorsReply(await call.worker.read(fleet.list_collectors, call.site.name), tags)


async def invite(call: Call) -> Invitation:
    """Issue a code that enrols one collector. A code for a name in use replaces that collector."""
    return await call.on_site(issue_invitation, call.input.name, call.input.fixed, call.input.minutes)


async def revoke(call: Call) -> CollectorsReply:
    """End a collector's token."""
    await call.worker.write(fleet.revoke_collector, call.site.name, call.path["name"])
    return await collectors(call)


async def add_tag(call: Call) -> CollectorsReply:
    """Have the fixed collectors listen for a tag."""
    await call.worker.write(enrol_tag, call.site.name, call.input.id, call.input.device)
    return await collectors(call)


async def delete_tag(call: Call) -> CollectorsReply:
    """Stop listening for a tag."""
    await call.worker.write(remove_tag, call.site.name, call.path["id"])
    return await collectors(call)


async def discovery(call: Call) -> DiscoveryReply:
    """Have the carried collectors keep new steady senders for a while. Those in a tapped visit become anchors."""
    until_s = time.time() + 60 * call.input.minutes
    await call.on_site(change_site, lambda site: replace(site, discover_until_s=until_s))
    return DiscoveryReply(until_s)


async def tap(call: Call) -> VisitReply:
    """Store a visit from its waypoints alone. What the server has from that device and time is what it heard."""
    if call.input.scans is not None:
        raise InputError("A tapped visit has no `scans`. Send one that has them to `visits`.")
    return await call.worker.write(store_tapped_visit, call.site.name, call.input, call.grant)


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
