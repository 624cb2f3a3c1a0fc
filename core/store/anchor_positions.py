"""Where a site's anchors are said to be."""

from collections.abc import Iterable

import msgspec

from radiofix.db.connections import Database, upsert


class AnchorPosition(msgspec.Struct, frozen=True):
    anchor: str
    x: float
    y: float
    z: float | None = None
    floor: int | None = None


def anchor_positions(database: Database, site: str) -> list[AnchorPosition]:
    query = "SELECT anchor, x, y, z, floor FROM anchor_positions WHERE site = ? ORDER BY anchor"
    return [AnchorPosition(*row) for row in database.execute(query, (site,))]


def place_anchors(database: Database, site: str, positions: Iterable[AnchorPosition]) -> None:
    rows = [(site, *msgspec.structs.astuple(position)) for position in positions]
    database.executemany(upsert("anchor_positions", "site anchor", "x y z floor"), rows)
