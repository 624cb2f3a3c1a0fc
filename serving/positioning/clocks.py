"""What a sender's clock means. Every stored time is on the server's clock, and everything else is derived from that.

A sender that says when it sent a request is corrected by the difference. For any other, there is only the lag from its
newest time to the request's receipt. Nothing is heard in the future, so a negative lag shows a clock that is ahead. A
long lag is a clock that is behind, or a backlog: the first keeps its lag as time passes, and the second catches up.
Until that shows, the times are stored as given, and they are moved once it does.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from radiofix.types.scans import unix_seconds

SLACK_S = 1.0  # a clock that seems off by less may only be the network's delay
DEVICE_LAG_S = 10.0  # a WiFi scan takes seconds, so a device with this lag is still taken at its word
RECEIVER_LAG_S = 3.0  # less, since its readings must fall into the same bins as the other receivers'
STALL_S = 5.0  # a request may take this long to arrive, as while its sender's radio scans
PACE = 0.3  # a clock that keeps time advances between two requests as the server's does, within this share
STEADY_STEPS, STEADY_S = 2, 1.0  # for so many requests in a row, and for so long;
MANY_STEPS = 6  # or for so many, however quickly they come
JITTER_S = 0.02  # of one request's arrival
GAP_S = 120.0  # two missed scans of a throttled phone; past it, earlier times are no longer moved
DOUBT_S = 600.0  # nor are those that came longer ago than this
JUMP_S = 3600.0  # times further apart than this within one request may come from before and after a jump
NEVER_SET_S = 946_684_800.0  # the year 2000: a clock before it has been reset


class Clock(Struct, frozen=True, array_like=True, gc=False):
    """What is known of one sender's clock. It is stored as a list, so a new field goes last."""

    offset_s: float = 0.0  # added to its times
    newest_s: float = 0.0  # the newest time in its latest request, as it gave it
    received_s: float = 0.0  # of that request
    on_time: bool = False  # whether that request had the lag that the offset leads one to expect
    doubt_since_s: float | None = None  # what was received from then on may yet be moved
    least_lag_s: float = 0.0  # since then
    steady_steps: int = 0
    steady_s: float = 0.0
    gained_s: float = 0.0  # on the server's clock, during those steps


pack_clock, _decode = msgpack.Encoder().encode, msgpack.Decoder(Clock).decode


def unpack_clock(packed: bytes | None) -> Clock:
    return _decode(packed) if packed else Clock()


class Shift(NamedTuple):
    """The times that were received since then are wrong, and need this added."""

    received_since_s: float
    by_s: float


class Corrected(NamedTuple):
    clock: Clock
    times_s: list[float]
    shifts: list[Shift]  # of what was stored before


def correct(
    clock: Clock, times_s: Sequence[float], received_s: float, sent_s: float | None, usual_lag_s: float
) -> Corrected:
    """One request's times from one sender, on the server's clock."""
    corrected, shifts = list(times_s), []
    for stretch in _stretches(times_s):
        given_s = [times_s[index] for index in stretch]
        newest_s = max(given_s)
        if sent_s is not None and newest_s <= sent_s + SLACK_S:
            clock = Clock(_stated_offset_s(clock, received_s - sent_s), newest_s, received_s, on_time=True)
        else:
            clock, shift = _inferred(clock, min(given_s), newest_s, received_s, usual_lag_s)
            if shift:
                shifts.append(shift)
        if clock.offset_s:
            for index in stretch:
                corrected[index] = max(round(times_s[index] + clock.offset_s, 3), 0.0)
    return Corrected(clock, corrected, shifts)


def earlier_guesses_s(given: float | datetime | None, time_s: float, packed_clock: bytes | None) -> set[float]:
    """Where an earlier copy of a row may be stored. A request that is sent again unchanged has a stale `sent`."""
    if given is None or (given_s := unix_seconds(given)) == time_s:
        return {time_s}
    offset_s = unpack_clock(packed_clock).offset_s
    return {time_s} if abs(given_s + offset_s - time_s) <= SLACK_S else {time_s, given_s, given_s + offset_s}


def _stretches(times_s: Sequence[float]) -> list[Sequence[int]]:
    """The indices of the times that belong together, in the order in which they were sent."""
    if max(times_s) - min(times_s) <= JUMP_S:
        return [range(len(times_s))]
    order = sorted(range(len(times_s)), key=times_s.__getitem__)
    stretches = [[order[0]]]
    for before, index in pairwise(order):
        if times_s[index] - times_s[before] > JUMP_S:
            stretches.append([])
        stretches[-1].append(index)
    return sorted(stretches, key=max)


