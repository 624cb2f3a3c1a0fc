"""Renaming or forgetting a zone that a site has learned from its survey."""

from msgspec.structs import replace

from radiofix.errors import NotFoundError
from radiofix.flows.datasets.manifests import change_tracks
from radiofix.flows.datasets.parts import load_batches
from radiofix.flows.datasets.splits import TrackRecord
from radiofix.settings import Settings


def rename_zone(settings: Settings, site: str, old: str, new: str | None) -> int:
    """Make a dataset in which `old` is called `new`, or is no zone. Gives how many tracks that changes.

    Tracks keep their splits. Those that come later under the old name are left alone, so a room can be learned again.
    """
    changed: dict[str, TrackRecord] = {}

    def relabelled(tracks: list[TrackRecord]) -> list[TrackRecord]:
        zones = _tracks_by_zone(settings, site, [track for track in tracks if not track.excluded])
        # FIND3 puts names in lower case, and a survey file need not.
        names = [old] if old in zones else [name for name in zones if name.lower() == old.lower()]
        if not names:
            raise NotFoundError(f"{site!r} has learned no zone {old!r}. It has: {', '.join(sorted(zones)) or 'none'}.")
        for name in names:
            for track in zones[name]:
                changed[track.id] = _relabelled(changed.get(track.id, track), name, new)
        return [changed.get(track.id, track) for track in tracks]

    change_tracks(settings, site, relabelled)
    return len(changed)


def _tracks_by_zone(settings: Settings, site: str, tracks: list[TrackRecord]) -> dict[str, list[TrackRecord]]:
    zones: dict[str, list[TrackRecord]] = {}
    for some, readings in load_batches(settings, site, tracks):
        for number, zone in readings[["track", "zone"]].drop_duplicates().dropna().itertuples(index=False):
            zones.setdefault(zone, []).append(some[number])
    return zones


def _relabelled(track: TrackRecord, old: str, new: str | None) -> TrackRecord:
    if track.kind == f"zone {old}":  # its zone is all the truth that it has
        if new is None:
            return replace(track, excluded=True)
        track = replace(track, kind=f"zone {new}")
    return replace(track, renamed_zones=(*track.renamed_zones, (old, new)))
