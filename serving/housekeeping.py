"""What each API process does now and then, so that it also happens under `serve` and in a Bento."""

import threading
import time
from collections.abc import Callable, Collection

from radiofix.db.connections import Database
from radiofix.serving.champions import Champions
from radiofix.serving.monitoring import log
from radiofix.store.live.history import warm_up
from radiofix.store.live.packing import pack_position
from radiofix.store.live.retention import expire, tidy
from radiofix.store.live.scans import scans_with_position
from radiofix.store.sites import all_sites
from radiofix.types.scans import Position
from radiofix.types.sites import Site

TIDY_S = 3600.0
CATCH_UP_S = 600.0  # scans that came this long before their site's model had loaded still get a position
CATCH_UP_SCANS = 200  # in one transaction


def tidy_sites(bundled: Collection[str], database: Database, stop: threading.Event) -> None:
    """Expire and archive. Of the sites whose settings are out of sight, only a Bento's own gets the defaults."""
    # A Bento's replicas share a database and no folder, so without S3 their scans stay in the database.
    settings = database.settings
    work = expire if bundled and settings.database_url and not settings.storage_url else tidy
    while not stop.is_set():
        sites = {name: Site(name=name) for name in bundled} | {site.name: site for site in all_sites(database)}
        for site in sites.values():
            try:
                work(database, site)
                warm_up(database, site.name)
            except Exception:  # one site's trouble must not end the others' turn
                log.exception("Old scans could not be removed or archived", extra={"fields": {"site": site.name}})
        stop.wait(TIDY_S)


def catch_up(
    champions: Champions, place: Callable[[str, list[int]], object], database: Database, stop: threading.Event
) -> None:
    """When a site gets a model, locate the scans that were stored just before."""
    served: set[str] = set()
    while not stop.wait(1.0):
        for site in set(champions.sites()) - served:
            unplaced = pack_position(Position(status="no_model"))
            seqs = scans_with_position(database, site, unplaced, time.time() - CATCH_UP_S)
            for start in range(0, len(seqs), CATCH_UP_SCANS):
                place(site, seqs[start : start + CATCH_UP_SCANS])
            served.add(site)
        served &= set(champions.sites())
