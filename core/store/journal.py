"""The record of what happened to a site's champion: who, when and why."""

import getpass
import os
import time
from collections.abc import Container
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Literal

import msgspec

from radiofix.db.connections import opened, transaction
from radiofix.settings import Settings

Action = Literal["promoted", "forced", "rolled back", "moved in MLflow", "refused", "held"]
acting: ContextVar[str | None] = ContextVar("acting", default=None)  # who asked, when it was through the API


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return f"user {os.getuid()}"


class Decision(msgspec.Struct, frozen=True):
    action: Action
    version: int
    reason: str
    who: str = msgspec.field(default_factory=lambda: acting.get() or _account())
    time_s: float = msgspec.field(default_factory=time.time)

    @property
    def promoted(self) -> bool:
        return self.action not in ("refused", "held")

    @property
    def when(self) -> str:
        return f"{datetime.fromtimestamp(self.time_s, UTC):%Y-%m-%d %H:%M} UTC"

    def __str__(self) -> str:
        return f"Version {self.version} {'is now the champion' if self.promoted else 'is not promoted'}. {self.reason}"


class Journal(msgspec.Struct, frozen=True):
    decisions: tuple[Decision, ...] = ()

    def plus(self, decision: Decision) -> "Journal":
        return Journal((*self.decisions, decision))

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
            elif decision.promoted and line[-1:] != [decision.version]:
                line.append(decision.version)
                rolled_back.discard(decision.version)
        return line, rolled_back


def load_journal(settings: Settings, site: str, champion: int | None) -> Journal:
    """The stored journal, brought up to date with the alias, which is the only truth."""
    with opened(settings) as database:
        query = "SELECT action, version, reason, who, time_s FROM journal WHERE site = ? ORDER BY seq"
        journal = Journal(tuple(Decision(*row) for row in database.execute(query, (site,))))
    if champion is None or journal.replay()[0][-1:] == [champion]:
        return journal
    return journal.plus(
        Decision("moved in MLflow", champion, "The alias was moved there, at this time or before.", "unknown")
    )


def save_journal(settings: Settings, site: str, journal: Journal) -> None:
    """Store the decisions that it has gained since it was loaded. Hold the site's registry lock from then until now."""
    with opened(settings) as database, transaction(database, site):
        [stored] = database.execute("SELECT count(*) FROM journal WHERE site = ?", (site,)).fetchone()
        database.executemany(
            "INSERT INTO journal (site, action, version, reason, who, time_s) VALUES (?, ?, ?, ?, ?, ?)",
            [(site, one.action, one.version, one.reason, one.who, one.time_s) for one in journal.decisions[stored:]],
        )
