"""Puts into the journal what was done to a site's champion in MLflow itself."""

from contextlib import AbstractContextManager

from radiofix.db.locks import lock
from radiofix.registry.versions import VersionReader
from radiofix.runtime.alerts import Alert, queue_alerts
from radiofix.runtime.frameworks import CHAMPION
from radiofix.settings import Settings
from radiofix.store.journal import Decision, record_decision, stored_journal
from radiofix.store.sites import site_or_new


def alias_lock(settings: Settings, site: str, timeout_s: float | None = None) -> AbstractContextManager[object]:
    """Held from a move of the champion's alias until the journal has it, so that no one takes it for another's."""
    return lock(settings, f"alias-{site}", timeout_s)


def record_outside_change(
    settings: Settings, reader: VersionReader, site: str, timeout_s: float | None = None
) -> Decision | None:
    with alias_lock(settings, site, timeout_s):
        missed = stored_journal(settings, site).unrecorded(reader.aliases().get(site, {}).get(CHAMPION))
        if missed:
            record_decision(settings, site, missed)
    if missed and missed.action == "deleted in MLflow":
        text = f"{site}: {deleted_champion_warning(site, missed)}"
        queue_alerts(settings, site_or_new(settings, site), Alert(site, "champion deleted", text))
    return missed


def deleted_champion_warning(site: str, deletion: Decision) -> str:
    return (
        f"The champion, version {deletion.version}, was deleted in MLflow. The API goes on serving its own copy, and a "
        f"new replica would have none. Promote a version, or train {site} again."
    )
