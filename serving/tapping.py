"""A survey by tapping: a browser says where a collector was, and the server already has what it heard."""

import time

import msgspec

from radiofix.db.connections import Database
from radiofix.errors import RefusedError
from radiofix.settings import Settings
from radiofix.store.sites import change_site
from radiofix.types.scans import MAX_SCANS, Rssi, Scan
from radiofix.types.visits import Visit


def discover_for(settings: Settings, site: str, minutes: float) -> float:
    """Gives the time at which it ends."""
    until_s = time.time() + 60 * minutes
    change_site(settings, site, lambda found: msgspec.structs.replace(found, discover_until_s=until_s))
    return until_s


def with_stored_scans(database: Database, site: str, visit: Visit) -> Visit:
    """A tag's visit stays without scans, since the fixed receivers' readings take their place."""
    span = site, visit.device, visit.start_s, visit.end_s
    heard = "WHERE site = ? AND device = ? AND time_s BETWEEN ? AND ?"
    query = f"SELECT time_s, rssi FROM scans {heard} AND bin_s IS NULL AND truth IS NULL ORDER BY time_s LIMIT ?"
    if rows := database.execute(query, (*span, MAX_SCANS)).fetchall():
        scans = [Scan(time=time_s, rssi=msgspec.json.decode(rssi, type=Rssi)) for time_s, rssi in rows]
        return msgspec.structs.replace(visit, scans=scans)
    if database.execute(f"SELECT 1 FROM readings {heard} LIMIT 1", span).fetchone():
        return visit
    raise RefusedError(
        f"Nothing has come from {visit.device} for that time. Check that it is on and in reach, then save again."
    )


def waiting_visits(database: Database, site: str) -> list[Visit]:
    """Those that the next training takes in, oldest first and without their scans."""
    query = "SELECT visit FROM visits WHERE site = ? AND state = 'waiting' ORDER BY received_s"
    visits = (msgspec.json.decode(text, type=Visit) for (text,) in database.execute(query, (site,)).fetchall())
    return [msgspec.structs.replace(visit, scans=None) for visit in visits]