def _stated_offset_s(clock: Clock, behind_s: float) -> float:
    """The offset in use is kept where it will do, so that a request that is held up on its way moves no times."""
    if abs(behind_s) <= SLACK_S:
        return 0.0
    if clock.on_time and -SLACK_S <= behind_s - clock.offset_s <= STALL_S:
        return clock.offset_s
    return round(behind_s, 3)


def _inferred(
    clock: Clock, oldest_s: float, newest_s: float, received_s: float, usual_lag_s: float
) -> tuple[Clock, Shift | None]:
    lag_s, elapsed_s = received_s - newest_s, received_s - clock.received_s
    delay_s = lag_s - clock.offset_s
    on_time = -SLACK_S <= delay_s <= (2 * SLACK_S if clock.offset_s else usual_lag_s)
    if on_time and clock.on_time:
        return Clock(clock.offset_s, newest_s, received_s, on_time=True), None

    def offset_for(lag_s: float) -> float:
        return 0.0 if -SLACK_S <= lag_s <= usual_lag_s else round(lag_s, 3)

    fresh = Clock(clock.offset_s, newest_s, received_s, on_time, received_s, lag_s)
    since_s = clock.doubt_since_s
    if since_s is None or elapsed_s > GAP_S or received_s - since_s > DOUBT_S or abs(oldest_s - clock.newest_s) > GAP_S:
        since_s = None
    if on_time:
        return replace(fresh, doubt_since_s=since_s or received_s), None

    if delay_s < 0:  # it is further ahead than was thought
        ahead = replace(fresh, offset_s=offset_for(lag_s))
        # After a backlog, or if these would land among the earlier ones, it did not jump: those are placed too late.
        overlaps = oldest_s + ahead.offset_s < clock.newest_s + clock.offset_s
        if since_s and (overlaps or not clock.on_time):
            return replace(ahead, doubt_since_s=since_s), Shift(since_s, ahead.offset_s - clock.offset_s)
        return ahead, None

    went_back_s = clock.newest_s - newest_s
    was_reset = went_back_s > usual_lag_s and newest_s < NEVER_SET_S <= clock.newest_s + clock.offset_s
    was_set_right = went_back_s > 0 and clock.on_time and not offset_for(lag_s)
    if was_reset or was_set_right:
        return replace(fresh, offset_s=offset_for(lag_s)), None
    if clock.offset_s < -JUMP_S and went_back_s > -clock.offset_s / 2:  # a time far ahead was a passing fault
        return replace(fresh, offset_s=min(offset_for(lag_s), 0.0)), None

    if since_s is None or clock.on_time:
        return fresh, None
    late = _paced(clock, replace(fresh, doubt_since_s=since_s, least_lag_s=min(lag_s, clock.least_lag_s)))
    if not _keeps_time(late):
        return late, None
    offset_s = offset_for(late.least_lag_s)
    return Clock(offset_s, newest_s, received_s, on_time=True), Shift(since_s, offset_s - clock.offset_s)


def _paced(before: Clock, now: Clock) -> Clock:
    """With this request counted among the steady ones, unless the sender's time has run off the server's pace."""
    elapsed_s = now.received_s - before.received_s
    gained_s = now.newest_s - before.newest_s - elapsed_s
    grain_s = 1.0 if now.newest_s % 1 == before.newest_s % 1 == 0 else JITTER_S  # some stamp whole seconds
    steady_s, gained_in_all_s = before.steady_s + elapsed_s, before.gained_s + gained_s
    if abs(gained_s) >= PACE * elapsed_s + grain_s or abs(gained_in_all_s) >= PACE * steady_s + grain_s:
        return now
    return replace(now, steady_steps=before.steady_steps + 1, steady_s=steady_s, gained_s=gained_in_all_s)


def _keeps_time(clock: Clock) -> bool:
    if abs(clock.gained_s) >= PACE * clock.steady_s:
        return False
    if clock.newest_s % 1 == 0 and clock.steady_s < 5 * STEADY_S:  # whole seconds say little of so short a time
        return clock.steady_steps >= 2 * STEADY_STEPS
    return clock.steady_steps >= (STEADY_STEPS if clock.steady_s >= STEADY_S else MANY_STEPS)
