"""Which survey tracks a version learned from, and whether any of them has been excluded since."""

import msgspec

from radiofix.flows.datasets.manifests import current_dataset, load_dataset
from radiofix.flows.datasets.splits import TrackRecord
from radiofix.flows.training.registry import Registry, Version
from radiofix.settings import Settings
from radiofix.store.evidence import dataset_hash

LEARNED_FILE = "learned.json"  # in the run of an imported version, whose dataset is elsewhere


def learned_tracks(registry: Registry, version: Version) -> set[str]:
    """Their ids."""
    if version.imported:
        return msgspec.json.decode(registry.read_text(version.run_id, LEARNED_FILE), type=set[str])
    return {track.id for track in _learned(registry, version)}


def learned_excluded(registry: Registry, version: Version) -> int:
    """How many of the tracks that it learned from have since been excluded, in whole or in part, or corrected."""
    if version.imported or version.dataset == dataset_hash(registry.settings, registry.site):
        return 0
    in_use = {track.id: track for track in current_dataset(registry.settings, registry.site).used}
    return sum(not _still_holds(track, in_use.get(track.id)) for track in _learned(registry, version))


def exclusion_advice(settings: Settings, site: str) -> str:
    """Empty unless the champion is affected."""
    registry = Registry(settings, site)
    if (champion := registry.champion()) is None or not (
        count := learned_excluded(registry, registry.version(champion))
    ):
        return ""
    return (
        f"The champion, version {champion}, learned from {count} of the tracks that are now excluded. "
        f"`radiofix schedule {site} --now` replaces it."
    )


def _learned(registry: Registry, version: Version) -> list[TrackRecord]:
    """Validation tracks count, since they choose the epoch and the radius, and some methods go on to fit them."""
    try:
        dataset = load_dataset(registry.settings, registry.site, version.dataset)
    except FileNotFoundError:  # it was registered by hand
        return []
    return [track for track in dataset.used if track.split != "gate"]


def _still_holds(then: TrackRecord, now: TrackRecord | None) -> bool:
    """A track that has only got scans back does."""
    if now is None or msgspec.structs.replace(now, dropped=then.dropped).content != then.content:
        return False
    return now.dropped == then.dropped or not (then.kept_rows() & ~now.kept_rows()).any()
