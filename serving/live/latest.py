"""A site's latest positions in one worker's memory, shared by all the streams that it serves."""

import time

import msgspec

from radiofix.db.connections import Database
from radiofix.serving.live.changes import Changes
from radiofix.store.live.devices import Latest, aged, latest_rows
from radiofix.store.live.packing import to_position
from radiofix.store.sites import Site
from radiofix.types.scans import DevicePosition

TRUST_S = 10.0  # hints for this long; then all is read, which finds erased devices and those of a replica that died


class LatestPositions:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._trusted_until_s, self._stale_after_s = changes, 0.0, 0.0
        self._devices: dict[str, tuple[Latest, DevicePosition]] = {}

    def refresh(self, database: Database, site: Site) -> list[DevicePosition]:
        """A device that has not changed keeps the very same object, so that a stream can pass over it quickly."""
        if site.stale_after_s != self._stale_after_s:
            self._devices, self._trusted_until_s, self._stale_after_s = {}, 0.0, site.stale_after_s
        moved, known, until_s = self._changes.take(site.name), self._devices, self._trusted_until_s
        self._trusted_until_s = 0.0  # if the read fails, its hints are lost
        if moved is None or time.monotonic() > until_s:
            moved, until_s = None, time.monotonic() + TRUST_S
        devices = {} if moved is None else {name: entry for name, entry in known.items() if name not in moved}
        for row in latest_rows(database, site.name, moved):
            entry = known.get(row.device)
            devices[row.device] = entry if entry and entry[0] == row else (row, to_position(*row[:3]))
        now_s = time.time()
        for name, (row, position) in devices.items():
            if position.status != "stale" and aged(row, site, now_s):
                devices[name] = row, msgspec.structs.replace(position, status="stale")
        self._devices, self._trusted_until_s = devices, until_s
        return [devices[name][1] for name in sorted(devices)]
