"""Surveys that came through the API. They are written out as survey files, and ingested as any others are."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from radiofix.db.connections import Database, connect, transaction, upsert
from radiofix.db.locks import lock
from radiofix.errors import InputError, RefusedError
from radiofix.settings import Settings
from radiofix.store.files import copy_file
from radiofix.store.sites import Site, load_site, site_folder
from radiofix.types.scans import Truth, anchor_id
from radiofix.types.visits import COLUMNS, Row, Visit, survey_row, write_survey

if TYPE_CHECKING:
    from radiofix.flows.ingest.ingesting import Ingested

LATE_S = 600.0  # how long a tag's visit waits for a receiver that is behind; time enough for a Pi to restart
_ANCHOR = COLUMNS.index("anchor")
_NEW_TRUTH = (
    "site = ?1 AND truth IS NOT NULL"
    " AND seq > coalesce((SELECT seq FROM taken_truth WHERE site = ?1 AND source = ?2), 0)"
)


@dataclass
class Uploads:
    ingested: list["Ingested"] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was refused, or has to wait

    def __str__(self) -> str:
        return "\n".join([*map(str, self.ingested), *self.notes])


def uploads_waiting(settings: Settings, site: str) -> bool:
    """Whether anything with truth has come that `ingest_uploads` has yet to take. Three index look-ups."""
    with closing(connect(settings)) as database:
        queries = [("visits WHERE site = ? AND state = 'waiting'", [site])]
        queries += [(f"{source} WHERE {_NEW_TRUTH}", [site, source]) for source in ("scans", "readings")]
        return any(database.execute(f"SELECT 1 FROM {rows} LIMIT 1", values).fetchone() for rows, values in queries)


def ingest_uploads(settings: Settings, name: str) -> Uploads:
    """Add what is waiting to the site's dataset. What the checks refuse is kept as a file, and holds nothing up."""
    site, uploads = load_site(settings, name), Uploads()
    with (
        lock(settings, f"uploads-{name}"),
        closing(connect(settings)) as database,
        tempfile.TemporaryDirectory() as scratch,
    ):
        files = _Files(database, site, Path(scratch), uploads.notes)
        visits = files.write_visits()
        taken = {source: files.write_truth(source) for source in ("scans", "readings")}
        _ingest(settings, name, files.paths, uploads)
        with transaction(database, name):
            query = "UPDATE visits SET state = 'taken' WHERE site = ? AND id = ?"
            database.executemany(query, [(name, visit) for visit in visits])
            rows = [(name, source, seq) for source, seq in taken.items() if seq]
            database.executemany(upsert("taken_truth", "site source", "seq"), rows)
    return uploads


def _ingest(settings: Settings, site: str, paths: Sequence[Path], uploads: Uploads) -> None:
    """All at once, since splits are dealt best that way; and after a refusal by halves, to find the cause."""
    if not paths:
        return
    from radiofix.flows.ingest.ingesting import check_and_store  # Great Expectations takes seconds to import
    from radiofix.flows.readers import read_survey

    try:
        uploads.ingested.append(check_and_store(settings, site, read_survey(paths)))
    except (InputError, RefusedError) as error:
        if len(paths) > 1:
            for half in (paths[: len(paths) // 2], paths[len(paths) // 2 :]):
                _ingest(settings, site, half, uploads)
            return
        kept = site_folder(settings, site) / "refused" / f"{time.time_ns() // 1_000_000}-{paths[0].name}"
        copy_file(paths[0], kept)
        cause = str(error).replace(str(paths[0]), kept.name)
        uploads.notes.append(f"An upload is left out, and kept as {kept} to mend and ingest. {cause}")


class _Files:
    """Writes one file for each visit, and one for each stretch of a device's scans or readings."""

    def __init__(self, database: Database, site: Site, folder: Path, notes: list[str]) -> None:
        self.database, self.site, self.folder, self.notes = database, site, folder, notes
        self.paths: list[Path] = []
        query = "SELECT anchor FROM ignored_anchors WHERE site = ?"
        self.ignored = {anchor for (anchor,) in database.execute(query, (site.name,))}

    def write_visits(self) -> list[str]:
        """Gives the ids of the visits that need no more waiting."""
        query = "SELECT visit, received_s FROM visits WHERE site = ? AND state = 'waiting' ORDER BY received_s"
        done = []
        for text, received_s in self.database.execute(query, (self.site.name,)).fetchall():
            visit = msgspec.json.decode(text, type=Visit)
            if visit.scans is not None:
                self._write(list(visit.scan_rows()), loose=False)
            elif time.time() < received_s + LATE_S and (behind := self._behind(visit)):
                self.notes.append(
                    f"A visit of {visit.device} waits, for at most {LATE_S / 60:.0f} minutes, for the readings of "
                    f"{', '.join(behind)}. See `radiofix collectors {self.site.name}`."
                )
                continue
            else:
                self._write(list(self._tag_rows(visit)), loose=True)
            done.append(visit.id)
        return done

    def write_truth(self, source: str) -> int:
        """Scans or readings that carry their own truth. Gives the last `seq` among them."""
        receiver = "NULL" if source == "scans" else "receiver"
        found = self.database.execute(
            f"SELECT device, time_s, seq, {receiver}, rssi, truth FROM {source} WHERE {_NEW_TRUTH}",
            (self.site.name, source),
        ).fetchall()
        for device, group in groupby(sorted(found), key=lambda row: row[0]):
            rows: list[Row] = []
            last_s = 0.0
            for _, time_s, seq, heard_by, rssi, text in group:
                if time_s - last_s > self.site.stale_after_s:  # the device was away, so another track begins
                    self._write(rows, loose=source == "readings")
                    rows = []
                truth, last_s = msgspec.json.decode(text, type=Truth), time_s
                for anchor, rssi_dbm in [(heard_by, rssi)] if heard_by else msgspec.json.decode(rssi).items():
                    row = survey_row("uploaded", device, time_s, anchor, rssi_dbm, truth)
                    rows.append((*row, seq) if source == "scans" else row)
            self._write(rows, loose=source == "readings")
        return max((row[2] for row in found), default=0)

    def _tag_rows(self, visit: Visit) -> Iterator[Row]:
        for time_s, receiver, rssi_dbm in self.database.execute(
            "SELECT time_s, receiver, rssi FROM readings WHERE site = ? AND device = ? AND time_s BETWEEN ? AND ?"
            " AND time_known AND truth IS NULL ORDER BY time_s",
            (self.site.name, visit.device, visit.start_s, visit.end_s),
        ):
            yield survey_row(visit.id, visit.device, time_s, receiver, rssi_dbm, visit.truth_at(time_s))

    def _behind(self, visit: Visit) -> list[str]:
        """The receivers that were running at the time, and may still hold readings of the visit."""
        query = (
            "SELECT c.name FROM collectors c JOIN tokens t ON t.id = token_id WHERE c.site = ?1 AND fixed"
            " AND contact_s > ?2 AND coalesce(drained_s, 0) < ?3 AND c.name NOT IN"
            " (SELECT receiver FROM readings WHERE site = ?1 AND device = ?4 AND time_s BETWEEN ?3 AND ?3 + 60)"
        )
        values = self.site.name, visit.start_s - LATE_S, visit.end_s, visit.device
        return [name for (name,) in self.database.execute(query, values)]

    def _write(self, rows: list[Row], loose: bool) -> None:
        if rows := [row for row in rows if anchor_id(str(row[_ANCHOR])) not in self.ignored]:
            self.paths.append(self.folder / f"upload-{len(self.paths) + 1}.csv")
            write_survey(self.paths[-1], rows, loose)
