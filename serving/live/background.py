"""What happens once for a site, however many workers there are: zone events, their webhook, and MQTT."""

import threading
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
from radiofix.store.outbox import ZONE_WEBHOOK
from radiofix.store.sites import all_sites
from radiofix.types.sites import Site

SITES_POLL_S = 1.0
POLL_S = 0.25
RESTART_S = 2.0  # after a failure
FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 300.0  # between attempts at a webhook

Task = Callable[[Database, threading.Event], None]  # runs until the event is set


class Background:
    """The worker that holds a site's lock runs its tasks. If it dies, the lock is freed and another takes over."""

    def __init__(self, settings: Settings, store: Callable[[ReadingsJob], object]) -> None:
        self._settings, self._store = settings, store
        self._closing = threading.Event()
        self._running: dict[str, tuple[Site, threading.Event, threading.Thread]] = {}
        self._watcher = keep_running(settings, "Following the sites", self._watch, self._closing)

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        for _, stop, _ in self._running.values():
            stop.set()
        for _, _, thread in self._running.values():
            thread.join(2)

    def _watch(self, database: Database, closing: threading.Event) -> None:
        with in_use(self._settings) as held:  # a restore must not replace what is being served
            self._follow_sites(database, closing, held)

    def _follow_sites(self, database: Database, closing: threading.Event, held: StillHeld) -> None:
        while held() and not closing.is_set():
            wanted = {site.name: site for site in all_sites(database) if site.has_events}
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
        tasks: dict[str, Task] = {"The zone events": partial(_follow, site)}
        if site.zone_webhook:
            tasks["The webhook"] = partial(_post, site)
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


def _follow(site: Site, database: Database, stop: threading.Event) -> None:
    while not stop.wait(POLL_S):
        follow_devices(database, site)


def _post(site: Site, database: Database, stop: threading.Event) -> None:
    wait_s = FIRST_WAIT_S
    with Webhook(site.name, ZONE_WEBHOOK, site.zone_webhook) as webhook:
        while not stop.wait(POLL_S):
            if webhook.deliver_waiting(database, stop.is_set):
                wait_s = FIRST_WAIT_S
            else:
                stop.wait(wait_s)
                wait_s = min(2 * wait_s, LONGEST_WAIT_S)
