"""What belongs to this installation alone, and so is in no backup. Chiefly its name on servers that it shares."""

import secrets
import sys
from collections.abc import Callable
from typing import Literal

from radiofix.db.connections import opened
from radiofix.db.locks import lock
from radiofix.db.sql import upsert
from radiofix.settings import Settings


def name_in(settings: Settings, tool: Literal["mlflow", "prefect"], move: Callable[[str, str], None]) -> str:
    """RADIOFIX_ENVIRONMENT, or else the name that was last used, or else a random one.

    If the tool holds our things under an earlier name, `move(earlier, name)` is called first.
    """
    with lock(settings, "installation"), opened(settings) as database:
        stored: dict[str, str] = dict(database.execute("SELECT key, value FROM installation"))
        place = "" if settings.database_url else str(settings.home)
        if stored.get("place", place) != place:  # a copy must not take over the original's schedules and models
            if not settings.environment:
                print(
                    f"This home was at {stored['place']}, and counts as a new installation. If it was moved and not "
                    f"copied, set RADIOFIX_ENVIRONMENT={stored['name']} to get its schedules and versions back.",
                    file=sys.stderr,
                )
            database.execute("DELETE FROM installation")
            stored = {}
        name = settings.environment or stored.get("name") or secrets.token_hex(4)
        save = upsert("installation", "key", "value")
        if stored.get("name") != name:
            database.executemany(save, [("name", name), ("place", place)])
        if stored.get(tool) != name:
            if tool in stored:
                move(stored[tool], name)
            database.execute(save, (tool, name))
    return name


def bundle_digest(settings: Settings, site: str) -> str | None:
    """Of the settings that a Bento last gave the site; None if no Bento made it."""
    with opened(settings) as database:
        row = database.execute("SELECT value FROM installation WHERE key = ?", (f"bundle {site}",)).fetchone()
    return row[0] if row else None


def note_bundle_digest(settings: Settings, site: str, digest: str) -> None:
    with opened(settings) as database:
        database.execute(upsert("installation", "key", "value"), (f"bundle {site}", digest))
