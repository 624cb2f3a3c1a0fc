"""What keeps one caller, or all of them together, from using up the server."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from radiofix.db.connections import Database
from radiofix.errors import ApiError
from radiofix.store.live.devices import count_devices, read_devices
from radiofix.store.sites import Site

MAX_HELD_BYTES = 48 << 20  # of request bodies at once; decoded, they take about ten times as much
MAX_STREAMS = 200
MAX_EXPORTS = 8  # each has a database connection


class Rates:
    """A token bucket for each token, holding one second of requests."""

    def __init__(self, per_s: int) -> None:
        self.per_s = per_s
        self._full_at: dict[str, float] = {}

    def admit(self, token_id: str) -> None:
        now = time.monotonic()
        full_at = max(now, self._full_at.get(token_id, now))
        if full_at - now >= 1:
            raise ApiError(429, f"This token is over its limit of {self.per_s:,} requests a second. Slow down.")
        self._full_at[token_id] = full_at + 1 / self.per_s


class Allowance:
    """So much of something, taken and given back on the event loop."""

    def __init__(self, limit: int, refusal: str) -> None:
        self.limit, self.refusal, self.taken = limit, refusal, 0

    def take(self, amount: int) -> None:
        if self.taken + amount > self.limit:
            raise ApiError(503, self.refusal)
        self.taken += amount

    @contextmanager
    def held(self) -> Iterator[None]:
        self.take(1)
        try:
            yield
        finally:
            self.taken -= 1


class Share:
    """What one request has taken of an allowance."""

    __slots__ = ("_allowance", "taken")

    def __init__(self, allowance: Allowance) -> None:
        self._allowance, self.taken = allowance, 0

    def take(self, amount: int) -> None:
        self._allowance.take(amount)
        self.taken += amount

    def release(self) -> None:
        self._allowance.taken -= self.taken
        self.taken = 0


class DeviceLimit:
    """Counting a site's devices is slow, so an upper bound is kept, and they are counted only when it is too high."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._at_most: dict[str, int] = {}

    def surely_has_room(self, site: Site, devices: Collection[str]) -> bool:
        """Admits them if the bound allows it, and never reads the database."""
        at_most = self._at_most.get(site.name, site.max_devices) + len(devices)
        if at_most <= site.max_devices:
            self._at_most[site.name] = at_most
        return at_most <= site.max_devices

    def admit(self, site: Site, devices: Collection[str]) -> None:
        if self.surely_has_room(site, devices):
            return
        known = read_devices(self._database, [(site.name, device) for device in devices])
        new = sum(not device.seq for device in known.values())
        if not new and site.name in self._at_most:
            return
        count = new + count_devices(self._database, site.name)
        if new and count > site.max_devices:
            raise ApiError(
                422,
                f"A new `device` would pass the site's limit of {site.max_devices:,}. Erase some, or raise it with "
                f"`radiofix site set {site.name} max_devices=...`.",
            )
        self._at_most[site.name] = count
