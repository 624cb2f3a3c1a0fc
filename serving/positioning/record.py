"""Stateful positions: scans are stored, then located from what is stored.

A position depends on the database alone, so restarts, model swaps, late scans and other workers cannot change it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby, islice

import msgspec
import numpy as np

from radiofix.db.connections import Database, among, transaction, upsert
from radiofix.models.inference.card import Card
from radiofix.models.inference.locator import BATCH
from radiofix.serving import monitoring
from radiofix.serving.champions import Champion, Champions
from radiofix.serving.live.changes import Changes
from radiofix.serving.positioning.row_cache import RowCache
from radiofix.types.scans import DeviceScan, Position, Reading, ScansReply, unix_seconds

Serving = dict[str, Champion | None]  # by site
Window = list[tuple[int, float]]  # the `seq` and time of its scans, newest first

_INSERT = (
    "INSERT INTO scans (site, device, id, time_s, received_s, rssi, truth) VALUES (?, ?, ?, ?, ?, ?, ?)"
    " ON CONFLICT DO NOTHING RETURNING seq"
)
# A late scan leaves the latest one in place, and a clock in the future cannot pin it.
_LATEST = upsert("devices", "site device", "seq seen_s") + " WHERE excluded.seen_s >= devices.seen_s"
# In two parts, each a range of the index, or many scans of one time would each walk past all the others.
_WINDOW = (
    "SELECT seq, time_s FROM scans WHERE site = ?1 AND device = ?2 AND time_s = ?4 AND seq <= ?5 UNION ALL"
    " SELECT seq, time_s FROM scans WHERE site = ?1 AND device = ?2 AND time_s >= ?3 AND time_s < ?4"
    " ORDER BY time_s DESC, seq DESC LIMIT ?6"
)
_encode = msgspec.json.Encoder().encode
_decode_rssi = msgspec.json.Decoder(dict[str, float | None]).decode
_decode_position = msgspec.json.Decoder(Position).decode


@dataclass(frozen=True)
class ScansJob:
    site: str
    scans: list[DeviceScan]
    received_s: float

    def time_s(self, scan: DeviceScan) -> float:
        return self.received_s if scan.time is None else unix_seconds(scan.time)


@dataclass(frozen=True, slots=True)
class Stored:
    seq: int
    site: str
    device: str
    time_s: float
    rssi: dict[str, float | None]


class Recorder:
    """Owns one connection, and is called from one thread."""

    def __init__(self, database: Database, champions: Champions, changes: Changes | None = None) -> None:
        self.database, self.champions, self._changes = database, champions, changes or Changes()
        self._cache = RowCache()

    def record(self, jobs: Sequence[ScansJob]) -> list[ScansReply]:
        """One commit, and so one disk flush, for all the requests."""
        with self.writing([(job.site, job.scans) for job in jobs]) as champions:
            return self._record(jobs, champions)

    @contextmanager
    def writing(self, sent: Sequence[tuple[str, Sequence[DeviceScan | Reading]]]) -> Iterator[Serving]:
        """A transaction for what was sent to these sites, with the model that each has throughout it."""
        champions = {site: self.champions.get(site) for site, _ in sent}
        devices = {(site, item.device) for site, items in sent for item in items}
        # Training takes truth in by `seq`, so a site's rows with truth must be committed in that order.
        has_truth = any(item.truth for _, items in sent for item in items)
        try:
            with transaction(self.database, *champions, devices=() if has_truth else devices):
                yield champions
        except BaseException:
            self._cache.clear()  # the numbers of scans that were rolled back will be given out again
            raise
        self._changes.announce(devices)

    def place(self, scans: list[Stored], champions: Serving) -> dict[int, Position]:
        """Locate stored scans, and store their positions."""
        positions = {scan.seq: Position(status="no_model") for scan in scans if not champions[scan.site]}
        waiting = [(scan, champion) for scan in scans if (champion := champions[scan.site])]
        waiting.sort(key=lambda pair: pair[0].site)
        for start in range(0, len(waiting), BATCH):  # the windows of a whole backlog would not fit in memory
            part = waiting[start : start + BATCH]
            windows = self.database.each(_WINDOW, [_window_key(scan, champion.locator.card) for scan, champion in part])
            for _, group in groupby(zip(part, windows, strict=True), key=lambda item: item[0][0].site):
                pairs, of_site = zip(*group, strict=True)
                positions |= self._locate(pairs[0][1], [scan for scan, _ in pairs], of_site)
        updates = [(_encode(position), seq) for seq, position in positions.items()]
        self.database.executemany("UPDATE scans SET position = ? WHERE seq = ?", updates)
        return positions

    def _record(self, jobs: Sequence[ScansJob], champions: Serving) -> list[ScansReply]:
        stored = self._insert(jobs)
        positions = self.place([row for rows in stored for row in rows if row], champions)
        replies = []
        for job, rows in zip(jobs, stored, strict=True):
            answers = [
                positions[row.seq] if row else self._answered(job.site, scan)
                for row, scan in zip(rows, job.scans, strict=True)
            ]
            champion, duplicates = champions[job.site], rows.count(None)
            replies.append(
                ScansReply(len(rows) - duplicates, duplicates, champion.model if champion else None, answers)
            )
        return replies

    def _insert(self, jobs: Sequence[ScansJob]) -> list[list[Stored | None]]:
        """By job, and None for a scan whose id is already stored."""
        sent = [(job, scan, job.time_s(scan)) for job in jobs for scan in job.scans]
        rows = [
            (
                job.site,
                scan.device,
                scan.id,
                time_s,
                job.received_s,
                _encode(scan.rssi),
                scan.truth and _encode(scan.truth),
            )
            for job, scan, time_s in sent
        ]
        stored: list[Stored | None] = []
        latest = []
        for (job, scan, time_s), found in zip(sent, self.database.each(_INSERT, rows), strict=True):
            stored.append(Stored(found[0][0], job.site, scan.device, time_s, scan.rssi) if found else None)
            latest += [(job.site, scan.device, seq, min(time_s, job.received_s)) for (seq,) in found]
        self.database.executemany(_LATEST, latest)
        in_order = iter(stored)
        return [list(islice(in_order, len(job.scans))) for job in jobs]

    def _answered(self, site: str, scan: DeviceScan) -> Position:
        query = "SELECT position FROM scans WHERE site = ? AND device = ? AND id = ?"
        return _decode_position(self.database.execute(query, (site, scan.device, scan.id)).fetchone()[0])

    def _locate(self, champion: Champion, scans: list[Stored], windows: Sequence[Window]) -> dict[int, Position]:
        site, locator, card = champion.site, champion.locator, champion.locator.card
        seqs, time_s = zip(*chain.from_iterable(map(reversed, windows)), strict=True)
        missing = self._cache.missing(site, locator.encode, seqs)
        rssi = {scan.seq: scan.rssi for scan in scans if scan.seq in missing}
        if missing := missing - rssi.keys():
            found = self.database.execute(f"SELECT seq, rssi FROM scans WHERE seq {among(missing)}")
            rssi |= {seq: _decode_rssi(text) for seq, text in found}
        self._cache.add(rssi, locator.encode(list(rssi.values())))
        # The oldest scan of a full window is in no later one.
        rssi_dbm = self._cache.take(seqs, spent=[window[-1][0] for window in windows if len(window) == card.window])
        monitoring.positions(site).inc(len(scans))
        edges = np.cumsum([0, *map(len, windows)])
        positions = locator.estimate(rssi_dbm, np.array(time_s), edges[:-1], edges[1:] - 1).positions()
        return {scan.seq: position for scan, position in zip(scans, positions, strict=True)}


def _window_key(scan: Stored, card: Card) -> tuple[object, ...]:
    return scan.site, scan.device, scan.time_s - card.history_s - 1, scan.time_s, scan.seq, card.window
