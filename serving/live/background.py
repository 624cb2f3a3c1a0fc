"""What has to happen once for a site, however many workers there are: zone events, their webhook, and MQTT."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from radiofix.db.connections import connect
from radiofix.db.locks import lock
from radiofix.errors import DatabaseError, RadiofixError
from radiofix.runtime.webhooks import Webhook
from radiofix.serving.known_sites import known_sites
from radiofix.serving.live.presence import follow_devices
from radiofix.serving.monitoring import log
from radiofix.serving.positioning.join import ReadingsJob
from radiofix.settings import Settings
from radiofix.store.live.events import events_owed, give_up, settle
from radiofix.store.sites import Site

SITES_POLL_S = 1.0
POLL_S = 0.25
FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 300.0  # between attempts at a webhook
GIVE_UP_S = 86_400.0  # on an event that a webhook does not take, since it holds up all later ones

Duty = Callable[[Site, threading.Event], None]  # runs until the event is set


class Duties:
    """The worker that holds a site's lock does them. The system frees the lock if it dies, and another takes over."""

    def __init__(self, settings: Settings, store: Callable[[ReadingsJob], object]) -> None:
        self._settings, self._store = settings, store
        self._closing = threading.Event()
        self._running: dict[str, tuple[Site, threading.Event, threading.Thread]] = {}
        self._watcher = threading.Thread(target=self._watch, daemon=True, name="duties")
        self._watcher.start()

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        for _, stop, _ in self._running.values():
            stop.set()
        for _, _, thread in self._running.values():
            thread.join(2)

    def _watch(self) -> None:
        while not self._closing.is_set():
            wanted = {}
            for name in known_sites(self._settings).names():
                with suppress(RadiofixError, OSError):  # requests to a damaged site say what is wrong with it
                    if (site := known_sites(self._settings).load(name)).has_events:
                        wanted[name] = site
            for name, (site, stop, thread) in list(self._running.items()):
                if wanted.get(name) != site or not thread.is_alive():
                    stop.set()
                    del self._running[name]
            for name in wanted.keys() - self._running.keys():
                stop = threading.Event()
                thread = threading.Thread(target=self._lead, args=(wanted[name], stop), daemon=True)
                self._running[name] = wanted[name], stop, thread
                thread.start()
            self._closing.wait(SITES_POLL_S)

    def _lead(self, site: Site, stop: threading.Event) -> None:
        duties = [self._follow, *[self._post] * bool(site.zone_webhook), *[self._bridge] * bool(site.mqtt)]
        while not stop.wait(POLL_S):
            with (
                suppress(TimeoutError, DatabaseError),
                lock(self._settings, f"duties-{site.name}", SITES_POLL_S) as held,
            ):
                threads = [threading.Thread(target=_keep_at, args=(duty, site, stop), daemon=True) for duty in duties]
                for thread in threads:
                    thread.start()
                while not stop.wait(SITES_POLL_S) and held():
                    pass
                stop.set()  # if the lock was lost, `_watch` starts this anew
                for thread in threads:
                    thread.join()

    def _follow(self, site: Site, stop: threading.Event) -> None:
        with closing(connect(self._settings)) as database:
            while not stop.wait(POLL_S):
                follow_devices(database, site)

    def _post(self, site: Site, stop: threading.Event) -> None:
        """In order, and at least once."""
        wait_s = FIRST_WAIT_S
        with (
            closing(connect(self._settings)) as database,
            Webhook(self._settings, site.name, site.zone_webhook) as hook,
        ):
            while not stop.wait(POLL_S):
                for event in events_owed(database, site.name, "webhook"):
                    if stop.is_set():
                        return
                    if not hook.deliver(f"{site.name}-{event.id}", event):
                        give_up(database, site.name, "webhook", time.time() - GIVE_UP_S)
                        stop.wait(wait_s)
                        wait_s = min(2 * wait_s, LONGEST_WAIT_S)
                        break
                    settle(database, "webhook", [event.id])
                    wait_s = FIRST_WAIT_S

    def _bridge(self, site: Site, stop: threading.Event) -> None:
        from radiofix.serving.integrations.mqtt import Bridge  # few sites need its library

        with closing(connect(self._settings)) as database, closing(Bridge(site, database, self._store)) as bridge:
            while not stop.wait(2 * POLL_S):
                bridge.turn()


def _keep_at(duty: Duty, site: Site, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            duty(site, stop)
        except Exception:
            log.exception("A site's events or MQTT failed, and start again", extra={"fields": {"site": site.name}})
            stop.wait(5)
