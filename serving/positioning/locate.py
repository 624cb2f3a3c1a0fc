"""Stateless positions: the tracks of many requests, through each site's model at once."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import islice
from typing import Any

import numpy as np

from radiofix.errors import ApiError
from radiofix.models.inference.card import Card
from radiofix.models.inference.locator import BATCH, Locator
from radiofix.serving import monitoring
from radiofix.serving.champions import Champion
from radiofix.types.scans import LocateReply, Position, Scan, Track, unix_seconds

MANY_TRACKS = 16  # from here on, joining a request with others gains nothing
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # the arguments of `Locator.estimate`
LocateJob = tuple[Champion, list[Track]]


def locate_all(jobs: Sequence[LocateJob]) -> list[LocateReply]:
    by_model: dict[int, list[LocateJob]] = defaultdict(list)
    for job in jobs:
        by_model[id(job[0])].append(job)
    positions = {
        key: iter(_locate(group[0][0], [track for _, tracks in group for track in tracks]))
        for key, group in by_model.items()
    }
    return [
        LocateReply(champion.model, list(islice(positions[id(champion)], len(tracks)))) for champion, tracks in jobs
    ]


async def locate_many(champion: Champion, tracks: list[Track], thread: Executor) -> LocateReply:
    """A request that is a batch by itself. While `thread` runs the model, the event loop decodes the next request.

    It empties `tracks` as it goes, so that the next request is decoded into memory that is still in the CPU's cache.
    """
    locator, positions = champion.locator, []
    while tracks:
        running, heard = _start(locator, _arrays(champion, tracks[:BATCH]), thread)
        del tracks[:BATCH]
        positions += locator.read([await running], heard).positions()
    return LocateReply(champion.model, positions)


def _start(locator: Locator, arrays: Arrays, thread: Executor) -> tuple[asyncio.Future[list[np.ndarray]], Any]:
    rssi_dbm, _, _, last = arrays
    return asyncio.wrap_future(thread.submit(locator.run, locator.feed(*arrays))), rssi_dbm[last].any(axis=1)


def _locate(champion: Champion, tracks: list[Track]) -> list[Position]:
    return champion.locator.estimate(*_arrays(champion, tracks)).positions()


def _arrays(champion: Champion, tracks: list[Track]) -> Arrays:
    scans: list[Scan] = []
    time_s: list[float] = []
    ends, card = [0], champion.locator.card
    for track in tracks:
        recent, recent_s = _recent(track.scans, card)
        scans += recent
        time_s += recent_s
        ends.append(len(scans))
    monitoring.positions(champion.site).inc(len(tracks))
    edges = np.array(ends)
    return champion.locator.encode([scan.rssi for scan in scans]), np.array(time_s), edges[:-1], edges[1:] - 1


def _recent(scans: list[Scan], card: Card) -> tuple[list[Scan], list[float]]:
    """The scans that the model can use, in time order. Without times, they are spaced as the survey's were."""
    time_s = [at if type(at) is float else unix_seconds(at) for scan in scans if (at := scan.time) is not None]
    if not time_s:
        time_s = [index * card.period_s for index in range(len(scans))]
    elif len(time_s) < len(scans):
        raise ApiError(422, "Some scans of a track have a `time` and some do not. Give it to all of them, or to none.")
    elif time_s != sorted(time_s):
        order = sorted(range(len(scans)), key=time_s.__getitem__)
        scans, time_s = [scans[index] for index in order], sorted(time_s)
    return scans[-card.window :], time_s[-card.window :]
