"""Which of the senders that a survey hears are anchors, and under what names."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence

from radiofix.collectors.radios import HeardAdvert, Sweep
from radiofix.collectors.radios.adverts import Sender
from radiofix.settings import Settings
from radiofix.store.files import Stamped, read_document, write_document
from radiofix.types.collectors import Orders

MIN_READINGS = 3
STEADY_SHARE = 2 / 3  # of a visit, from a sender's first reading to its last
STEADY_WALK_S = 45.0  # someone who walks by is in range for less: 50 m at 1.3 m/s
ROLLING_S = STEADY_WALK_S / STEADY_SHARE


class BeaconOwners(Stamped, frozen=True):
    """The address that was first heard sending each beacon id. A survey spans many runs of the command."""

    addresses: dict[str, str]


class Discovery:
    """A beacon is named by the id that it sends. Where several send one id, their addresses name them instead."""

    def __init__(self, orders: Orders, found: Iterable[str], owners: Mapping[str, str]) -> None:
        self.excluded = {*orders.ignored, *orders.tags}
        self.known = {*orders.anchors, *found} - self.excluded
        self.owners = dict(owners)
        self.shared: set[str] = set()
        self._beacons: set[str] = set()  # the addresses that stand in for a shared id

    def identify(self, sender: Sender) -> str | None:
        if sender.among(self.excluded):
            return None
        name = sender.among(self.known) or sender.steady_id
        if name in sender.beacons and not sender.rotating:
            owner = self.owners.setdefault(name, sender.address)
            if owner != sender.address:
                self.shared.add(name)
                self._beacons.update((owner, sender.address))
                return sender.address
        return name

    def renamed(self, events: Iterable[HeardAdvert | Sweep]) -> list[HeardAdvert | Sweep]:
        """The first sender of a shared id goes by its address too, unless that id is an anchor already."""
        names = {name: self.owners[name] for name in self.shared - self.known}
        return [
            one._replace(id=names[one.id]) if isinstance(one, HeardAdvert) and one.id in names else one
            for one in events
        ]

    def steady(self, events: Sequence[HeardAdvert | Sweep], duration_s: float, walking: bool) -> dict[str, int]:
        """The number of readings of each anchor. On a walk, what is built to be an anchor need only be passed."""
        times_s: dict[str, list[float]] = defaultdict(list)
        installed = set(self._beacons)
        for event in events:
            for sender in [event.id] if isinstance(event, HeardAdvert) else event.rssi.keys() - event.age_s.keys():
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


class RollingDiscovery(Discovery):
    """For a collector that is told of no visits. It judges the last minute or so, as if that were a walk."""

    def __init__(self, orders: Orders, before: Discovery | None) -> None:
        super().__init__(orders, before.known if before else (), before.owners if before else {})
        self._recent: deque[HeardAdvert | Sweep] = deque()

    def notice(self, events: Sequence[HeardAdvert | Sweep]) -> list[HeardAdvert | Sweep]:
        """Gives the events under their anchors' names."""
        self._recent += (event for event in events if isinstance(event, Sweep) or event.id not in self.known)
        while self._recent and self._recent[0].uptime_s < self._recent[-1].uptime_s - ROLLING_S:
            self._recent.popleft()
        self.known.update(self.steady(self.renamed(self._recent), ROLLING_S, walking=True))
        return self.renamed(events)


def load_owners(settings: Settings) -> dict[str, str]:
    path = settings.home / "collector" / "beacons.json"
    return read_document(path, BeaconOwners).addresses if path.exists() else {}


def save_owners(settings: Settings, discovery: Discovery) -> None:
    """Only those of anchors, since the others may be people's."""
    kept = {name: owner for name, owner in list(discovery.owners.items()) if {name, owner} & discovery.known}
    if kept:
        write_document(settings.folder("collector") / "beacons.json", BeaconOwners(load_owners(settings) | kept))
