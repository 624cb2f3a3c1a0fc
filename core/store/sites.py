"""Sites: their settings and drawn zones in the database, and a folder for their files."""

import base64
import difflib
import secrets
from collections.abc import Callable
from functools import lru_cache

import msgspec

from radiofix.db.connections import Database, opened, transaction
from radiofix.db.sql import upsert
from radiofix.errors import NotFoundError, RefusedError
from radiofix.settings import Settings
from radiofix.store.files import Stored, storage_root
from radiofix.types.sites import SITE_NAME, Site, check_site_name
from radiofix.types.zones import Zone

__all__ = ["SITE_NAME", "Site"]
_MAKE_IT = "Make it with `radiofix site create` or `radiofix ingest`."


def site_folder(settings: Settings, name: str) -> Stored:
    return storage_root(settings) / "sites" / check_site_name(name)


def find_site(database: Database, name: str) -> Site | None:
    row = database.execute("SELECT settings FROM sites WHERE site = ?", (check_site_name(name),)).fetchone()
    return None if row is None else _site(database, name, row[0])


def all_sites(database: Database) -> list[Site]:
    rows = database.execute("SELECT site, settings FROM sites ORDER BY site").fetchall()
    return [_site(database, name, stored) for name, stored in rows]


def site_names(settings: Settings) -> list[str]:
    with opened(settings) as database:
        return [name for (name,) in database.execute("SELECT site FROM sites ORDER BY site")]


def site_exists(settings: Settings, name: str) -> bool:
    with opened(settings) as database:
        return find_site(database, name) is not None


def load_site(settings: Settings, name: str) -> Site:
    with opened(settings) as database:
        if site := find_site(database, name):
            return site
    near = near_match(settings, name)
    raise NotFoundError(f"There is no site {name!r}. " + (f"Did you mean {near!r}?" if near else _MAKE_IT))


def require_site(database: Database, name: str) -> Site:
    if site := find_site(database, name):
        return site
    raise NotFoundError(f"There is no site {name!r}. {_MAKE_IT}")


def site_or_new(settings: Settings, name: str) -> Site:
    with opened(settings) as database:
        return find_site(database, name) or Site(name=name)


def near_match(settings: Settings, name: str) -> str | None:
    """Another site whose name is nearly this one. It is for commands, since a token may not know of other sites."""
    others = {other.lower(): other for other in site_names(settings) if other != name}
    return next((others[found] for found in difflib.get_close_matches(name.lower(), others, 1, 0.75)), None)


def create_site(settings: Settings, site: Site, exist_ok: bool = False) -> None:
    """With `exist_ok`, a site that is already there is left as it is."""
    with opened(settings) as database, transaction(database, site.name):
        if find_site(database, site.name) is None:
            _write(database, site, None)
        elif not exist_ok:
            raise RefusedError(f"The site {site.name!r} already exists. Change its settings with `radiofix site set`.")


def change_site(settings: Settings, name: str, change: Callable[[Site], Site]) -> Site:
    """Read, change and write in one transaction, so that two changes at once both hold."""
    with opened(settings) as database, transaction(database, name):
        before = require_site(database, name)
        _write(database, changed := change(before), before)
    return changed


def save_site(settings: Settings, site: Site) -> None:
    """In the place of whatever is stored. To alter a site that is in use, call `change_site`."""
    with opened(settings) as database, transaction(database, site.name):
        _write(database, site, find_site(database, site.name))


def signing_secret(database: Database, name: str, renew: bool = False) -> str:
    """What the site's webhooks are signed with. It is made on first use."""
    query = "SELECT webhook_secret FROM sites WHERE site = ?"
    if renew or database.execute(query, (name,)).fetchone()[0] is None:
        secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        unless_made = "" if renew else " AND webhook_secret IS NULL"  # two processes may get here together
        database.execute(f"UPDATE sites SET webhook_secret = ? WHERE site = ?{unless_made}", (secret, name))
    return str(database.execute(query, (name,)).fetchone()[0])


def _site(database: Database, name: str, stored: bytes) -> Site:
    rows = database.execute("SELECT zone FROM zones WHERE site = ? ORDER BY place", (name,))
    zones = tuple(_zone(zone) for (zone,) in rows)
    return msgspec.structs.replace(msgspec.convert({**msgspec.json.decode(stored), "name": name}, Site), zones=zones)


@lru_cache(20_000)
def _zone(stored: bytes) -> Zone:
    """Servers read every site each second, and checking an outline takes far longer than reading it."""
    return msgspec.json.decode(stored, type=Zone)


def _write(database: Database, site: Site, before: Site | None) -> None:
    values = {key: value for key, value in msgspec.structs.asdict(site).items() if key not in ("name", "zones")}
    database.execute(upsert("sites", "site", "settings"), (site.name, msgspec.json.encode(values)))
    if before is None or before.zones != site.zones:
        database.execute("DELETE FROM zones WHERE site = ?", (site.name,))
        rows = [(site.name, place, msgspec.json.encode(zone)) for place, zone in enumerate(site.zones)]
        database.executemany("INSERT INTO zones (site, place, zone) VALUES (?, ?, ?)", rows)
