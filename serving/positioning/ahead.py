"""Locates scans before they are stored, so that each is one insert, with no query for its window.

It serves the usual case: scans that come after all of a device's others, which this worker remembers. Whatever stores,
moves, archives or removes a device's scans also changes its row, so that row shows whether the memory is still right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from radiofix.serving.champions import Champion, Champions
from radiofix.serving.positioning.clocks import DEVICE_LAG_S, Shift, correct, pack_clock, unpack_clock
from radiofix.serving.positioning.tails import Encoded, Tail, Tails
from radiofix.serving.positioning.windows import UNPLACED, Stored, encode, in_parts, locate, reach_s, window_size
from radiofix.store.live.devices import DeviceKey, DeviceState
from radiofix.types.scans import DeviceScan, unix_seconds


@dataclass(slots=True)
class ScansJob:
    site: str
    scans: list[DeviceScan]
    received_s: float
    sent_s: float | None = None
    sender: str | None = None  # the id of a token that may not read positions: it is told only of its own scans

    def own_from(self, device: DeviceState) -> int:
        """The `seq` from which the sender may learn from all the device's scans; 0 if it always could."""
        if self.sender is None:
            return 0
        return device.sender_seq if device.sender == self.sender else 1 << 62


class Sending(Struct, gc=False):
    """One device's scans in one request."""

    key: DeviceKey
    job: ScansJob
    scans: list[Stored]
    champion: Champion | None = None
    clock: bytes | None = None  # the device's, after them
    tail: Tail | None = None  # with them, if they are located already; until they are stored, it has the row before

    def set_times(self, clock: bytes | None) -> list[Shift]:
        """On the server's clock. Gives how the device's earlier scans must move."""
        job, timed, given_s = self.job, [], []
        for one in self.scans:
            one.time_s = job.received_s
            if one.scan.time is not None:
                timed.append(one)
                given_s.append(unix_seconds(one.scan.time))
        self.clock = clock
        if not timed:
            return []
        after, times_s, shifts = correct(unpack_clock(clock), given_s, job.received_s, job.sent_s, DEVICE_LAG_S)
        self.clock = pack_clock(after)
        for one, time_s in zip(timed, times_s, strict=True):
            one.time_s = time_s
        return shifts

    def forget_positions(self) -> None:
        self.tail = None
        for one in self.scans:
            one.position, one.stillness = UNPLACED, None


class Arrival(Struct, gc=False):
    job: ScansJob
    scans: list[Stored]  # in the job's order
    sendings: list[Sending]


def locate_ahead(
    champions: Champions, tails: Tails, jobs: Sequence[ScansJob], devices: Mapping[DeviceKey, DeviceState]
) -> list[Arrival]:
    arrivals = list(map(_arrival, jobs))
    ready: list[tuple[Champion, Stored]] = []
    growing: dict[DeviceKey, Tail] = {}
    for arrival in arrivals:
        for sending in arrival.sendings:
            champion = champions.for_device(*sending.key)
            tail = champion and tails.get(sending.key, champion.loading)
            if champion and tail and _goes_on(sending, champion, tail, devices[sending.key]):
                growing[sending.key] = sending.tail = Tail(tail.loading, tail.size, tail.window, tail.device)
                sending.champion, tail.device = champion, None  # so that no other request goes on from it
                ready += [(champion, one) for one in sending.scans]
    ready.sort(key=lambda pair: pair[1].time_s)
    for champion, scans in in_parts(ready):
        back_s, windows = reach_s(champion), []
        for one in scans:
            tail = growing[one.site, one.device]
            window = tail.window = [*tail.window[1 - tail.size :], Encoded(0, one.time_s)]
            if window[0].time_s < one.time_s - back_s:
                window = tail.window = [entry for entry in window if entry.time_s >= one.time_s - back_s]
            windows.append(window[-window_size(champion, one.scan) :])
        encode(champion, [window[-1] for window in windows], [one.scan for one in scans])
        locate(champion, scans, windows)
    return arrivals


def keep_tail(sending: Sending, tail: Tail, device: DeviceState, tails: Tails) -> None:
    """Once its scans are stored, and so have their numbers."""
    for entry, one in zip(reversed(tail.window), sorted(sending.scans, key=attrgetter("time_s"))[::-1], strict=False):
        entry.seq = one.seq
    tail.device = device
    tails.put(sending.key, tail)


def _arrival(job: ScansJob) -> Arrival:
    scans = [Stored(0, job.site, scan.device, job.received_s, scan) for scan in job.scans]
    sendings: dict[str, Sending] = {}
    for one in scans:
        if one.device in sendings:
            sendings[one.device].scans.append(one)
        else:
            sendings[one.device] = Sending((job.site, one.device), job, [one])
    return Arrival(job, scans, list(sendings.values()))


def _goes_on(sending: Sending, champion: Champion, tail: Tail, device: DeviceState) -> bool:
    """Whether these scans come after all of the device's others, and its tail has all that their windows hold."""
    if tail.device != device or sending.set_times(device.clock):
        return False
    if (own_from := sending.job.own_from(device)) and any(entry.seq < own_from for entry in tail.window):
        return False
    return all(one.time_s >= device.seen_s and window_size(champion, one.scan) <= tail.size for one in sending.scans)
