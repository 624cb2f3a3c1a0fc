"""A registered model version, and what can be asked of the registry that holds it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from radiofix.errors import NotFoundError, RefusedError
from radiofix.settings import Settings
from radiofix.store.evidence import Comparison, dataset_hash, load_evidence

GATE = "gate_"  # the prefix of the registered metrics
FILES = "data/files"  # where a version's MLflow model has the graph and its card
CARD = f"{FILES}/model.json"


class Version(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    model: str  # the method; empty for a version that radiofix did not register
    aliases: list[str]
    metrics: dict[str, float]  # on gate tracks
    comparable: bool = False  # whether those are today's gate tracks, and not the ones it was registered on
    dataset: str
    surveys: list[str]  # those in its dataset
    settings: dict[str, str]
    code_version: str
    seed: int
    recipe: str  # the same for two versions made from the same data and settings
    imported: bool  # from another installation, where its training data is
    name: str  # of the registered model
    uri: str  # for `mlflow.pyfunc.load_model`
    run_id: str
    experiment_id: str
    created_s: float


class RunRecord(msgspec.Struct, frozen=True):
    id: str = ""
    experiment_id: str = ""
    parameters: Mapping[str, str] = {}
    metrics: Mapping[str, float] = {}


class VersionReader(Protocol):
    def name(self, site: str) -> str:
        """Of the site's registered model and experiment."""

    def aliases(self) -> dict[str, dict[str, int]]:
        """For each site that has a registered model, the version behind each alias."""

    def versions(self, site: str) -> list[Version]:
        """Oldest first."""

    def may_have_runs_before(self, site: str, time_ms: int) -> bool:
        """False only if none of the site's runs started that early."""

    def download(self, site: str, version: int, into: Path) -> Path:
        """Fetch a version's MLflow model, and give its folder."""


def as_version(
    name: str, number: int, aliases: Mapping[str, int], tags: Mapping[str, str], run: RunRecord, created_ms: int
) -> Version:
    seed = tags.get("seed", "")
    return Version(
        version=number,
        model=tags.get("method", ""),
        aliases=sorted(alias for alias, version in aliases.items() if version == number),
        metrics={key.removeprefix(GATE): value for key, value in run.metrics.items() if key.startswith(GATE)},
        dataset=tags.get("dataset", ""),
        surveys=tags.get("surveys", "").split(),
        settings={key: value for key, value in run.parameters.items() if key != "method"},
        code_version=tags.get("code_version", ""),
        seed=int(seed) if seed.isdigit() else 0,
        recipe=tags.get("recipe", ""),
        imported="imported_from" in tags,
        name=name,
        uri=f"models:/{name}/{number}",
        run_id=run.id,
        experiment_id=run.experiment_id,
        created_s=created_ms / 1000,
    )


def on_todays_tracks(settings: Settings, site: str, versions: list[Version]) -> list[Version]:
    """With each version's figures on the current gate tracks, where it has been judged on them."""
    dataset = dataset_hash(settings, site)
    figures = {version.version: version.metrics for version in versions if version.dataset == dataset}
    for version in versions:
        comparison = load_evidence(settings, site, Comparison, version.version)
        if comparison and comparison.dataset == dataset:
            for side in filter(None, (comparison.version, comparison.champion)):
                figures.setdefault(side.version, side.metrics)
    return [
        msgspec.structs.replace(one, metrics=figures.get(one.version, one.metrics), comparable=one.version in figures)
        for one in versions
    ]


def no_such_version(site: str, version: int) -> NotFoundError:
    return NotFoundError(f"{site!r} has no version {version}. See `radiofix models {site}`.")


def foreign_version(site: str, version: int) -> RefusedError:
    return RefusedError(
        f"Version {version} of {site!r} is not a radiofix model: it has no graph and card. To use a method of your "
        "own, install it as a plugin and train with it."
    )
