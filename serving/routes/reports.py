"""How long devices stayed where: stay by stay, and summed up in reports."""

import asyncio
from typing import Any, Literal

from litestar import Response
from litestar.params import FromQuery

from radiofix.errors import InputError
from radiofix.serving.http.cursors import from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, Limit, Route
from radiofix.serving.reports.page import POLICY, report_html
from radiofix.serving.reports.report import make_report, period
from radiofix.serving.reports.tables import TableName, report_csv
from radiofix.store.whereabouts.stays import StayFilter, StayKey, find_stays
from radiofix.types.scans import LATEST_TIME_S, Name, Time, unix_seconds
from radiofix.types.whereabouts.events import StaysReply
from radiofix.types.whereabouts.local_times import time_zone
from radiofix.types.whereabouts.reports import Report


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
    selection = StayFilter(unix_seconds(since), unix_seconds(until), device, zone, type)
    if selection.since_s >= selection.until_s:
        raise InputError("`since` must be before `until`.")
    found, last = await request.worker.read_apart(
        find_stays, request.site.name, selection, limit, from_cursor(cursor, StayKey)
    )
    return StaysReply(found, to_cursor(last))


async def report(
    request: ApiRequest,
    since: FromQuery[Time | None] = None,
    until: FromQuery[Time | None] = None,
    type: FromQuery[Name | None] = None,
    zone: FromQuery[Name | None] = None,
    device: FromQuery[Name | None] = None,
    timezone: FromQuery[Name] = "UTC",
    format: FromQuery[Literal["json", "csv", "html"]] = "json",
    table: FromQuery[TableName] = "zones",
) -> Response[Report]:
    """Where devices spent their time, by default in the last week: as JSON, as a page, or one table as CSV."""
    span_s = period(*(None if moment is None else unix_seconds(moment) for moment in (since, until)))
    site, selection, local = request.site, StayFilter(*span_s, device, zone, type), time_zone(timezone)
    if format == "csv":
        content = await request.worker.read_apart(report_csv, site, selection, local, table)
        return _download(content, "text/csv", f"{site.name}-{table}.csv")
    made = await request.worker.read_apart(make_report, site, selection, local)
    if format == "html":
        return _download(await asyncio.to_thread(report_html, made, site), "text/html", f"{site.name}-report.html")
    return Response(made)


def _download(content: bytes, media_type: str, name: str) -> Response[Any]:
    headers = {"content-disposition": f'attachment; filename="{name}"', "content-security-policy": POLICY}
    return Response(content, media_type=media_type, headers=headers)


ROUTES = [Route("GET", "stays", READERS, stays), Route("GET", "report", READERS, report)]
