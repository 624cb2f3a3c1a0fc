"""The record of what happened to a site's champion: who, when and why."""

import getpass
import os
import time
from collections.abc import Container
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Literal

import msgspec

from radiofix.db.connections import opened
from radiofix.settings import Settings

Action = Literal[
    "promoted", "forced", "rolled back", "moved in MLflow",  # these give the site a champion
    "deleted in MLflow", "refused", "held", "canary started", "canary ended",
    "failed", "unchanged",  # of a scheduled run that made no version
]  # fmt: skip
acting: ContextVar[str | None] = ContextVar("acting", default=None)  # who asked, when it was through the API


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return f"user {os.getuid()}"


class Decision(msgspec.Struct, frozen=True):
    action: Action
    version: int | None
    reason: str
    who: str = msgspec.field(default_factory=lambda: acting.get() or _account())
    time_s: float = msgspec.field(default_factory=time.time)

    @property
    def promoted(self) -> bool:
        return self.action in ("promoted", "forced", "rolled back", "moved in MLflow")

    @property
    def when(self) -> str:
        return f"{datetime.fromtimestamp(self.time_s, UTC):%Y-%m-%d %H:%M} UTC"

    def __str__(self) -> str:
        return f"Version {self.version} {'is now the champion' if self.promoted else 'is not promoted'}. {self.reason}"


class Journal(msgspec.Struct, frozen=True):
    decisions: tuple[Decision, ...] = ()

    def unrecorded(self, champion: int | None) -> Decision | None:
        """What must have been done in MLflow itself, if this is the alias now."""
        changes = [one for one in self.decisions if one.promoted or one.action == "deleted in MLflow"]
        recorded = changes[-1].version if changes and changes[-1].promoted else None
        if champion == recorded:
            return None
        if champion is None:
            reason = "Its alias or the version itself was deleted there. The API goes on serving its own copy."
            return Decision("deleted in MLflow", recorded, reason, "unknown")
        return Decision("moved in MLflow", champion, "The alias was moved there, at this time or before.", "unknown")

    def before(self, others: Container[int]) -> int | None:
        """The version that a rollback serves: the latest champion among `others`."""
        return next((version for version in reversed(self.replay()[0]) if version in others), None)

    def replay(self) -> tuple[list[int], set[int]]:
        """The line of champions that a rollback walks back along, the present one last; and those rolled back."""
        line: list[int] = []
        rolled_back: set[int] = set()
        for decision in self.decisions:
            if decision.action == "rolled back":
                rolled_back.add(line.pop())
                while line[-1] != decision.version:  # it passed over versions that had been deleted
                    line.pop()
            elif decision.promoted and decision.version and line[-1:] != [decision.version]:
                line.append(decision.version)
                rolled_back.discard(decision.version)
        return line, rolled_back


def stored_journal(settings: Settings, site: str) -> Journal:
    with opened(settings) as database:
        query = "SELECT action, version, reason, who, time_s FROM journal WHERE site = ? ORDER BY seq"
        return Journal(tuple(Decision(*row) for row in database.execute(query, (site,))))


def load_journal(settings: Settings, site: str, champion: int | None) -> Journal:
    """The stored journal, brought up to date with the alias, which is the only truth."""
    journal = stored_journal(settings, site)
    missed = journal.unrecorded(champion)
    return Journal((*journal.decisions, missed)) if missed else journal


def record_decision(settings: Settings, site: str, decision: Decision) -> None:
    with opened(settings) as database:
        database.execute(
            "INSERT INTO journal (site, action, version, reason, who, time_s) VALUES (?, ?, ?, ?, ?, ?)",
            (site, decision.action, decision.version, decision.reason, decision.who, decision.time_s),
        )
