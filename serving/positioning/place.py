"""Gives stored scans their positions, each from the device's stored scans up to it.

A position depends on the database alone, so restarts, model swaps, late scans and other workers cannot change it.
"""

from collections.abc import Callable, Mapping, Sequence

from radiofix.db.connections import Database
from radiofix.serving import monitoring
from radiofix.serving.champions import Champion
from radiofix.serving.positioning.tails import Encoded, Tail, Tails
from radiofix.serving.positioning.windows import Stored, Window, encode, in_parts, locate, reach_s, window_size
from radiofix.store.archive.compaction import bring_back
from radiofix.store.live import scans as store
from radiofix.store.live.devices import DeviceKey, DeviceState
from radiofix.store.live.packing import pack_position

ModelOf = Callable[[str, str], Champion | None]  # by site and device
Devices = Mapping[DeviceKey, DeviceState]


class Placer:
    """Call it inside a transaction that holds the devices."""

    def __init__(self, database: Database) -> None:
        self.database, self.tails = database, Tails()

    def place(self, scans: list[Stored], model_of: ModelOf, devices: Devices) -> None:
        """Fill in their positions, and store them."""
        in_order = sorted(scans, key=lambda one: (one.time_s, one.seq))
        states: dict[int, bytes | None] = {}  # which the database has yet to get
        for champion, part in in_parts((c, one) for one in in_order if (c := model_of(one.site, one.device))):
            windows = self.windows(champion, part, self.find(champion, part, devices))
            previous = {window[-2].seq: window[-2] for window in windows if len(window) > 1}
            unknown = previous.keys() - states.keys() - {one.seq for one in part}
            stored = store.stillness_states(self.database, unknown)
            for seq, entry in previous.items():
                entry.stillness = states.get(seq) or stored.get(seq) or b""
            locate(champion, part, windows)
            states |= {one.seq: one.stillness for one in part}
            self._keep_tails(champion, part, windows, devices)
            monitoring.positions(champion.site).inc(len(part))
        store.set_positions(self.database, [(pack_position(one.position), one.stillness, one.seq) for one in scans])

    def find(self, champion: Champion, scans: Sequence[Stored], devices: Devices) -> list[store.Window]:
        """Which scans make up their windows."""
        back_s = reach_s(champion)
        keys = [
            (*_key(one), one.time_s - back_s, one.time_s, one.seq, window_size(champion, one.scan)) for one in scans
        ]
        found = store.windows(self.database, keys)
        for number, (one, key) in enumerate(zip(scans, keys, strict=True)):
            if len(found[number]) < key[-1] and devices[_key(one)].may_have_archived(one.time_s - back_s):
                bring_back(self.database, one.site, "scans", one.device, [one.time_s], back_s)
                [found[number]] = store.windows(self.database, [key])
        return found

    def windows(self, champion: Champion, scans: Sequence[Stored], found: Sequence[store.Window]) -> list[Window]:
        """Those scans with their codes, of which the devices' tails have most."""
        tails = [self.tails.get(key, champion.loading) for key in set(map(_key, scans))]
        known = {entry.seq: entry for tail in tails if tail for entry in tail.window}
        entries = {seq: Encoded(seq, time_s) for window in found for seq, time_s in window}
        for seq in entries.keys() & known.keys():
            entries[seq].code, entries[seq].moved_m = known[seq].code, known[seq].moved_m
        if missing := entries.keys() - known.keys():
            heard = {one.seq: one.scan for one in scans if one.seq in missing}
            heard |= {row.seq: row.scan for row in store.scans_by_seq(self.database, missing - heard.keys())}
            encode(champion, [entries[seq] for seq in heard], list(heard.values()))
        return [[entries[seq] for seq, _ in reversed(window)] for window in found]

    def _keep_tails(self, champion: Champion, scans: list[Stored], windows: list[Window], devices: Devices) -> None:
        newest = {_key(one): (one, window) for one, window in zip(scans, windows, strict=True)}
        ends = {
            key: one.time_s
            for key, (one, _) in newest.items()
            if one.seq == devices[key].seq and not devices[key].may_have_archived(one.time_s)
        }
        # A device's latest scan is not always its last: a tag's newest bin may be too empty, and clocks go back.
        ended = ends.keys() - store.going_on(self.database, ends)
        for key, (one, window) in newest.items():
            device = devices[key] if key in ended else None
            self.tails.put(key, Tail(champion.loading, window_size(champion, one.scan), window, device))


def _key(one: Stored) -> DeviceKey:
    return one.site, one.device
