"""The collector's loop: from a source, through the site's lists, into the spool."""

import logging
import secrets
import sqlite3
import time
from collections import deque
from collections.abc import Sequence

from radiofix.collectors.radios import HeardAdvert, Radios, Sweep
from radiofix.collectors.radios.adverts import Sender, SharedIds
from radiofix.collectors.scanning import ScanMaker
from radiofix.collectors.survey.discovery import RollingDiscovery
from radiofix.collectors.upload.clock import boot_id, uptime_s
from radiofix.collectors.upload.enrolment import Enrolment
from radiofix.collectors.upload.spool import Batch, Spool
from radiofix.collectors.upload.uplink import MAX_ITEMS, Uplink
from radiofix.settings import Settings
from radiofix.types.collectors import Orders

TICK_S = 1.0  # one commit and one request
RATE_S = 30.0  # readings a second are counted over this long, in which even a slow tag is heard
MAX_NAMED = 3  # shared ids in one heartbeat
REMIND_S = 60.0  # how often a lasting fault is logged again
log = logging.getLogger("radiofix")


class Collector:
    def __init__(self, settings: Settings, enrolment: Enrolment, spool: Spool) -> None:
        self.enrolment, self.spool = enrolment, spool
        self.uplink = Uplink(settings, enrolment, spool, self._status)
        self.kept = 0  # readings
        self.stopping = False
        self.source: Radios | None = None
        self.orders = Orders()
        self.wanted: dict[str, str] = {}
        self.maker = ScanMaker(self.uplink.orders.scan_s)
        self._discovery: RollingDiscovery | None = None
        self._shared = SharedIds()
        self.follow_orders()
        self._run_id, self._batches = secrets.token_hex(6), 0
        self._counts = deque([(uptime_s(), 0)], maxlen=round(RATE_S / TICK_S) + 1)
        self._unstored: str | None = None
        self._reminded_s = -REMIND_S

    def identify(self, sender: Sender) -> str | None:
        """Only the site's own anchors or tags get past here, unless the site is looking for new anchors."""
        if discovery := self._discovery:
            return discovery.identify(sender)
        if name := sender.among(self.wanted):
            self._shared.note(name, sender)
        return name

    def run(self, source: Radios) -> None:
        self.source = source
        last = False
        while not last:
            time.sleep(TICK_S - uptime_s() % TICK_S + 0.01)  # just past the end of a bin, whose scan then goes at once
            now_s, last = uptime_s(), self.stopping
            until_s = now_s + 2 * self.maker.scan_s if last else now_s  # the last round closes the open bin too
            self.store(boot_id(), self.batches(source.take(), until_s))

    def stop(self) -> None:
        """It takes no lock, so a signal handler may call it."""
        self.stopping = True

    def batches(self, events: Sequence[HeardAdvert | Sweep], until_s: float) -> list[Batch]:
        wanted = self.follow_orders()
        if self._discovery:
            events = self._discovery.notice(events)
            wanted = {anchor: anchor for anchor in self._discovery.known}
        kept: list[HeardAdvert | Sweep] = []
        for event in events:
            if isinstance(event, HeardAdvert) and event.id in wanted:
                kept.append(event)
                self.kept += 1
            elif isinstance(event, Sweep) and wanted and not self.enrolment.fixed:
                kept.append(sweep := event.only(wanted))
                self.kept += len(sweep.rssi)
        self._counts.append((uptime_s(), self.kept))
        if self.enrolment.fixed:
            readings = [
                (round(one.uptime_s, 3), wanted[one.id], one.rssi_dbm) for one in kept if isinstance(one, HeardAdvert)
            ]
            return [
                Batch(self._id(), readings=readings[at : at + MAX_ITEMS]) for at in range(0, len(readings), MAX_ITEMS)
            ]
        if not self.maker.is_open:
            self.maker.scan_s = self.orders.scan_s
        scans = self.maker.feed(kept, until_s)
        return [Batch(self._id(), scans=scans[at : at + MAX_ITEMS]) for at in range(0, len(scans), MAX_ITEMS)]

    def store(self, boot: str, batches: Sequence[Batch], notes: Sequence[tuple[str, object]] = ()) -> None:
        try:
            self.spool.add(boot, batches, notes)
            self._unstored = None
        except sqlite3.OperationalError as error:
            self._unstored = f"DATA IS BEING LOST: {self.spool.path} cannot be written ({error}). Free some space."
            self.spool.count_lost(sum(map(len, batches)))
        if batches:
            self.uplink.wake()
        if (faults := self._faults()) and uptime_s() - self._reminded_s >= REMIND_S:
            self._reminded_s = uptime_s()
            log.error("%s", " ".join(faults))

    def follow_orders(self) -> dict[str, str]:
        """What to listen for, by the server's latest word."""
        if (orders := self.uplink.orders) is not self.orders:
            self.orders = orders
            self.wanted = wanted_by(self.enrolment, orders)
            self.maker.listed, self._shared = self.wanted, SharedIds()
            looking = orders.discover and not self.enrolment.fixed
            self._discovery = RollingDiscovery(orders, self._discovery) if looking else None
            if self.source:
                self.source.lists_changed()
        return self.wanted

    def _id(self) -> str:
        self._batches += 1
        return f"{self._run_id}-{self._batches}"

    def _faults(self) -> list[str]:
        faults = [self._unstored] if self._unstored else []
        if self.spool.full_s is not None and uptime_s() - self.spool.full_s < REMIND_S:
            faults.append(
                f"THE SPOOL IS FULL at {self.spool.cap_mb:g} MB: its oldest data is being dropped, "
                f"{self.spool.dropped:,} items so far. Restore the connection, or raise --spool-mb."
            )
        if self.source and not (self.wanted or self._discovery) and (self.uplink.has_met or self.uplink.problem):
            faults.append(f"Nothing is collected yet. {nothing_wanted(self.enrolment)}")
        for name, addresses in list(self._shared.addresses.items())[:MAX_NAMED]:
            remedy = "Enrol each tag by its address" if self.enrolment.fixed else "Survey near them again"
            faults.append(
                f"{', '.join(addresses)} all send {name}, and count as one. {remedy}, or give each its own id."
            )
        return faults

    def _status(self) -> tuple[float, list[str]]:
        (first_s, first), (last_s, last) = self._counts[0], self._counts[-1]
        rate = round((last - first) / max(last_s - first_s, TICK_S), 2)
        return rate, [*self._faults(), *(self.source.problems if self.source else ())]


def wanted_by(enrolment: Enrolment, orders: Orders) -> dict[str, str]:
    """Each id to listen for, with the name that it is stored under."""
    return orders.tags if enrolment.fixed else {anchor: anchor for anchor in orders.anchors}


def nothing_wanted(enrolment: Enrolment) -> str:
    if enrolment.fixed:
        return f"Enrol the site's tags: run `radiofix tags {enrolment.site} --add ID` on the server."
    return "The site's anchors come from `radiofix survey`, from the console's Survey page, or from its model."
