"""Which model each site serves, kept in step with the registry."""

import os
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from radiofix.models.inference.card import with_successors
from radiofix.models.inference.locator import Locator
from radiofix.models.inference.zoning import ZonedLocator
from radiofix.serving import monitoring
from radiofix.serving.monitoring import log
from radiofix.serving.registries import FolderRegistry, Registry
from radiofix.settings import Settings
from radiofix.store.sites import site_or_new
from radiofix.types.scans import ModelVersion
from radiofix.types.zones import Zone

POLL_S = 1.0
RETRY_POLLS = 30  # how long a version that fails to load is left alone
PATIENCE_S = 20.0  # with a silent registry at the start; its import alone takes seconds on a busy machine


@dataclass(frozen=True)
class Champion:
    site: str
    model: ModelVersion
    locator: Locator
    successors: Mapping[str, str]  # the site's, when this was loaded
    zones: tuple[Zone, ...] = ()  # likewise


class Champions:
    """Whatever fails here, what is being served stays. A copy of it on disk outlasts a restart."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self._settings, self._registry = settings, registry
        self._last_served = FolderRegistry(settings.home / "served")
        self._serving: dict[str, Champion] = {}
        self._waits: dict[tuple[str, int], int] = {}
        self._answers = True
        self._helper = ThreadPoolExecutor(2, "model-half") if (os.cpu_count() or 1) > settings.workers else None
        self._lock = threading.RLock()
        self._refreshed, self._stopping = threading.Event(), threading.Event()

    def get(self, site: str) -> Champion | None:
        return self._serving.get(site)

    def sites(self) -> list[str]:
        return list(self._serving)

    def start(self) -> None:
        threading.Thread(target=self._watch, daemon=True, name="champions").start()
        self._refreshed.wait(PATIENCE_S)
        with self._lock:
            last = self._last_served.champions()
            self._follow(self._last_served, {site: last[site] for site in last.keys() - self._serving.keys()})

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:  # lets a model that is loading finish
            pass

    def refresh(self) -> None:
        try:
            wanted, self._answers = self._registry.champions(), True
        except Exception as error:
            if self._answers:
                log.warning("The registry does not answer: %s", error)
            self._answers = False
            return
        with self._lock:
            self._waits = {key: polls - 1 for key, polls in self._waits.items() if polls > 1}
            if not self._stopping.is_set():
                self._follow(self._registry, wanted)

    def _follow(self, registry: Registry, wanted: Mapping[str, int | None]) -> None:
        for site, version in wanted.items():
            if version is None:
                self._serving.pop(site, None)
                self._last_served.forget(site)
            elif (site, version) not in self._waits or registry is self._last_served:
                try:
                    self._serve(registry, site, version)
                except Exception as error:
                    self._waits[site, version] = RETRY_POLLS
                    log.error(
                        "A version does not load: %s", error, extra={"fields": {"site": site, "version": version}}
                    )

    def _serve(self, registry: Registry, site: str, version: int) -> None:
        serving = self._serving.get(site)
        config = site_or_new(self._settings, site)
        successors, zones = config.successors, config.zones
        if serving and (serving.model.version, serving.successors, serving.zones) == (version, successors, zones):
            return
        with tempfile.TemporaryDirectory() as scratch:
            files = with_successors(registry.download(site, version, Path(scratch)), successors)
            locator, zero = ZonedLocator(files, zones) if zones else Locator(files), np.zeros(1, int)
            locator.helper = self._helper
            locator.estimate(locator.encode([{}]), np.zeros(1), zero, zero)  # proves that it runs, and warms it up
            self._serving[site] = Champion(site, ModelVersion(locator.card.method, version), locator, successors, zones)
            if not isinstance(registry, FolderRegistry):
                with suppress(OSError):  # a full disk is no reason not to serve
                    self._last_served.keep(site, version, files)
        monitoring.champion(site).set(version)
        log.info("Serving a new version", extra={"fields": {"site": site, "version": version}})

    def _watch(self) -> None:
        self.refresh()
        self._refreshed.set()
        while not self._stopping.wait(POLL_S):
            self.refresh()
