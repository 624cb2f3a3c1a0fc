"""Which model each site and device gets, kept in step with the registry."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from radiofix.db.connections import FAILURES, connect
from radiofix.errors import NotFoundError, RadiofixError, RefusedError
from radiofix.models.inference.card import with_successors
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.inference.zoning import ZonedLocator
from radiofix.registry.audit import record_outside_change
from radiofix.runtime.alerts import send_alerts
from radiofix.runtime.outages import raise_outage
from radiofix.serving import monitoring
from radiofix.serving.bundles import install_bundled_sites
from radiofix.serving.monitoring import log
from radiofix.serving.registries import FolderRegistry, MlflowRegistry, ModelSource
from radiofix.settings import Settings
from radiofix.store.journal import stored_journal
from radiofix.store.sites import all_sites
from radiofix.types.scans import ModelVersion, Position
from radiofix.types.sites import Site
from radiofix.types.zones import Zone

POLL_S = 1.0
RETRY_POLLS = 30  # how long a version that fails to load is left alone
PATIENCE_S = 10.0  # with a silent registry at the start, before the copies on disk are served
KEPT_VERSIONS = 4  # of those that requests name, besides champions and canaries


@dataclass(frozen=True, eq=False)
class Champion:
    """A loaded version. Canaries and versions that a request names are these too."""

    site: str
    model: ModelVersion
    locator: Locator
    successors: Mapping[str, str]  # the site's, when this was loaded
    zones: tuple[Zone, ...] = ()  # likewise
    loading: int = field(default_factory=count().__next__)  # tells it from any other, without keeping it in memory

    def is_current(self, site: Site, version: int) -> bool:
        return (self.model.version, self.successors, self.zones) == (version, site.successors, site.zones)

    def positions(self, estimates: Estimates) -> list[Position]:
        """Its answers, under its name."""
        positions = estimates.positions()
        for position in positions:
            position.model = self.model
        return positions


@dataclass(frozen=True)
class _Canary:
    loaded: Champion
    share: float
    devices: frozenset[str]

    def takes(self, device: str) -> bool:
        """The same on every worker and after a restart. A larger share keeps the devices of a smaller one."""
        digest = hashlib.blake2b(f"{self.loaded.model.version} {device}".encode(), digest_size=4).digest()
        return device in self.devices or int.from_bytes(digest) < self.share * 2**32


class Champions:
    """Whatever fails here, what is being served stays. A copy of it on disk outlasts a restart."""

    def __init__(self, settings: Settings, registry: ModelSource) -> None:
        self._settings, self._registry = settings, registry
        self._copies, self._database = FolderRegistry(settings.home / "served"), connect(settings)
        self.ready = False  # whether every champion that can be had has loaded
        self._sites: dict[str, Site] = {}
        self._serving: dict[str, Champion] = {}
        self._canaries: dict[str, _Canary] = {}
        self._named: dict[tuple[str, int], Champion] = {}
        self._gone: set[str] = set()  # sites served from a copy, whose number the registry may give to another version
        self._recorded: dict[str, int | None] = {}  # the alias, as the journal is known to have it
        self._waits: dict[tuple[bool, str, int], int] = {}
        self._failure = ""
        self._helper = ThreadPoolExecutor(2, "model-half") if (os.cpu_count() or 1) > settings.workers else None
        self._lock, self._naming = threading.RLock(), threading.Lock()
        self._refreshed, self._stopping = threading.Event(), threading.Event()

    def get(self, site: str) -> Champion | None:
        return self._serving.get(site)

    def for_device(self, site: str, device: str) -> Champion | None:
        canary = self._canaries.get(site)
        return canary.loaded if canary and canary.takes(device) else self._serving.get(site)

    def version(self, site: str, version: int | None = None, alias: str | None = None) -> Champion:
        """The one with that number or alias. It may have to be fetched, so call this from a thread."""
        try:
            if (number := version or self._registry.alias(site, alias or "")) is None:
                raise NotFoundError(f"{site!r} has no version with the alias {alias!r}.")
            canary, config = self._canaries.get(site), self._sites.get(site) or Site(name=site)
            for loaded in (self._serving.get(site), canary and canary.loaded, self._named.get((site, number))):
                if loaded and loaded.is_current(config, number):
                    return loaded
            with self._naming:  # requests that come together wait for one download
                loaded = self._named.get((site, number))
                if not (loaded and loaded.is_current(config, number)):
                    loaded = self._load(self._registry, config, number)
                    self._named = dict([*self._named.items(), ((site, number), loaded)][-KEPT_VERSIONS:])
                return loaded
        except RadiofixError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise_outage(error)
            raise RefusedError(f"That version of {site!r} does not load: {error}") from error

    def sites(self) -> list[str]:
        return list(self._serving)

    def start(self) -> None:
        if isinstance(self._registry, FolderRegistry):
            install_bundled_sites(self._settings, self._registry.folder)
        threading.Thread(target=self._watch, daemon=True, name="champions").start()
        if not self._refreshed.wait(PATIENCE_S):
            self._follow(None)
            self.ready = self.ready or bool(self._serving)

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:  # lets a model that is loading finish
            self._database.close()

    def refresh(self) -> None:
        wanted = None
        try:
            wanted = self._registry.champions()
            self._failure = ""
        except Exception as error:
            if not self._failure:
                log.warning("The registry does not answer: %s", error)
            self._failure = str(error) or type(error).__name__
        self._follow(wanted)

    def _follow(self, wanted: Mapping[str, int | None] | None) -> None:
        """With None, the registry's wishes are not known."""
        with self._lock:
            if self._stopping.is_set():
                return
            self._waits = {key: polls - 1 for key, polls in self._waits.items() if polls > 1}
            sites = dict(self._sites)
            with suppress(RadiofixError, *FAILURES):  # the settings that were last read then stay in force
                sites = {site.name: site for site in all_sites(self._database)}
            if isinstance(self._registry, FolderRegistry):  # its sites need no settings
                sites = {name: Site(name=name) for name in wanted or ()} | sites
            for name in self._sites.keys() - sites.keys():
                self._forget(name)
            self._sites = sites
            for name, site in sites.items():
                if wanted is not None:
                    self._record(site, wanted.get(name))
                self._follow_champion(site, wanted.get(name) if wanted else None)
                self._follow_canary(site)

    def _follow_champion(self, site: Site, version: int | None) -> None:
        serving = self._serving.get(site.name)
        if version is not None:
            if serving and serving.is_current(site, version) and site.name not in self._gone:
                return
            if loaded := self._try_loading(self._registry, site, version, keep_copy=True):
                self._gone.discard(site.name)
                return self._serve(loaded)
        else:
            self._gone.add(site.name)
        copy = serving.model.version if serving else self._copies.champion(site.name)
        if copy and not serving and not self._has_had_champion(site.name):
            self._copies.forget(site.name)  # of an earlier site of this name, which was removed while we were down
        elif copy and not (serving and serving.is_current(site, copy)):
            self._gone.add(site.name)
            if loaded := self._try_loading(self._copies, site, copy):
                self._serve(loaded)

    def _has_had_champion(self, site: str) -> bool:
        return any(decision.promoted for decision in stored_journal(self._settings, site).decisions)

    def _follow_canary(self, site: Site) -> None:
        if site.canary is None:
            self._canaries.pop(site.name, None)
            return
        running = self._canaries.get(site.name)
        loaded = running.loaded if running else None
        if not (loaded and loaded.is_current(site, site.canary.version)):
            loaded = self._try_loading(self._registry, site, site.canary.version)
        if loaded:
            self._canaries[site.name] = _Canary(loaded, site.canary.share, frozenset(site.canary.devices))
        else:
            self._canaries.pop(site.name, None)

    def _record(self, site: Site, version: int | None) -> None:
        """An alias that is moved in MLflow and back again would otherwise leave no trace."""
        if not isinstance(self._registry, MlflowRegistry) or self._recorded.get(site.name, 0) == version:
            return
        try:
            if record_outside_change(self._settings, self._registry.reader, site.name, POLL_S) and version is None:
                log.error("The champion was deleted in MLflow", extra={"fields": {"site": site.name}})
                threading.Thread(target=send_alerts, args=(self._settings, site), daemon=True, name="alert").start()
            self._recorded[site.name] = version
        except Exception as error:  # the next poll tries again
            log.warning("The journal of %s could not be brought up to date: %s", site.name, error)

    def _serve(self, loaded: Champion) -> None:
        self._serving[loaded.site] = loaded
        monitoring.champion(loaded.site).set(loaded.model.version)
        log.info("Serving a new version", extra={"fields": {"site": loaded.site, "version": loaded.model.version}})

    def _forget(self, site: str) -> None:
        for by_site in (self._serving, self._canaries, self._recorded):
            by_site.pop(site, None)
        self._named = {key: loaded for key, loaded in self._named.items() if key[0] != site}
        self._copies.forget(site)

    def _try_loading(self, registry: ModelSource, site: Site, version: int, keep_copy: bool = False) -> Champion | None:
        key = (registry is self._copies, site.name, version)
        if key in self._waits:
            return None
        try:
            return self._load(registry, site, version, keep_copy)
        except Exception as error:
            self._waits[key] = RETRY_POLLS
            log.error("A version does not load: %s", error, extra={"fields": {"site": site.name, "version": version}})
            return None

    def _load(self, registry: ModelSource, site: Site, version: int, keep_copy: bool = False) -> Champion:
        with tempfile.TemporaryDirectory() as scratch:
            files = with_successors(registry.download(site.name, version, Path(scratch)), site.successors)
            locator, zero = ZonedLocator(files, site.zones) if site.zones else Locator(files), np.zeros(1, int)
            locator.share_with(self._helper)
            locator.estimate(locator.encode([{}]), np.zeros(1), zero, zero)  # proves that it runs, and warms it up
            if keep_copy and not isinstance(registry, FolderRegistry):
                with suppress(OSError):  # a full disk is no reason not to serve
                    self._copies.keep(site.name, version, files)
        return Champion(site.name, ModelVersion(locator.card.method, version), locator, site.successors, site.zones)

    def _watch(self) -> None:
        while True:
            try:
                self.refresh()
            except Exception:
                log.exception("The served versions could not be brought up to date")
            self.ready = True
            self._refreshed.set()
            if self._stopping.wait(POLL_S):
                return
