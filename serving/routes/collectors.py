"""The routes that collectors call."""

import time

import msgspec

from radiofix.serving.http.calls import SENDERS, Call, Route, ServerCall
from radiofix.serving.positioning.join import ReadingsJob
from radiofix.store.collectors import record_heartbeat, redeem, site_orders
from radiofix.store.live.readings import count_readings
from radiofix.store.visits import store_visit, withdraw_visit
from radiofix.types.collectors import EnrolReply, EnrolRequest, HeardReply, Heartbeat, OrdersReply
from radiofix.types.scans import ReadingsReply, ReadingsRequest, Time, anchor_id, unix_seconds
from radiofix.types.visits import MAX_VISIT_S, Visit, VisitReply


class HeardQuery(msgspec.Struct, forbid_unknown_fields=True):
    since: Time


async def enrol(call: ServerCall) -> EnrolReply:
    """Trade the secret of an enrolment code for a collector's token, once."""
    return await call.worker.write(redeem, call.input)


async def readings(call: Call) -> ReadingsReply:
    """Store the readings of fixed receivers durably, and join them into scans."""
    body = call.input
    call.speak_for(anchor_id(reading.heard_by) for reading in body.readings)
    call.worker.devices.admit(call.site, {reading.device for reading in body.readings})
    sent_s = None if body.sent is None else unix_seconds(body.sent)
    return await call.worker.joining.submit(ReadingsJob(call.site.name, body.readings, time.time(), sent_s))


async def orders(call: Call) -> OrdersReply:
    """The anchors and tags to listen for, and the server's clock."""
    received_s, champion = time.time(), call.worker.champions.get(call.site.name)
    if champion:
        card = champion.locator.card
        scan_s = max(min(card.bin_s, card.period_s), 0.1)  # as wide as the scans that the model learned from
        found = await call.worker.read(site_orders, call.site.name, card.anchors, scan_s)
    else:
        found = await call.worker.read(site_orders, call.site.name)
    found = msgspec.structs.replace(found, discover=received_s < call.site.discover_until_s)
    return OrdersReply(found, received_s, time.time())


async def heartbeat(call: Call) -> OrdersReply:
    """Report how a collector is doing, and get its orders."""
    received_s = time.time()
    await call.worker.write(record_heartbeat, call.grant, call.input, received_s)
    return msgspec.structs.replace(await orders(call), received=received_s)


async def add_visit(call: Call) -> VisitReply:
    """Store one stay or walk of a survey, for the next training to take in."""
    return await call.worker.write(store_visit, call.site.name, call.input, call.grant)


async def undo_visit(call: Call) -> VisitReply:
    """Withdraw a visit, unless a training has taken it in."""
    return await call.worker.write(withdraw_visit, call.site.name, call.path["id"], call.grant)


async def heard(call: Call) -> HeardReply:
    """How often each fixed receiver has heard a device since a time in the last hour."""
    since_s = max(unix_seconds(call.input.since), time.time() - MAX_VISIT_S)
    return HeardReply(await call.worker.read(count_readings, call.site.name, call.path["device"], since_s))


COLLECTOR_ROUTES = [
    Route("POST", "/v1/enrol", (), enrol, EnrolReply, EnrolRequest),
    Route("POST", "readings", SENDERS, readings, ReadingsReply, ReadingsRequest),
    Route("GET", "orders", SENDERS, orders, OrdersReply),
    Route("POST", "heartbeat", SENDERS, heartbeat, OrdersReply, Heartbeat),
    Route("POST", "visits", SENDERS, add_visit, VisitReply, Visit),
    Route("DELETE", "visits/{id}", SENDERS, undo_visit, VisitReply),
    Route("GET", "devices/{device}/heard", SENDERS, heard, HeardReply, HeardQuery),
]
