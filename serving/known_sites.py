"""Sites' settings as the API sees them. From S3 they are read in the background, so no request waits for it."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

from radiofix.errors import NotFoundError, RadiofixError, UnreachableError
from radiofix.serving.monitoring import log
from radiofix.settings import Settings
from radiofix.store.sites import Site, load_site, site_names

FRESH_S = 1.0
READS_PER_S = 20  # with more sites than this, each is read less often
PATIENCE_S = 1.0  # with the storage, over a site that may have just been made


class KnownSites:
    """In the home, where a read takes microseconds."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def names(self) -> list[str]:
        return site_names(self._settings)

    def load(self, name: str) -> Site:
        return load_site(self._settings, name)

    def load_or_new(self, name: str) -> Site:
        try:
            return self.load(name)
        except NotFoundError:
            return Site(name=name)


class RememberedSites(KnownSites):
    """What was last read stays in force while the storage is away. One that is stopping may say that it is empty."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._sites: dict[str, Site] = {}
        self._failure: str | None = None
        self._readers, self._lock = ThreadPoolExecutor(4, "sites"), threading.Lock()
        self._refresh()
        self._refreshing: Future[None] | None = None

    def names(self) -> list[str]:
        self._keep_fresh()
        return sorted(self._sites)

    def load(self, name: str) -> Site:
        self._keep_fresh()
        if site := self._sites.get(name):
            return site
        if self._failure:
            raise UnreachableError(self._failure)
        try:
            site = self._readers.submit(super().load, name).result(PATIENCE_S)
        except TimeoutError:
            self._failure = "The storage (RADIOFIX_STORAGE_URL) does not answer in time."
            raise UnreachableError(self._failure) from None
        self._sites = self._sites | {name: site}
        return site

    def _keep_fresh(self) -> None:
        with self._lock:
            if time.monotonic() > self._stale_at and (self._refreshing is None or self._refreshing.done()):
                self._refreshing = self._readers.submit(self._refresh)

    def _refresh(self) -> None:
        try:
            found = {name: site for name in super().names() if (site := self._read(name))}
            self._sites = self._sites | found
            self._failure = None
        except UnreachableError as error:
            if not self._failure:
                log.warning("Sites keep the settings that were last read. %s", error)
            self._failure = str(error)
        self._stale_at = time.monotonic() + max(FRESH_S, len(self._sites) / READS_PER_S)

    def _read(self, name: str) -> Site | None:
        try:
            return super().load(name)
        except UnreachableError:
            raise
        except RadiofixError:  # requests to a damaged site say what is wrong with it
            return None


_making = threading.Lock()


def known_sites(settings: Settings) -> KnownSites:
    """One for all of a process's threads."""
    with _making:
        return _known_sites(settings)


@cache
def _known_sites(settings: Settings) -> KnownSites:
    return (RememberedSites if settings.storage_url else KnownSites)(settings)
