"""Which survey tracks a version learned from, and whether any of them has been excluded since."""

import msgspec

from radiofix.flows.datasets.manifests import current_dataset, load_dataset
from radiofix.flows.training.registry import Registry, Version
from radiofix.settings import Settings
from radiofix.store.evidence import dataset_hash

LEARNED_FILE = "learned.json"  # in the run of an imported version, whose dataset is elsewhere


def learned_tracks(registry: Registry, version: Version) -> set[str]:
    """Validation tracks count, since they choose the epoch and the radius, and some methods go on to fit them."""
    if version.imported:
        return msgspec.json.decode(registry.read_text(version.run_id, LEARNED_FILE), type=set[str])
    try:
        dataset = load_dataset(registry.settings, registry.site, version.dataset)
    except FileNotFoundError:  # it was registered by hand, or made without a survey
        return set()
    return {track.id for track in dataset.used if track.split != "gate"}


def learned_excluded(registry: Registry, version: Version) -> int:
    """How many of the tracks that it learned from are no longer in use."""
    if version.imported or version.dataset == dataset_hash(registry.settings, registry.site):
        return 0
    in_use = {track.id for track in current_dataset(registry.settings, registry.site).used}
    return len(learned_tracks(registry, version) - in_use)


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
