"""Surveys that came through the API. They are written out as survey files, and ingested as any others are."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from radiofix.db.connections import Database, opened, transaction
from radiofix.db.locks import lock
from radiofix.errors import InputError, RefusedError
from radiofix.settings import Settings
from radiofix.store.access.collectors import collectors_behind
from radiofix.store.live.readings import ReadingRow, readings_between, readings_with_truth
from radiofix.store.live.scans import ScanRow, latest_scans, scans_with_truth
from radiofix.store.live.truth import Source, mark_taken, taken_up_to
from radiofix.store.sites import Site, load_site
from radiofix.store.surveys.found_anchors import ignored_anchors
from radiofix.store.surveys.refused import keep_refused
from radiofix.store.surveys.survey_files import SurveyRow, reading_row, scan_rows, visit_rows, write_survey
from radiofix.store.surveys.visits import (
    StoredVisit,
    claim_visit,
    end_claim,
    has_visits_to_ingest,
    note_heard,
    stored_scans,
    visits_to_ingest,
)
from radiofix.types.scans import anchor_id
from radiofix.types.visits import UPLOAD_PREFIX, Visit

if TYPE_CHECKING:
    from radiofix.flows.ingest.ingesting import Ingested

LATE_S = 600.0  # how long a visit waits for what is still on its way; time enough for a Pi to restart
SPOOLED_S = 86_400.0  # and a tapped visit, if its own collector is known to have a backlog
SOURCES: tuple[Source, ...] = ("scans", "readings")


@dataclass
class Uploads:
    ingested: list["Ingested"] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was refused, or has to wait
    refused: dict[Path, str] = field(default_factory=dict)  # each file, with the cause

    def __str__(self) -> str:
        return "\n".join([*map(str, self.ingested), *self.notes])


def uploads_waiting(settings: Settings, site: str) -> bool:
    """Whether anything with truth has come that `ingest_uploads` has yet to take."""
    with opened(settings) as database:
        return bool(
            has_visits_to_ingest(database, site)
            or scans_with_truth(database, site, taken_up_to(database, site, "scans"), limit=1)
            or readings_with_truth(database, site, taken_up_to(database, site, "readings"), limit=1)
        )


def ingest_uploads(settings: Settings, name: str) -> Uploads:
    """Add what is waiting to the site's dataset. What the checks refuse is kept as a file, and holds nothing up."""
    site, uploads = load_site(settings, name), Uploads()
    with lock(settings, f"uploads-{name}"), opened(settings) as database, tempfile.TemporaryDirectory() as scratch:
        files = _Files(database, site, Path(scratch), uploads.notes)
        try:
            files.write_visits()
            taken = {source: files.write_truth(source) for source in SOURCES}
            _ingest(settings, name, files.paths, uploads)
        except BaseException:
            for visit_id in files.claimed:
                end_claim(database, name, visit_id, "waiting")
            raise
        with transaction(database, name):
            for visit_id, path in files.claimed.items():
                cause = uploads.refused.get(path) if path else "Nothing was heard during it."
                end_claim(database, name, visit_id, "refused" if cause else "taken", cause)
            for source, seq in taken.items():
                mark_taken(database, name, source, seq)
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
        kept = keep_refused(settings, site, paths[0])
        uploads.refused[paths[0]] = cause = str(error).replace(str(paths[0]), kept.name)
        uploads.notes.append(f"An upload is left out, and kept as {kept} to mend and ingest. {cause}")


