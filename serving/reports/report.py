"""Makes a report from the stored stays and spans. It never reads a scan, so it works long after they have expired."""

import math
import time
from datetime import datetime, timedelta
from itertools import count, takewhile
from zoneinfo import ZoneInfo

import numpy as np

from radiofix.db.connections import Database
from radiofix.errors import InputError
from radiofix.serving.reports.sums import Sums
from radiofix.store.whereabouts.details import NO_DETAILS, device_of, read_details
from radiofix.store.whereabouts.finding import device_rows, to_devices
from radiofix.store.whereabouts.stays import StayFilter
from radiofix.store.whereabouts.timelines import DAY_S, devices_with_past, read_pasts, zone_names
from radiofix.types.sites import Site
from radiofix.types.whereabouts.devices import Details, DeviceFilter
from radiofix.types.whereabouts.reports import DeviceTime, Occupancy, Report, Unseen, ZoneTime

HOUR_S, WEEK_S = 3_600, 7 * DAY_S
STEPS_S = (10, 60, 300, 900, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, DAY_S, WEEK_S)
MAX_STEPS = 200
DEVICES_AT_ONCE = 50


def period(since_s: float | None, until_s: float | None) -> tuple[float, float]:
    """By default the last week. It ends now at the latest, or time that has yet to come would count as empty."""
    until_s = time.time() if until_s is None else min(until_s, time.time())
    since_s = max(until_s - WEEK_S, 0.0) if since_s is None else since_s
    if since_s >= until_s:
        raise InputError("The period must begin before it ends, and before now.")
    return since_s, until_s


def make_report(database: Database, site: Site, selection: StayFilter, zone: ZoneInfo) -> Report:
    since_s, until_s = selection.since_s, selection.until_s
    only = [device_of(database, site.name, selection.device)] if selection.device else None
    details, wanted = read_details(database, site.name, only), DeviceFilter(zone=selection.zone, type=selection.type)
    devices = [
        one for one in only or devices_with_past(database, site.name) if wanted.describes(one, _of(details, one))
    ]
    edges_s = step_edges(since_s, until_s, zone)
    sums = Sums(edges_s, selection.zone)
    for start in range(0, len(devices), DEVICES_AT_ONCE):
        batch = devices[start : start + DEVICES_AT_ONCE]
        sums.add(batch, read_pasts(database, site.name, batch, since_s, until_s), zone_names(database, site.name))

    def means(seconds: np.ndarray) -> list[float]:
        return (seconds / np.diff(edges_s)).round(3).tolist()

    zones = [
        ZoneTime(name, round(total_s, 3), one.stays, one.devices, round(total_s / (until_s - since_s), 3))
        for name, one in sums.zones.items()
        for total_s in [float(one.seconds.sum())]
    ]
    zones.sort(key=lambda one: (-one.duration_s, one.zone))
    all_s, moving_s, judged_s = np.sum([(0.0, 0.0, 0.0), *sums.devices.values()], axis=0).tolist()
    return Report(
        site=site.name,
        since=since_s,
        until=until_s,
        timezone=zone.key,
        type=selection.type,
        zone=selection.zone,
        device=only[0] if only else None,
        duration_s=round(all_s, 3),
        moving_share=_share(moving_s, judged_s),
        zones=zones,
        occupancy=Occupancy(edges_s, means(sums.seconds), {z.zone: means(sums.zones[z.zone].seconds) for z in zones}),
        devices=[
            DeviceTime(one, _of(details, one).name, _of(details, one).type, round(total_s, 3), _share(*motion_s))
            for one, (total_s, *motion_s) in sums.devices.items()
        ],
        unseen=_unseen(database, site, wanted, only),
        heat=sums.heat(),
    )


def step_edges(since_s: float, until_s: float, zone: ZoneInfo) -> list[float]:
    """Steps begin at round local times, and weeks on Mondays. A day on which the clocks change has 23 or 25 hours."""
    least_s = (until_s - since_s) / (MAX_STEPS - 2)
    step_s = next((step_s for step_s in STEPS_S if step_s >= least_s), WEEK_S * math.ceil(least_s / WEEK_S))
    midnight = datetime.fromtimestamp(since_s, zone).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if step_s >= WEEK_S:
        midnight -= timedelta(days=midnight.weekday())
    if step_s <= HOUR_S:
        edges_s = (midnight.timestamp() + number * step_s for number in count())
    else:
        edges_s = ((midnight + timedelta(seconds=number * step_s)).timestamp() for number in count())
    between_s = {edge_s for edge_s in takewhile(lambda edge_s: edge_s < until_s, edges_s) if edge_s > since_s}
    return [since_s, *sorted(between_s), until_s]


def _unseen(database: Database, site: Site, wanted: DeviceFilter, only: list[str] | None) -> list[Unseen]:
    before_s, unseen = time.time() - site.silent_after_s, []
    for one in filter(wanted.passes, to_devices(database, site, device_rows(database, site.name, only))):
        if one.last_fix is None:
            unseen.append(Unseen(one.device, one.name, one.type, None, None))
        elif one.last_fix.time < before_s:
            unseen.append(Unseen(one.device, one.name, one.type, one.last_fix.time, one.last_fix.zone))
    return sorted(unseen, key=lambda one: one.time or 0.0)


def _of(details: dict[str, Details], device: str) -> Details:
    return details.get(device, NO_DETAILS)


def _share(part_s: float, whole_s: float) -> float | None:
    return round(part_s / whole_s, 4) if whole_s > 0 else None
