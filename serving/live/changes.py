"""Tells every replica, through Valkey, which devices have moved, so that its streams read only those.

Only names are sent, and only as hints. The database stays the record, so a lost message loses nothing.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from radiofix.errors import InputError
from radiofix.serving.monitoring import log

CHANNEL = "radiofix:moved"
GATHER_S = 0.05  # names are sent together, this often
RETRY_S = 1.0
MAX_NAMES = 5_000  # of one site; past that, reading all its devices is as quick
_decode = msgspec.msgpack.Decoder(dict[str, set[str] | None]).decode


class MovedDevices:
    """Without Valkey, any device may have moved at any time."""

    def announce(self, devices: Iterable[tuple[str, str]]) -> None:
        """Pairs of site and device, after a commit. It never waits."""

    def take(self, site: str) -> set[str] | None:
        """The devices announced since the last call, or None if that is not known."""
        return None

    def close(self) -> None:
        pass


class ValkeyMovedDevices(MovedDevices):
    def __init__(self, url: str) -> None:
        import redis

        try:
            self._valkey = redis.Redis.from_url(
                url, socket_timeout=2, socket_connect_timeout=2, health_check_interval=2
            )
        except ValueError:
            raise InputError("RADIOFIX_VALKEY_URL is not of the form redis://:PASSWORD@HOST:PORT.") from None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._outgoing: dict[str, set[str]] = defaultdict(set)
        self._heard: dict[str, set[str]] = {}  # for the sites of which every message since `take` has come
        self._listening = False
        threading.Thread(target=self._exchange, daemon=True, name="changes").start()

    def announce(self, devices: Iterable[tuple[str, str]]) -> None:
        with self._lock:
            for site, name in devices:
                if len(self._outgoing[site]) <= MAX_NAMES:
                    self._outgoing[site].add(name)

    def take(self, site: str) -> set[str] | None:
        with self._lock:
            heard = self._heard.pop(site, None)
            if self._listening:
                self._heard[site] = set()
            return heard

    def close(self) -> None:
        self._closing.set()

    def _exchange(self) -> None:
        complained = False
        while not self._closing.is_set():
            try:
                with self._valkey.pubsub() as subscription:
                    subscription.subscribe(CHANNEL)
                    while not self._closing.wait(GATHER_S):
                        self._send()
                        while message := subscription.get_message():
                            self._receive(message["type"], message["data"])
                        complained = False
            except Exception as error:
                self._listen(False)
                if not complained:
                    log.warning("Valkey does not answer, so streams read every device: %s", error)
                complained = True
                self._closing.wait(RETRY_S)
        self._valkey.close()

    def _send(self) -> None:
        with self._lock:
            outgoing, self._outgoing = self._outgoing, defaultdict(set)
        if outgoing:
            news = {site: names if len(names) <= MAX_NAMES else None for site, names in outgoing.items()}
            self._valkey.publish(CHANNEL, msgspec.msgpack.encode(news))

    def _receive(self, kind: str, data: bytes) -> None:
        if kind == "subscribe":  # also after the client has reconnected by itself, and may have missed messages
            self._listen(True)
        elif kind == "message":
            with self._lock:
                for site, names in _decode(data).items():
                    if site in self._heard:
                        self._heard[site] |= names or set()
                        if names is None or len(self._heard[site]) > MAX_NAMES:
                            del self._heard[site]

    def _listen(self, listening: bool) -> None:
        with self._lock:
            self._listening, self._heard = listening, {}
