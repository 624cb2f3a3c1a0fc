"""Stateless positions: the tracks of many requests, through each site's model at once."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import islice

import numpy as np

from radiofix.errors import ApiError
from radiofix.models.inference.card import Card
from radiofix.models.inference.encoding import displacements
from radiofix.models.inference.locator import BATCH
from radiofix.serving import monitoring
from radiofix.serving.champions import Champion
from radiofix.types.scans import LocateReply, Position, Scan, Track, unix_seconds

MANY_TRACKS = 16  # from here on, joining a request with others gains nothing
# The arguments of `Locator.estimate`: codes, times, each track's first and last row, and displacements.
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]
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
        codes, time_s, first, last, moved_m = _arrays(champion, tracks[:BATCH])
        del tracks[:BATCH]
        if moved_m is None:
            outputs = await asyncio.wrap_future(thread.submit(locator.run, locator.feed(codes, time_s, first, last)))
            estimates = locator.read([outputs], codes[last].any(axis=1))
        else:
            estimates = locator.estimate(codes, time_s, first, last, moved_m)
        positions += estimates.positions()
    return LocateReply(champion.model, positions)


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
    codes = champion.locator.encode([scan.rssi for scan in scans], [scan.age_s for scan in scans])
    return codes, np.array(time_s), edges[:-1], edges[1:] - 1, displacements([scan.moved_m for scan in scans])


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
    count = card.reach(scans[-1].moved_m is not None)[0]
    return scans[-count:], time_s[-count:]
