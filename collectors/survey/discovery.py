"""Which of the senders that a survey hears are anchors."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from radiofix.collectors.radios.adverts import Sender
from radiofix.collectors.radios.base import Heard, Sweep
from radiofix.types.collectors import Orders

MIN_READINGS = 3
STEADY_SHARE = 2 / 3  # of a visit, from a sender's first reading to its last
STEADY_WALK_S = 45.0  # someone who walks by is in range for less: 50 m at 1.3 m/s
LOOKOUT_S = STEADY_WALK_S / STEADY_SHARE


class Discovery:
    def __init__(self, orders: Orders, found: Iterable[str]) -> None:
        self.excluded = {*orders.ignored, *orders.tags}
        self.known = {*orders.anchors, *found} - self.excluded
        self.shared: set[str] = set()  # beacon ids that more than one beacon sends
        self._addresses: dict[str, str] = {}

    def identify(self, sender: Sender) -> str | None:
        if sender.among(self.excluded):
            return None
        if sender.address in self.known:
            return sender.address
        beacon = None if sender.rotating else sender.beacon
        if beacon and self._addresses.setdefault(beacon, sender.address) != sender.address:
            self.shared.add(beacon)
        return sender.steady_id

    def steady(self, events: Sequence[Heard | Sweep], duration_s: float, walking: bool) -> dict[str, int]:
        """The number of readings of each anchor. On a walk, what is built to be an anchor need only be passed."""
        times_s: dict[str, list[float]] = defaultdict(list)
        installed = set()
        for event in events:
            for sender in [event.id] if isinstance(event, Heard) else event.rssi:
                times_s[sender].append(event.uptime_s)
                if isinstance(event, Sweep) or sender.startswith(("ibeacon:", "eddystone:")):
                    installed.add(sender)
        span_s = min(STEADY_SHARE * duration_s, STEADY_WALK_S) if walking else STEADY_SHARE * duration_s

        def is_steady(sender: str, at_s: list[float]) -> bool:
            return len(at_s) >= MIN_READINGS and (at_s[-1] - at_s[0] >= span_s or (walking and sender in installed))

        return {
            sender: len(at_s)
            for sender, at_s in times_s.items()
            if sender in self.known or (sender not in self.excluded and is_steady(sender, at_s))
        }


class Lookout(Discovery):
    """For a collector that is told of no visits. It judges the last minute or so, as if that were a walk."""

    def __init__(self, orders: Orders, found: Iterable[str]) -> None:
        super().__init__(orders, found)
        self._recent: deque[Heard | Sweep] = deque()

    def notice(self, events: Sequence[Heard | Sweep]) -> None:
        self._recent += (event for event in events if isinstance(event, Sweep) or event.id not in self.known)
        while self._recent and self._recent[0].uptime_s < self._recent[-1].uptime_s - LOOKOUT_S:
            self._recent.popleft()
        self.known.update(self.steady(list(self._recent), LOOKOUT_S, walking=True))
