"""What happens once for a site, however many workers there are: stays and events, webhooks, and MQTT."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from radiofix.db.connections import Database, opened
from radiofix.db.locks import StillHeld, in_use, lock
from radiofix.errors import DatabaseError
from radiofix.runtime.webhooks import Webhook
from radiofix.serving.live.presence import follow_devices
from radiofix.serving.monitoring import log
from radiofix.serving.positioning.join import ReadingsJob
from radiofix.settings import Settings
from radiofix.store.messages.outbox import ZONE_WEBHOOK
from radiofix.store.sites import all_sites, find_site
from radiofix.types.sites import Site

SITES_POLL_S = 1.0
POLL_S = 0.25
# Devices are followed in rounds. The longer a round took, the longer the rest after it, so a busy server does the work
# for each device less often. Events should come soon, and stays alone can wait.
REST_PER_WORK, LONGEST_REST_S, LONGEST_QUIET_REST_S = 50, 1.0, 5.0
QUIET_REST_A_DEVICE_S = 0.003  # a round halves what /scans can take, and one of 10,000 devices lasts seconds
RESTART_S = 2.0  # after a failure
FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 300.0  # between attempts at a webhook

Task = Callable[[Database, threading.Event], None]  # runs until the event is set


class Background:
    """The worker that holds a site's lock runs its tasks. If it dies, the lock is freed and another takes over."""

    def __init__(self, settings: Settings, store: Callable[[ReadingsJob], object]) -> None:
        self._settings, self._store = settings, store
        self._closing = threading.Event()
        self._running: dict[str, tuple[Site, threading.Event, threading.Thread]] = {}
        self._quiet: list[Site] = []  # those without events, which share one thread
        self._failing: set[str] = set()  # of those, the ones whose last round failed
        self._started = time.monotonic()
        self._watcher = keep_running(settings, "Following the sites", self._watch, self._closing)
        self._quiet_thread = keep_running(settings, "The stays", self._follow_quiet, self._closing)

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        for _, stop, _ in self._running.values():
            stop.set()
        for thread in (self._quiet_thread, *(thread for _, _, thread in self._running.values())):
            thread.join(2)

    def _watch(self, database: Database, closing: threading.Event) -> None:
        with in_use(self._settings) as held:  # a restore must not replace what is being served
            self._follow_sites(database, closing, held)

    def _follow_sites(self, database: Database, closing: threading.Event, held: StillHeld) -> None:
        while held() and not closing.is_set():
            sites = all_sites(database)
            wanted = {site.name: site for site in sites if site.has_events}
            self._quiet = [site for site in sites if not site.has_events]
            for name, (site, stop, thread) in list(self._running.items()):
                if wanted.get(name) != site or not thread.is_alive():
                    stop.set()
                    del self._running[name]
            for name in wanted.keys() - self._running.keys():
                stop = threading.Event()
                thread = threading.Thread(target=self._lead, args=(wanted[name], stop), daemon=True)
                self._running[name] = wanted[name], stop, thread
                thread.start()
            closing.wait(SITES_POLL_S)

    def _lead(self, site: Site, stop: threading.Event) -> None:
        tasks: dict[str, Task] = {"The zone events": partial(self._follow, site)}
        if site.zone_webhook:
            tasks["The webhook"] = partial(_post, site.name, ZONE_WEBHOOK, site.zone_webhook)
        for hook in site.webhooks:
            tasks[f"The webhook {hook.name}"] = partial(_post, site.name, hook.outlet, hook.url)
        if site.mqtt:
            tasks["The MQTT link"] = partial(self._bridge, site)
        while not stop.wait(POLL_S):
            with (
                suppress(TimeoutError, DatabaseError),
                lock(self._settings, f"background-{site.name}", SITES_POLL_S) as held,
            ):
                threads = [
                    keep_running(self._settings, f"{name} of {site.name}", task, stop) for name, task in tasks.items()
                ]
                while not stop.wait(SITES_POLL_S) and held():
                    pass
                stop.set()  # if the lock was lost, `_watch` starts this anew
                for thread in threads:
                    thread.join()

    def _follow(self, site: Site, database: Database, stop: threading.Event) -> None:
        rest_s = POLL_S
        while not stop.wait(rest_s):
            began = time.thread_time()
            follow_devices(database, site, time.monotonic() - self._started)
            rest_s = _rest_s(began, POLL_S, LONGEST_REST_S)

    def _follow_quiet(self, database: Database, closing: threading.Event) -> None:
        rest_s = 2 * POLL_S
        while not closing.wait(POLL_S):
            with suppress(TimeoutError), lock(self._settings, "stays", POLL_S) as held:
                while not closing.wait(rest_s) and held():
                    began = time.thread_time()
                    devices = sum(self._follow_stays(database, site.name) for site in self._quiet)
                    rest_s = _rest_s(began, 2 * POLL_S, max(LONGEST_QUIET_REST_S, devices * QUIET_REST_A_DEVICE_S))
            closing.wait(LONGEST_QUIET_REST_S)  # another worker does it

    def _follow_stays(self, database: Database, name: str) -> int:
        """With the site's settings as they are now, or the first events of a newly drawn zone would be lost."""
        try:
            site = find_site(database, name)
            devices = follow_devices(database, site) if site and not site.has_events else 0
        except Exception:  # one site's trouble must not end the others' turn
            if name not in self._failing:  # or a full disk would be logged twice a second
                log.exception("Stays could not be followed", extra={"fields": {"site": name}})
            self._failing.add(name)
            return 0
        self._failing.discard(name)
        return devices

    def _bridge(self, site: Site, database: Database, stop: threading.Event) -> None:
        from radiofix.serving.integrations.mqtt import Bridge  # few sites need its library

        with closing(Bridge(site, database, self._store)) as bridge:
            while not stop.wait(2 * POLL_S):
                bridge.turn()


def keep_running(settings: Settings, name: str, task: Task, stop: threading.Event) -> threading.Thread:
    """In a thread with a connection of its own, and again after any failure."""

    def run() -> None:
        while not stop.is_set():
            try:
                with opened(settings) as database:
                    task(database, stop)
            except Exception:
                log.exception("%s failed, and starts again", name)
                stop.wait(RESTART_S)

    thread = threading.Thread(target=run, daemon=True, name=name)
    thread.start()
    return thread


def _rest_s(began: float, least_s: float, most_s: float) -> float:
    return min(max(REST_PER_WORK * (time.thread_time() - began), least_s), most_s)


def _post(site: str, outlet: str, url: str, database: Database, stop: threading.Event) -> None:
    wait_s = FIRST_WAIT_S
    with Webhook(site, outlet, url) as webhook:
        while not stop.wait(POLL_S):
            if webhook.deliver_waiting(database, stop.is_set):
                wait_s = FIRST_WAIT_S
            else:
                stop.wait(wait_s)
                wait_s = min(2 * wait_s, LONGEST_WAIT_S)
