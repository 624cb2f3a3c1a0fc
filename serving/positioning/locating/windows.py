"""Which scans of a request's tracks the model is given, whatever form they came in."""

from typing import NamedTuple

import numpy as np

from radiofix.errors import InputError
from radiofix.models.inference.card import Card


class Windows(NamedTuple):
    """The arguments of `Locator.estimate`."""

    codes: np.ndarray  # [N, D]
    time_s: np.ndarray  # [N]
    first: np.ndarray  # [tracks] each one's first row
    last: np.ndarray
    moved_m: np.ndarray | None  # [N, 2]


class Recent(NamedTuple):
    rows: np.ndarray  # of the scans that the model can use, each track's in time order
    time_s: np.ndarray
    counts: np.ndarray  # [tracks]
    moved_m: np.ndarray | None
    is_all: bool  # as they came, so that nothing need be copied

    def windows(self, codes: np.ndarray) -> Windows:
        ends = self.counts.cumsum()
        return Windows(codes, self.time_s, ends - self.counts, ends - 1, self.moved_m)


def recent_scans(counts: np.ndarray, time_s: np.ndarray, moved_m: np.ndarray | None, card: Card) -> Recent:
    """`counts` has each track's number of scans. A track whose times are all NaN is spaced as the survey's were."""
    ends = counts.cumsum()
    back = ends.repeat(counts) - np.arange(len(time_s))  # 1 for a track's last scan, 2 for the one before it
    if (untimed := np.isnan(time_s)).any():
        if (untimed != untimed[ends - 1].repeat(counts)).any():
            raise InputError("Some scans of a track have a `time` and some do not. Give it to all of them, or to none.")
        time_s = np.where(untimed, (counts.repeat(counts) - back) * card.period_s, time_s)
    if counts.max() <= card.reach(False)[0] and not ((time_s[1:] < time_s[:-1]) & (back[:-1] > 1)).any():
        return Recent(np.arange(len(time_s)), time_s, counts, moved_m, is_all=True)
    order = np.lexsort((time_s, ends.repeat(counts)))
    reach: np.ndarray | int = card.reach(False)[0]
    if moved_m is not None:
        reach = np.where(np.isnan(moved_m[order[ends - 1], 0]), reach, card.reach(True)[0])
    kept = np.minimum(counts, reach)
    rows = order[back <= kept.repeat(counts)]
    is_all = np.array_equal(rows, np.arange(len(time_s)))
    return Recent(rows, time_s[rows], kept, None if moved_m is None else moved_m[rows], is_all)
