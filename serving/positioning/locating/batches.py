"""Tracks through the model: small requests together, and a large one by itself."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import msgspec

from radiofix.serving import monitoring
from radiofix.serving.champions import Champion
from radiofix.serving.http.bodies import decode_json
from radiofix.serving.positioning.batch import Batcher
from radiofix.serving.positioning.locating.column_tracks import ColumnTracks
from radiofix.serving.positioning.locating.json_tracks import JsonTracks, RawTrack, raw_tracks
from radiofix.serving.positioning.locating.windows import Windows
from radiofix.types.scans import LocateRequest, Position

MANY_TRACKS = 16  # from here on, joining a request with others gains nothing
MAX_THREADS = 4  # the event loop cannot feed more
Job = tuple[Champion, list[RawTrack]]


class Locating:
    def __init__(self, workers: int) -> None:
        self._json, self._small = JsonTracks(), Batcher(self._together)
        threads = min(max((os.cpu_count() or 1) // workers, 1), MAX_THREADS)
        self._threads = ThreadPoolExecutor(threads, "model")
        # Enough to keep the threads busy. With more, their windows would push one another out of the CPU's cache.
        self._turns = asyncio.Semaphore(2 * threads)

    async def from_json(self, body: bytes, champion: Champion) -> list[Position]:
        tracks = raw_tracks(body)
        try:
            if len(tracks) < MANY_TRACKS:
                return await self._small.submit((champion, tracks))
            return await self._alone(self._json.windows(tracks, champion.locator), champion)
        except (msgspec.DecodeError, UnicodeDecodeError):
            decode_json(body, LocateRequest)  # fails too, and says where in the whole body
            raise

    async def from_columns(self, body: bytes, champion: Champion) -> list[Position]:
        return await self._alone(ColumnTracks(body).windows(champion.locator), champion)

    def close(self) -> None:
        self._threads.shutdown()

    def _together(self, jobs: Sequence[Job]) -> list[list[Position]]:
        """On the event loop, since handing so little to a thread takes longer than doing it."""
        by_model: dict[Champion, list[RawTrack]] = defaultdict(list)
        for champion, tracks in jobs:
            by_model[champion] += tracks
        positions = {}
        for champion, tracks in by_model.items():
            found = [champion.locator.estimate(*part) for part in self._json.windows(tracks, champion.locator)]
            positions[champion] = iter([at for estimates in found for at in champion.positions(estimates)])
        for champion, tracks in by_model.items():  # only now, since a batch that fails is tried again
            monitoring.positions(champion.site).inc(len(tracks))
        return [list(islice(positions[champion], len(tracks))) for champion, tracks in jobs]

    async def _alone(self, parts: Iterator[Windows], champion: Champion) -> list[Position]:
        """While a thread runs the model, the event loop reads the next request."""
        loop, locator, positions = asyncio.get_running_loop(), champion.locator, []
        async with self._turns:
            for part in parts:
                if part.moved_m is None:
                    feed = locator.feed(part.codes, part.time_s, part.first, part.last)
                    outputs = await loop.run_in_executor(self._threads, locator.run, feed)
                    estimates = locator.read([outputs], part.codes[part.last].any(axis=1))
                else:
                    estimates = await loop.run_in_executor(self._threads, locator.estimate, *part)
                positions += champion.positions(estimates)
        monitoring.positions(champion.site).inc(len(positions))
        return positions
