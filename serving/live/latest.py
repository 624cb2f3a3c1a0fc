"""A site's devices in one worker's memory, shared by all the streams that it serves."""

import time

import msgspec

from radiofix.db.connections import Database
from radiofix.serving.live.changes import MovedDevices
from radiofix.store.live.devices import aged
from radiofix.store.whereabouts.finding import DeviceRow, device_rows, to_devices
from radiofix.types.sites import Site
from radiofix.types.whereabouts.devices import Device

TRUST_S = 10.0  # hints for this long; then all is read, which finds erased devices and those of a replica that died


class LatestPositions:
    def __init__(self, changes: MovedDevices) -> None:
        self._changes, self._trusted_until_s = changes, 0.0
        self._settings: object = None  # those of the site that the devices depend on
        self._devices: dict[str, tuple[DeviceRow, Device]] = {}

    def refresh(self, database: Database, site: Site) -> list[Device]:
        """A device that has not changed keeps the very same object, so that a stream can pass over it quickly."""
        if (site.stale_after_s, site.tie) != self._settings:
            self._devices, self._trusted_until_s, self._settings = {}, 0.0, (site.stale_after_s, site.tie)
        moved, known, until_s = self._changes.take(site.name), self._devices, self._trusted_until_s
        self._trusted_until_s = 0.0  # if the read fails, its hints are lost
        if moved is None or time.monotonic() > until_s:
            moved, until_s = None, time.monotonic() + TRUST_S
        devices = {} if moved is None else {name: entry for name, entry in known.items() if name not in moved}
        changed = []
        for row in device_rows(database, site.name, moved):
            if (entry := known.get(row.device)) and entry[0] == row:
                devices[row.device] = entry
            else:
                changed.append(row)
        for row, device in zip(changed, to_devices(database, site, changed), strict=True):
            devices[row.device] = row, device
        now_s = time.time()
        for name, (row, device) in devices.items():
            if device.status != "stale" and row.latest and aged(row.latest, site, now_s):
                devices[name] = row, msgspec.structs.replace(device, status="stale")
        self._devices, self._trusted_until_s = devices, until_s
        return [devices[name][1] for name in sorted(devices)]
