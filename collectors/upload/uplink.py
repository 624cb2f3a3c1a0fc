"""The thread that talks to the server: heartbeats, then the spool's batches, oldest first."""

import logging
import random
import threading
import time
from collections.abc import Callable

from radiofix import __version__
from radiofix.client import Client
from radiofix.collectors.survey.destinations import Outbox
from radiofix.collectors.upload.clock import Mark, mark_from, uptime_s
from radiofix.collectors.upload.enrolment import Enrolment, load_enrolment, load_orders, save_orders
from radiofix.collectors.upload.spool import Spool, Spooled
from radiofix.errors import ApiError, RadiofixError, UnreachableError
from radiofix.settings import Settings
from radiofix.types.collectors import Heartbeat, Orders, OrdersReply
from radiofix.types.scans import DeviceScan, Reading

HEARTBEAT_S = 10.0
BACKOFF_S = (0.5, 15.0)  # the first and the longest wait; short, since a joined scan waits for its last receiver
MAX_ITEMS = 500  # in a request: few enough that a backlog leaves the server free for live ones in between
VAGUE_S = 0.25  # a first answer that gives the time less exactly, as a server that is starting does, is asked for again
UNACCEPTABLE = (400, 413, 422)  # sending the same again cannot help
log = logging.getLogger("radiofix")


def timed(call: Callable[[], OrdersReply]) -> tuple[Orders, Mark]:
    asked_s = uptime_s()
    reply = call()
    return reply.orders, mark_from(asked_s, reply.received, reply.answered, uptime_s())


class Uplink:
    def __init__(
        self, settings: Settings, enrolment: Enrolment, spool: Spool, status: Callable[[], tuple[float, list[str]]]
    ) -> None:
        """`status` gives the readings a second and the problems to report."""
        self.settings, self.enrolment, self.spool, self._status = settings, enrolment, spool, status
        self.orders = load_orders(settings, enrolment)
        self.problem: str | None = None
        self.set_aside = 0  # items that the server turned down; they stay in the spool, and are tried at each start
        self.has_met = False  # whether the server has answered since the start
        self._client: Client = enrolment.client(clock=self._server_time_s)
        self._after, self._cause, self._was_silent = 0, "", False
        self._heartbeat_s: float | None = None
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="uplink", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self, timeout_s: float) -> None:
        """Make one last attempt to send what is left."""
        self._stopping.set()
        self._wake.set()
        self._thread.join(timeout_s)

    def exchange(self, last: bool = False) -> None:
        """Send everything. The clock is set first, since no time can be resolved without it."""
        if self._heartbeat_s is None and self._heartbeat().error_s > VAGUE_S:
            self._heartbeat()
        while True:
            if batches := self.spool.oldest(self._after, MAX_ITEMS):
                self._upload(batches)
            drained = self.spool.backlog <= self.set_aside or not batches
            hears_again = self._was_silent and self._status()[0] > 0  # the server shows it as faulty until it is told
            if (last and drained) or hears_again or uptime_s() - (self._heartbeat_s or 0) >= HEARTBEAT_S:
                self._heartbeat()
            if drained:
                return

    def _run(self) -> None:
        wait_s, last = BACKOFF_S[0], False
        with_jitter = random.Random()  # so that a fleet does not return all at once
        while not last:
            last = self._stopping.is_set()
            self._wake.clear()
            try:
                self.exchange(last)
            except Exception as error:
                self._failed(error)
                self._stopping.wait(wait_s * with_jitter.uniform(0.5, 1))
                wait_s = min(2 * wait_s, BACKOFF_S[1])
            else:
                if self.problem:
                    log.info("The server answers again, and the backlog is sent.")
                self.problem, wait_s = None, BACKOFF_S[0]
                if not self._stopping.is_set():
                    self._wake.wait(HEARTBEAT_S / 4)
        self._client.close()

    def _heartbeat(self) -> Mark:
        readings_per_s, problems = self._status()
        if self.set_aside:
            problems = [*problems, f"The server turned down {self.set_aside:,} items. Upgrade it and the collector."]
        heartbeat = Heartbeat(
            clock=time.time(),
            backlog=self.spool.backlog,
            dropped=self.spool.dropped,
            readings_per_s=readings_per_s,
            version=__version__,
            problems=[problem[:500] for problem in problems],
        )
        orders, mark = timed(lambda: self._client.heartbeat(self.enrolment.site, heartbeat))
        self.spool.note_server_clock(mark)
        if orders != self.orders:
            self.orders = orders
            save_orders(self.settings, self.enrolment, orders)
        self._heartbeat_s, self._was_silent = uptime_s(), not readings_per_s
        self.has_met = True
        for refusal in Outbox(self.enrolment.folder(self.settings)).send(self._client, self.enrolment.site):
            log.error("%s", refusal)
        return mark

    def _server_time_s(self) -> float:
        """The clock that uploaded times are on. A heartbeat has always set it first."""
        now_s = uptime_s()
        return now_s + self.spool.timeline.boots[-1].server_epoch_s(now_s)

    def _upload(self, batches: list[Spooled]) -> None:
        site, name = self.enrolment.site, self.enrolment.name
        scans, readings = [], []
        for _, batch, epoch_s, known in batches:
            for place, scan in enumerate(batch.scans):
                item, time_s = f"{batch.id}-{place}", _unix(scan.uptime_s, epoch_s)
                scans.append(DeviceScan(id=item, device=name, time=time_s, rssi=scan.rssi, age_s=scan.age_s))
            for place, (at_s, device, rssi_dbm) in enumerate(batch.readings):
                item, time_s = f"{batch.id}-{place}", _unix(at_s, epoch_s)
                readings.append(
                    Reading(id=item, receiver=name, device=device, time=time_s, time_known=known, rssi=rssi_dbm)
                )
        try:
            if scans:
                self._client.send(site, scans)
            else:
                self._client.send_readings(site, readings)
            self.spool.delivered([one.seq for one in batches])
        except ApiError as error:
            if error.status not in UNACCEPTABLE:
                raise
            self.set_aside += len(scans) + len(readings)
            log.error("The server turns down %d items, which stay in the spool: %s", len(scans or readings), error)
        self._after = batches[-1].seq

    def _failed(self, error: Exception) -> None:
        problem = str(error) if isinstance(error, RadiofixError) else f"The upload failed: {error!r}."
        if isinstance(error, ApiError) and error.status == 401:
            problem = "This collector's token is revoked. Enrol it again with a code from `radiofix invite`."
        # One outage fails in many words, and the journal is on the card too.
        cause = UnreachableError.__name__ if isinstance(error, UnreachableError) else problem
        if not self.problem or cause != self._cause:
            log.error("%s Meanwhile everything is kept in the spool.", problem)
        self.problem, self._cause, self._heartbeat_s = problem, cause, None
        try:
            renewed = load_enrolment(self.settings)
        except (RadiofixError, OSError):
            return
        if renewed != self.enrolment and (renewed.site, renewed.fixed) == (self.enrolment.site, self.enrolment.fixed):
            self._client.close()
            self.enrolment, self._client = renewed, renewed.client(clock=self._server_time_s)


def _unix(at_s: float, epoch_s: float) -> float:
    return round(max(at_s + epoch_s, 0.0), 3)
