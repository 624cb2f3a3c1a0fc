"""Replaced anchors in the registered versions themselves, so that one loaded from MLflow follows them too."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from radiofix.errors import RefusedError
from radiofix.flows.training.registry import Registry, Run, Version
from radiofix.models.inference.card import CARD_FILE, read_card, write_card
from radiofix.registry.versions import FILES


def known_anchors(registry: Registry) -> set[str]:
    return {anchor for _, files in _stored_models(registry) for anchor in read_card(files).anchors}


def teach_versions(registry: Registry, new: str, old: str | None) -> None:
    """Have `new` count as `old` in every version that knows `old`, or with None as itself again."""
    for version, files in _stored_models(registry):
        card = read_card(files)
        successors = {later: first for later, first in card.successors.items() if later != new}
        if old is not None and old in card.anchors and new not in card.anchors:
            successors[new] = old
        if successors != card.successors and version.recipe:
            write_card(files, msgspec.structs.replace(card, successors=successors))
            Run(registry, version.run_id).log_files(files / CARD_FILE, f"model/{FILES}")


def _stored_models(registry: Registry) -> Iterator[tuple[Version, Path]]:
    for version in registry.versions():
        with suppress(RefusedError), registry.downloaded(version.version) as model:  # a foreign one has no card
            yield version, model / FILES
