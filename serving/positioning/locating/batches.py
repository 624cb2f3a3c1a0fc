"""Tracks through the model: small requests together, and a large one by itself."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import msgspec

from radiofix.models.inference.locator import Locator
from radiofix.serving.http.bodies import decode_json
from radiofix.serving.positioning.batch import Batcher
from radiofix.serving.positioning.locating.column_tracks import ColumnTracks
from radiofix.serving.positioning.locating.json_tracks import JsonTracks, RawTrack, raw_tracks
from radiofix.serving.positioning.locating.windows import Windows
from radiofix.types.scans import LocateRequest, Position

MANY_TRACKS = 16  # from here on, joining a request with others gains nothing
MAX_THREADS = 4  # the event loop cannot feed more
Job = tuple[Locator, list[RawTrack]]


class Locating:
    def __init__(self, workers: int) -> None:
        self._json, self._small = JsonTracks(), Batcher(self._together)
        threads = min(max((os.cpu_count() or 1) // workers, 1), MAX_THREADS)
        self._threads = ThreadPoolExecutor(threads, "model")
        # Enough to keep the threads busy. With more, their windows would push one another out of the CPU's cache.
        self._turns = asyncio.Semaphore(2 * threads)

    async def from_json(self, body: bytes, locator: Locator) -> list[Position]:
        tracks = raw_tracks(body)
        try:
            if len(tracks) < MANY_TRACKS:
                return await self._small.submit((locator, tracks))
            return await self._alone(self._json.windows(tracks, locator), locator)
        except (msgspec.DecodeError, UnicodeDecodeError):
            decode_json(body, LocateRequest)  # fails too, and says where in the whole body
            raise

    async def from_columns(self, body: bytes, locator: Locator) -> list[Position]:
        return await self._alone(ColumnTracks(body).windows(locator), locator)

    def close(self) -> None:
        self._threads.shutdown()

    def _together(self, jobs: Sequence[Job]) -> list[list[Position]]:
        by_model: dict[Locator, list[RawTrack]] = defaultdict(list)
        for locator, tracks in jobs:
            by_model[locator] += tracks
        positions = {
            locator: iter(
                [at for part in self._json.windows(tracks, locator) for at in locator.estimate(*part).positions()]
            )
            for locator, tracks in by_model.items()
        }
        return [list(islice(positions[locator], len(tracks))) for locator, tracks in jobs]

    async def _alone(self, parts: Iterator[Windows], locator: Locator) -> list[Position]:
        """While a thread runs the model, the event loop reads the next request."""
        loop, positions = asyncio.get_running_loop(), []
        async with self._turns:
            for part in parts:
                if part.moved_m is None:
                    feed = locator.feed(part.codes, part.time_s, part.first, part.last)
                    outputs = await loop.run_in_executor(self._threads, locator.run, feed)
                    estimates = locator.read([outputs], part.codes[part.last].any(axis=1))
                else:
                    estimates = await loop.run_in_executor(self._threads, locator.estimate, *part)
                positions += estimates.positions()
        return positions
