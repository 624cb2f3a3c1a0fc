"""Where a survey's visits are kept as they are made: an outbox for the server, or a file for `radiofix ingest`."""

import csv
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec

from radiofix.client import Client
from radiofix.errors import ApiError, InputError, NotFoundError, RadiofixError, RefusedError
from radiofix.store.files import Stamped, read_document, write_document
from radiofix.store.surveys.survey_files import COLUMNS, visit_rows, write_survey
from radiofix.types.scans import Truth
from radiofix.types.visits import Visit

FINAL = (400, 403, 413, 422)  # sending the same again cannot help


class Entry(NamedTuple):
    id: str
    first: Truth
    last: Truth
    anchors: frozenset[str]


class KeptVisit(Stamped, frozen=True):
    visit: Visit


class Outbox:
    """A visit is a file N.STATE.json, and a rename changes its state. `survey` and `collect` may both be sending."""

    def __init__(self, site_folder: Path) -> None:
        self.folder = site_folder / "visits"

    def entries(self) -> list[Entry]:
        return [_entry(read_document(path, KeptVisit).visit) for path in self._paths("waiting", "sent")]

    def add(self, visit: Visit) -> None:
        number = max((int(path.name.partition(".")[0]) for path in self._paths("*")), default=0) + 1
        write_document(self.folder / f"{number:06}.waiting.json", KeptVisit(visit))

    def undo(self) -> Entry:
        if not (paths := self._paths("waiting", "sent")):
            raise NotFoundError("There is nothing to undo.")
        visit = read_document(paths[-1], KeptVisit).visit
        _set_state(paths[-1], "undoing")
        return _entry(visit)

    def unsent(self) -> int:
        return len(self._paths("waiting", "undoing"))

    def send(self, client: Client, site: str) -> list[str]:
        """Gives what the server would not do. It raises if there is no answer, and what is left then waits."""
        refusals = []
        for path in self._paths("waiting", "undoing"):
            try:
                visit = read_document(path, KeptVisit).visit
            except (FileNotFoundError, RadiofixError):
                continue  # the other sender has it; or it is damaged, which `survey` reports
            try:
                if ".waiting." in path.name:
                    client.add_visit(site, visit)
                    _set_state(path, "sent")
                elif client.undo_visit(site, visit.id).state == "taken":
                    _set_state(path, "sent")
                    refusals.append("That visit is in the site's dataset already, so it cannot be undone.")
                else:
                    path.unlink(missing_ok=True)
            except ApiError as error:
                if error.status not in FINAL:
                    raise
                _set_state(path, "refused")
                refusals.append(f"The server turns down a visit, which is kept in {self.folder}: {error}")
        return refusals

    def _paths(self, *states: str) -> list[Path]:
        return sorted(path for state in states for path in self.folder.glob(f"[0-9]*.{state}.json"))


class SurveyFile:
    """The file is all the state there is, and is replaced whole at each change."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.suffix.lower() != ".csv":
            raise InputError(f"{path} should end in .csv, or `radiofix ingest` will not find it in a folder.")

    def entries(self) -> list[Entry]:
        entries = []
        for track, group in groupby(
            (dict(zip(COLUMNS, row, strict=True)) for row in self._rows()), lambda r: r["track"]
        ):
            rows = list(group)
            ends = ({key: value for key, value in row.items() if value} for row in (rows[0], rows[-1]))
            try:
                first, last = (msgspec.convert(row, Truth, strict=False) for row in ends)
            except msgspec.ValidationError as error:
                raise InputError(f"{self.path}, track {track}: {error}.") from None
            entries.append(Entry(track, first, last, frozenset(row["anchor"] for row in rows)))
        return entries

    def add(self, visit: Visit) -> None:
        write_survey(self.path, [*self._rows(), *visit_rows(visit)])

    def undo(self) -> Entry:
        if not (entries := self.entries()):
            raise NotFoundError(f"There is nothing to undo in {self.path}.")
        write_survey(self.path, [row for row in self._rows() if row[0] != entries[-1].id])
        return entries[-1]

    def _rows(self) -> list[list[str]]:
        if not self.path.exists():
            return []
        with self.path.open(newline="", encoding="utf-8-sig", errors="replace") as file, suppress(csv.Error):
            header, *rows = [row for row in csv.reader(file) if any(row)] or [list(COLUMNS)]
            is_ours = "scan" in header and tuple(header) == COLUMNS[: len(header)]  # an older file has fewer columns
            if is_ours and all(len(row) == len(header) for row in rows):
                return [row + [""] * (len(COLUMNS) - len(row)) for row in rows]
        raise RefusedError(f"{self.path} is not as `radiofix survey` writes it, and is left alone. Give another --out.")


def anchors_of(entries: Iterable[Entry]) -> set[str]:
    return {anchor for entry in entries for anchor in entry.anchors}


def _entry(visit: Visit) -> Entry:
    anchors = frozenset(anchor for scan in visit.scans or () for anchor in scan.rssi)
    return Entry(visit.id, visit.waypoints[0].truth, visit.waypoints[-1].truth, anchors)


def _set_state(path: Path, state: str) -> None:
    with suppress(FileNotFoundError):
        path.rename(path.with_name(f"{path.name.partition('.')[0]}.{state}.json"))
