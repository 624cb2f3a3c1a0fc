"""What one API process holds."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from radiofix.db.connections import Database, connect, opened
from radiofix.serving.champions import Champions
from radiofix.serving.housekeeping import catch_up, tidy_sites
from radiofix.serving.http.access import Access
from radiofix.serving.http.limits import MAX_EXPORTS, MAX_HELD_BYTES, MAX_STREAMS, Allowance, DeviceLimit, Rates
from radiofix.serving.live.background import Background, keep_running
from radiofix.serving.live.changes import MovedDevices, ValkeyMovedDevices
from radiofix.serving.live.latest import LatestPositions
from radiofix.serving.positioning.batch import MAX_WAITING, OVERLOADED, Batcher
from radiofix.serving.positioning.join import Joiner
from radiofix.serving.positioning.locating.batches import Locating
from radiofix.serving.positioning.record import Recorder
from radiofix.serving.registries import FolderRegistry, ModelSource
from radiofix.settings import Settings
from radiofix.store.sites import Site
from radiofix.types.whereabouts.devices import Device

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
STREAM_POLL_S = 0.5


class Worker:
    def __init__(self, settings: Settings, registry: ModelSource) -> None:
        self.settings, self.registry = settings, registry
        self.picture_turn = asyncio.Lock()  # a plan takes up to 200 MB to decode
        self.champions = Champions(settings, registry)
        look_ups = connect(settings)
        self.access, self.devices = Access(settings, look_ups, self.champions), DeviceLimit(look_ups)
        self.rates = Rates(settings.rate_limit)
        self.bodies, self._queued = Allowance(MAX_HELD_BYTES, OVERLOADED), Allowance(MAX_WAITING, OVERLOADED)
        self.streams = Allowance(MAX_STREAMS, f"{MAX_STREAMS} streams are open, which is the limit. Close one.")
        self.exports = Allowance(MAX_EXPORTS, f"{MAX_EXPORTS} exports are under way, which is the limit. Wait for one.")
        # Writes wait for the disk and long reads would hold up requests, so each has a thread and a connection.
        self.writer, self._reader = ThreadPoolExecutor(1, "writer"), ThreadPoolExecutor(1, "reader")
        self._long_reads = ThreadPoolExecutor(2, "long-reads")
        self._reading = connect(settings)
        self.changes = ValkeyMovedDevices(settings.valkey_url) if settings.valkey_url else MovedDevices()
        self.recorder = Recorder(connect(settings), self.champions, self.changes)
        self.locating = Locating(settings.workers)
        self.recording = Batcher(self.recorder.record, self.writer)
        joiner = Joiner(self.recorder)
        self.joining = Batcher(joiner.record, self.writer)
        self._latest: dict[str, LatestPositions] = defaultdict(lambda: LatestPositions(self.changes))
        self._snapshots: dict[str, tuple[float, asyncio.Future[list[Device]]]] = {}
        self._closing = threading.Event()
        self.champions.start()
        self._background = Background(settings, lambda job: self.writer.submit(joiner.record, [job]).result())
        bundled = registry.champions() if isinstance(registry, FolderRegistry) else {}
        keep_running(settings, "Retention", partial(tidy_sites, bundled), self._closing)
        keep_running(settings, "Catching up", partial(catch_up, self.champions, self._place_again), self._closing)

    async def read(
        self,
        query: Callable[Concatenate[Database, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        with self._queued.held():
            return await asyncio.wrap_future(self._reader.submit(query, self._reading, *args, **kwargs))

    async def read_apart(
        self,
        query: Callable[Concatenate[Database, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """A long read. It has a connection of its own, so that streams go on meanwhile, and they take turns."""

        def run() -> Result:
            with opened(self.settings) as database:
                return query(database, *args, **kwargs)

        with self._queued.held():
            return await asyncio.wrap_future(self._long_reads.submit(run))

    async def write(
        self,
        change: Callable[Concatenate[Database, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        with self._queued.held():
            return await asyncio.wrap_future(self.writer.submit(change, self.recorder.database, *args, **kwargs))

    async def snapshot(self, site: Site) -> list[Device]:
        """The latest positions as of a moment ago, read once for all of a site's streams."""
        taken_s, positions = self._snapshots.get(site.name, (0.0, None))
        if positions is None or (positions.done() and time.monotonic() - taken_s >= STREAM_POLL_S):
            positions = asyncio.ensure_future(self.read(self._latest[site.name].refresh, site))
            self._snapshots[site.name] = time.monotonic(), positions
        return await asyncio.shield(positions)

    def close(self) -> None:
        self._closing.set()
        self._background.close()
        self.champions.stop()
        for thread in (self.writer, self._reader, self._long_reads):
            thread.shutdown()
        self.locating.close()
        self.access.close()
        self.changes.close()
        for database in (self._reading, self.recorder.database):
            database.close()

    def _place_again(self, site: str, seqs: list[int]) -> None:
        self.writer.submit(self.recorder.place_again, site, seqs).result()
