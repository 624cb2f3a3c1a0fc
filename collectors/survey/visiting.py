"""Making one visit: standing until there is enough, or walking between waypoints."""

import math
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Protocol

from radiofix.client import Client
from radiofix.collectors.radios import HeardAdvert, Radios, Sweep
from radiofix.collectors.scanning import ScanMaker
from radiofix.collectors.survey.discovery import Discovery
from radiofix.collectors.survey.places import describe
from radiofix.collectors.upload.clock import uptime_s
from radiofix.errors import RefusedError, UnreachableError
from radiofix.types.scans import MAX_SCANS, Scan, Truth
from radiofix.types.visits import MAX_VISIT_S, Visit, Waypoint

POLL_S = 0.5
PATIENCE = 6  # a stay that is short of readings ends after this many times its least length
MIN_LEG_S = 0.5  # two presses closer together are a slip of the finger

Show = Callable[[str, Mapping[str, int]], None]  # a line of status, and the count for each anchor


class Listener(Protocol):
    """What hears the anchors during a visit."""

    device: str

    def begin(self, walking: bool) -> None: ...

    def counts(self) -> dict[str, int]:
        """The readings of each anchor since `begin`."""

    def scans(self, epoch_s: float) -> list[Scan] | None:
        """What goes into the visit. Raises if there is nothing."""


class CarriedListener:
    """This Pi is carried, and hears the anchors itself."""

    def __init__(self, device: str, radios: Radios, discovery: Discovery, scan_s: float) -> None:
        self.device, self.radios, self.discovery, self.scan_s = device, radios, discovery, scan_s

    def begin(self, walking: bool) -> None:
        self.radios.take()
        self._events: list[HeardAdvert | Sweep] = []
        self._start_s, self._walking = uptime_s(), walking

    def counts(self) -> dict[str, int]:
        taken = (one.since(self._start_s) if isinstance(one, Sweep) else one for one in self.radios.take())
        self._events = self.discovery.renamed([*self._events, *taken])
        return self.discovery.steady(self._events, uptime_s() - self._start_s, self._walking)

    def scans(self, epoch_s: float) -> list[Scan]:
        if not (anchors := self.counts()):
            raise RefusedError("No steady anchor was heard, so nothing is saved. `radiofix doctor` checks the radios.")
        kept = [
            event.only(anchors) if isinstance(event, Sweep) else event
            for event in self._events
            if isinstance(event, Sweep) or event.id in anchors
        ]
        scans = ScanMaker(self.scan_s, self.discovery.known).feed(kept, uptime_s() + 2 * self.scan_s)
        self.discovery.known.update(anchors)
        return [
            Scan(time=round(one.uptime_s + epoch_s, 3), rssi=one.rssi, age_s=one.age_s) for one in scans if one.rssi
        ]


class TagListener:
    """A tag is carried, and the site's fixed collectors hear it. The server has their readings."""

    def __init__(self, device: str, client: Client, site: str, epoch_s: float) -> None:
        self.device, self.client, self.site, self.epoch_s = device, client, site, epoch_s

    def begin(self, walking: bool) -> None:
        self._since_s, self._counts = uptime_s() + self.epoch_s, dict[str, int]()
        self._answered = True

    def counts(self) -> dict[str, int]:
        try:
            self._counts, self._answered = self.client.heard(self.site, self.device, self._since_s), True
        except UnreachableError:
            self._answered = False  # the surveyor is out of range; the receivers still listen
        return self._counts

    def scans(self, epoch_s: float) -> None:
        if not self.counts() and self._answered:
            raise RefusedError(
                f"No fixed collector heard {self.device}, so nothing is saved. Check that the tag is on, and see "
                f"`radiofix collectors {self.site}` on the server."
            )


def stand(listener: Listener, place: Truth, epoch_s: float, least_s: float, readings: int, show: Show) -> Visit:
    """There is enough after `least_s`, once half of the anchors have `readings` each."""
    listener.begin(walking=False)
    start_s = uptime_s()
    while True:
        time.sleep(POLL_S)
        counts, stood_s = listener.counts(), uptime_s() - start_s
        usual = median(counts.values()) if counts else 0
        show(f"{describe(place)}: {stood_s:.0f} of {least_s:g} s, {usual:.0f} of {readings} readings", counts)
        if (stood_s >= least_s and usual >= readings) or stood_s >= min(PATIENCE * least_s, MAX_VISIT_S - 60):
            return _visit(listener, [(start_s, place), (uptime_s(), place)], epoch_s)


def walk(
    listener: Listener, places: Sequence[Truth], epoch_s: float, pressed: Callable[[float], float | None], show: Show
) -> Visit:
    """`pressed` waits up to that many seconds for Enter, and gives the uptime at which it came."""
    reached: list[tuple[float, Truth]] = []
    for place in places:
        status = f"{'Walk at a steady pace' if reached else 'Go'} to {describe(place)}, and press Enter there"
        last_s, at_s = reached[-1][0] if reached else -math.inf, None
        while at_s is None or at_s - last_s < MIN_LEG_S:
            show(status, listener.counts() if reached else {})
            at_s = pressed(POLL_S)
        if not reached:
            listener.begin(walking=True)
        reached.append((at_s, place))
    return _visit(listener, reached, epoch_s)


def _visit(listener: Listener, reached: Sequence[tuple[float, Truth]], epoch_s: float) -> Visit:
    scans = listener.scans(epoch_s)
    if reached[-1][0] - reached[0][0] >= MAX_VISIT_S or len(scans or ()) > MAX_SCANS:
        raise RefusedError(f"A visit has at most {MAX_VISIT_S:.0f} s and {MAX_SCANS:,} scans. Walk it in parts.")
    waypoints = [Waypoint(round(at_s + epoch_s, 3), place) for at_s, place in reached]
    return Visit(id=f"visit-{secrets.token_hex(6)}", device=listener.device, waypoints=waypoints, scans=scans)
