"""Where a site's anchors are said to be."""

from collections.abc import Iterable, Sequence

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.db.sql import upsert
from radiofix.errors import InputError, NotFoundError
from radiofix.types.anchors import MAX_PLACED, AnchorPosition
from radiofix.types.scans import anchor_id


def anchor_positions(database: Database, site: str) -> list[AnchorPosition]:
    query = "SELECT anchor, x, y, z, floor FROM anchor_positions WHERE site = ? ORDER BY anchor"
    return [AnchorPosition(*row) for row in database.execute(query, (site,))]


def place_anchors(database: Database, site: str, positions: Iterable[AnchorPosition]) -> None:
    """Add or move these, all or none. The site's other anchors stay where they are."""
    new: dict[str, AnchorPosition] = {}
    for given in positions:
        at = msgspec.structs.replace(given, anchor=anchor_id(given.anchor))
        if not at.anchor:
            raise InputError("An anchor needs a name.")
        if new.setdefault(at.anchor, at) != at:
            raise InputError(f"{at.anchor} is given two places.")
    with transaction(database, site):
        _check([*(at for at in anchor_positions(database, site) if at.anchor not in new), *new.values()])
        rows = [(site, *msgspec.structs.astuple(at)) for at in new.values()]
        database.executemany(upsert("anchor_positions", "site anchor", "x y z floor"), rows)


def unplace_anchors(database: Database, site: str, anchors: Iterable[str]) -> None:
    query = "DELETE FROM anchor_positions WHERE site = ? AND anchor = ? RETURNING anchor"
    with transaction(database, site):
        for anchor in set(map(anchor_id, anchors)):
            if not database.execute(query, (site, anchor)).fetchall():
                raise NotFoundError(f"{anchor!r} has no place. `radiofix site anchors {site}` lists those that have.")


def _check(positions: Sequence[AnchorPosition]) -> None:
    if len(positions) > MAX_PLACED:
        raise InputError(f"A site has places for at most {MAX_PLACED:,} anchors.")
    floors = {at.floor for at in positions}
    if None in floors and len(floors) > 2:
        lacking = next(at.anchor for at in positions if at.floor is None)
        raise InputError(f"The anchors are on several floors, so each needs one, and {lacking} has none.")