class _Files:
    """Writes one file for each visit, and one for each stretch of a device's scans or readings."""

    def __init__(self, database: Database, site: Site, folder: Path, notes: list[str]) -> None:
        self.database, self.site, self.folder, self.notes = database, site, folder, notes
        self.paths: list[Path] = []
        self.claimed: dict[str, Path | None] = {}  # by visit
        self.ignored = ignored_anchors(database, site.name)

    def write_visits(self) -> None:
        """Those that need no more waiting."""
        for stored in visits_to_ingest(self.database, self.site.name):
            visit = stored.visit
            if stored.tapped and (scans := stored_scans(self.database, self.site.name, visit)):
                visit.scans = scans
            if awaited := self._awaited(stored):
                self.notes.append(
                    f"A visit of {visit.device} waits for {awaited}. See `radiofix collectors {self.site.name}`."
                )
            elif claim_visit(self.database, self.site.name, visit.id):
                self.claimed[visit.id] = None
                note_heard(self.database, self.site.name, visit)
                rows = self._tag_rows(visit) if visit.scans is None else visit_rows(visit)
                self.claimed[visit.id] = self._write(list(rows))

    def write_truth(self, source: Source) -> int:
        """Scans or readings that carry their own truth. Gives the last `seq` among them."""
        after = taken_up_to(self.database, self.site.name, source)
        read = scans_with_truth if source == "scans" else readings_with_truth
        found: list[ScanRow | ReadingRow] = list(read(self.database, self.site.name, after))
        found.sort(key=lambda row: (row.device, row.time_s, row.seq))
        for _, of_device in groupby(found, key=lambda row: row.device):
            rows: list[SurveyRow] = []
            last_s = 0.0
            for row in of_device:
                if row.time_s - last_s > self.site.stale_after_s:  # the device was away, so another track begins
                    self._write(rows)
                    rows = []
                rows += _truth_rows(row)
                last_s = row.time_s
            self._write(rows)
        return max((row.seq for row in found), default=after)

    def _tag_rows(self, visit: Visit) -> Iterator[SurveyRow]:
        for row in readings_between(self.database, self.site.name, visit.device, visit.start_s, visit.end_s):
            if row.truth is None:
                yield reading_row(
                    visit.id, visit.device, row.time_s, row.receiver, row.rssi, visit.truth_at(row.time_s)
                )

    def _awaited(self, stored: StoredVisit) -> str | None:
        """What may still come of the visit's time, in words."""
        visit, waited_s = stored.visit, time.time() - stored.received_s
        if visit.scans is not None and not stored.tapped:
            return None
        behind = collectors_behind(self.database, self.site.name, visit.start_s - LATE_S, visit.end_s)
        if visit.scans is None:
            later = readings_between(self.database, self.site.name, visit.device, visit.end_s, visit.end_s + 60)
            late = {name for name, fixed in behind.items() if fixed} - {row.receiver for row in later}
            if late and waited_s < LATE_S:
                return f"the readings of {', '.join(sorted(late))}, for at most {LATE_S / 60:.0f} minutes"
        elif (missing_s := self._missing_s(visit)) > 0:
            if waited_s < (SPOOLED_S if visit.device in behind else LATE_S):
                return f"the scans of its last {missing_s:.0f} s"
            self.notes.append(f"The scans of the last {missing_s:.0f} s of a visit of {visit.device} never came.")
        return None

    def _missing_s(self, visit: Visit) -> float:
        """How much of its end the device has yet to send. A pause of two usual steps is no sign of that."""
        times_s = [row.time_s for row in latest_scans(self.database, self.site.name, visit.device, 10)]
        step_s = median([later - earlier for earlier, later in pairwise(times_s)] or [0.0])
        missing_s = visit.end_s - max(times_s, default=visit.end_s)
        return missing_s if missing_s > min(max(2 * step_s, 3.0), self.site.stale_after_s) else 0.0

    def _write(self, rows: list[SurveyRow]) -> Path | None:
        if not (rows := [row for row in rows if anchor_id(row.anchor) not in self.ignored]):
            return None
        self.paths.append(self.folder / f"{UPLOAD_PREFIX}{len(self.paths) + 1}.csv")
        write_survey(self.paths[-1], rows)
        return self.paths[-1]


def _truth_rows(row: ScanRow | ReadingRow) -> list[SurveyRow]:
    start, truth = ("uploaded", row.device, row.time_s), row.known_truth
    if isinstance(row, ReadingRow):
        return [reading_row(*start, row.receiver, row.rssi, truth)]
    return list(scan_rows(*start, row.scan, row.seq, truth))
