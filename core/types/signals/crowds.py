"""A scan made in a crowd, where passing phones can outnumber what a scan may hold."""

from collections.abc import Container, Mapping

from radiofix.types.scans import MAX_ANCHORS, anchor_id
from radiofix.types.signals.binning import is_heard


def within_limit(rssi: Mapping[str, float | None], known: Container[str]) -> dict[str, float | None]:
    """The whole scan if it fits. Otherwise the known anchors, then the strongest of the others, in the order given."""
    if len(rssi) <= MAX_ANCHORS:
        return dict(rssi)
    heard = {anchor: rssi_dbm for anchor, rssi_dbm in rssi.items() if rssi_dbm and is_heard(rssi_dbm)}
    kept = set(sorted(heard, key=lambda anchor: (anchor_id(anchor) not in known, -heard[anchor]))[:MAX_ANCHORS])
    return {anchor: rssi_dbm for anchor, rssi_dbm in heard.items() if anchor in kept}
