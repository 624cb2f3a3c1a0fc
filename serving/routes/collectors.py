"""The routes that collectors call."""

import time

import msgspec
from litestar.params import FromPath, FromQuery, JSONBody

from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import SENDERS, Route
from radiofix.serving.routes.positions import check_anchor_names
from radiofix.store.access.collectors import record_heartbeat, redeem, site_orders
from radiofix.store.live.readings import count_readings
from radiofix.store.surveys.visits import store_visit, withdraw_visit
from radiofix.types.collectors import EnrolReply, EnrolRequest, HeardReply, Heartbeat, OrdersReply
from radiofix.types.scans import Time, unix_seconds
from radiofix.types.visits import MAX_VISIT_S, Visit, VisitReply


async def enrol(request: ApiRequest, data: JSONBody[EnrolRequest]) -> EnrolReply:
    """Trade the secret of an enrolment code for a collector's token, once."""
    return await request.worker.write(redeem, data)


async def orders(request: ApiRequest) -> OrdersReply:
    """The anchors and tags to listen for, and the server's clock."""
    received_s, champion = time.time(), request.worker.champions.get(request.site.name)
    if champion:
        card = champion.locator.card
        scan_s = max(min(card.bin_s, card.period_s), 0.1)  # as wide as the scans that the model learned from
        found = await request.worker.read(site_orders, request.site.name, card.anchors, scan_s)
    else:
        found = await request.worker.read(site_orders, request.site.name)
    found = msgspec.structs.replace(found, discover=received_s < request.site.discover_until_s)
    return OrdersReply(found, received_s, time.time())


async def heartbeat(request: ApiRequest, data: JSONBody[Heartbeat]) -> OrdersReply:
    """Report how a collector is doing, and get its orders."""
    received_s = time.time()
    await request.worker.write(record_heartbeat, request.grant, data, received_s)
    return msgspec.structs.replace(await orders(request), received=received_s)


async def add_visit(request: ApiRequest, data: JSONBody[Visit]) -> VisitReply:
    """Store one stay or walk of a survey, for the next training to take in."""
    check_anchor_names(data.scans or ())
    return await request.worker.write(store_visit, request.site.name, data, request.grant)


async def undo_visit(request: ApiRequest, id: FromPath[str]) -> VisitReply:
    """Withdraw a visit, unless a training has taken it in."""
    return await request.worker.write(withdraw_visit, request.site.name, id, request.grant)


async def heard(request: ApiRequest, device: FromPath[str], since: FromQuery[Time]) -> HeardReply:
    """How often each fixed receiver has heard a device since a time in the last hour."""
    since_s = max(unix_seconds(since), time.time() - MAX_VISIT_S)
    return HeardReply(await request.worker.read(count_readings, request.site.name, device, since_s))


ROUTES = [
    Route("POST", "/v1/enrol", (), enrol),
    Route("GET", "orders", SENDERS, orders),
    Route("POST", "heartbeat", SENDERS, heartbeat),
    Route("POST", "visits", SENDERS, add_visit),
    Route("DELETE", "visits/{id}", SENDERS, undo_visit),
    Route("GET", "devices/{device}/heard", SENDERS, heard),
]
