"""Stored scans located again, by today's champion and with the scans that came after them."""

from typing import Any

import numpy as np
from msgspec.structs import asdict

from radiofix.db.connections import Database
from radiofix.models.inference.encoding import displacements
from radiofix.serving.champions import Champion
from radiofix.serving.positioning.windows import reach_s
from radiofix.store.live.scans import scans_between
from radiofix.types.scans import DevicePosition

STEP = 2_000  # positions at a time, which bounds the memory


def in_hindsight(
    database: Database, champion: Champion, site: str, device: str, positions: list[DevicePosition]
) -> list[DevicePosition]:
    """For a page of the device's history. Nothing is stored."""
    locator, margin_s, found = champion.locator, reach_s(champion), []
    for start in range(0, len(positions), STEP):
        page = positions[start : start + STEP]
        rows = scans_between(database, site, device, page[0].time - margin_s, page[-1].time + margin_s)
        if not rows:  # erased meanwhile
            break
        scans, time_s = [row.scan for row in rows], np.array([row.time_s for row in rows])
        wanted_s = np.array([position.time for position in page])
        among_equal = np.arange(len(page)) - wanted_s.searchsorted(wanted_s)
        last = np.minimum(time_s.searchsorted(wanted_s) + among_equal, len(rows) - 1)
        codes = locator.encode([scan.rssi for scan in scans], [scan.age_s for scan in scans])
        moved_m, until = displacements([scan.moved_m for scan in scans]), np.full(len(last), len(rows) - 1)
        estimates = locator.estimate(codes, time_s, np.zeros_like(last), last, moved_m, until)
        for stored, position in zip(page, estimates.positions(), strict=True):
            fields: dict[str, Any] = asdict(position) | {"device": device, "time": stored.time, "moving": stored.moving}
            fields["model"] = champion.model
            found.append(DevicePosition(**fields))
    return found
