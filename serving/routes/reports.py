"""How long devices stayed where: stay by stay, and summed up in reports."""

from litestar.params import FromQuery

from radiofix.errors import InputError
from radiofix.serving.http.cursors import from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, Limit, Route
from radiofix.store.whereabouts.stays import Selection, StayKey, find_stays
from radiofix.types.events import StaysReply
from radiofix.types.scans import LATEST_TIME_S, Name, Time, unix_seconds


async def stays(
    request: ApiRequest,
    device: FromQuery[Name | None] = None,
    zone: FromQuery[Name | None] = None,
    type: FromQuery[Name | None] = None,
    since: FromQuery[Time] = 0.0,
    until: FromQuery[Time] = LATEST_TIME_S,
    limit: FromQuery[Limit] = 10_000,
    cursor: FromQuery[str | None] = None,
) -> StaysReply:
    """The stays that overlap a period, in the order in which they ended. Those that go on come last, with no end."""
    selection = Selection(unix_seconds(since), unix_seconds(until), device, zone, type)
    if selection.since_s >= selection.until_s:
        raise InputError("`since` must be before `until`.")
    found, last = await request.worker.read_apart(
        find_stays, request.site.name, selection, limit, from_cursor(cursor, StayKey)
    )
    return StaysReply(found, to_cursor(last))


ROUTES = [Route("GET", "stays", READERS, stays)]
