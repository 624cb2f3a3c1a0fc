"""The Prefect flows from a site's dataset to a registered version, and through the gate."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from radiofix.db.locks import lock
from radiofix.errors import RefusedError
from radiofix.flows.anchored.drift import drift_note, drifted_splits
from radiofix.flows.anchored.sources import Sources
from radiofix.flows.anchored.training import train_from_anchors
from radiofix.flows.datasets.manifests import Dataset, Splits, current_dataset, load_dataset, load_splits
from radiofix.flows.ingest.survey_map import map_survey
from radiofix.flows.ingest.uploads import ingest_uploads, uploads_waiting
from radiofix.flows.orchestration.prefect_setup import flow, step
from radiofix.flows.readers.hints import Hints
from radiofix.flows.training import register as training
from radiofix.flows.training.choice import better_method
from radiofix.flows.training.recipes import Recipe, recipe_of
from radiofix.flows.training.register import Trained
from radiofix.flows.training.registry import Registry, Run
from radiofix.flows.versions import promotion
from radiofix.models.catalogue import FROM_ANCHORS
from radiofix.models.inference.card import with_successors
from radiofix.models.methods import method_options
from radiofix.models.methods.anchors import Options as AnchorOptions
from radiofix.models.training.fitting import Fitted, fit_model
from radiofix.models.training.options import MethodOptions
from radiofix.progress import note
from radiofix.runtime.frameworks import MODEL_FILES
from radiofix.scheduler.runs import is_training, training_lock
from radiofix.settings import Settings
from radiofix.types.sites import check_site_name


@dataclass
class Trainer:
    """The steps that train on one dataset of one site."""

    registry: Registry
    dataset: Dataset
    successors: dict[str, str]
    ignored: tuple[str, ...] = ()  # anchors
    unlabelled: tuple[Path, ...] = ()
    hints: Hints | None = None
    notes: tuple[str, ...] = ()  # of uploads that were refused, or have to wait
    drift_db: dict[str, float] = field(default_factory=dict)  # by anchor, since the survey

    @classmethod
    def for_site(
        cls, site: str, paths: list[Path] | None = None, hints: Hints | None = None, unlabelled: Sequence[Path] = ()
    ) -> "Trainer":
        """On the current dataset, once it has taken in `paths` and any uploaded surveys."""
        settings = Settings.load()
        if paths:
            from radiofix.flows.ingest.ingesting import ingest_flow  # Great Expectations takes seconds to import

            note(str(ingest_flow(site, paths, announce=False, hints=hints)))
        notes: list[str] = []
        if uploads_waiting(settings, site):
            uploads = step("ingest uploads", ingest_uploads)(settings, site)
            note(str(uploads))
            notes = uploads.notes
        registry = Registry(settings, site)
        map_survey(settings, site)
        dataset, successors = current_dataset(settings, site), registry.config.successors
        return cls(registry, dataset, successors, registry.ignored_anchors, tuple(unlabelled), hints, tuple(notes))

    def __reduce__(self) -> tuple[object, ...]:
        """Without its splits, which a Dask worker loads for itself."""
        return Trainer, (self.registry, self.dataset, self.successors, self.ignored)

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.registry, self.dataset, self.successors, self.unlabelled, self.hints)

    @cached_property
    def splits(self) -> Splits:
        settings, site = self.registry.settings, self.registry.site
        return step("load", load_splits)(settings, site, self.dataset, self.successors, ignored=self.ignored)

    def follow_drift(self) -> None:
        """From here on, train on the survey as it would be heard today."""
        self.drift_db = step("drift", self.sources.drift_db)()
        if self.drift_db:
            self.notes += (drift_note(self.drift_db),)
            note(self.notes[-1])
        elif self.unlabelled and self.dataset.used:
            note("The unlabelled scans show no clear drift since the survey.")

    def recipe(self, method: str, options: MethodOptions) -> Recipe:
        settings, unsurveyed = msgspec.structs.asdict(options), self.sources.digest if method == FROM_ANCHORS else ""
        return Recipe(self.dataset.hash, self.successors, method, settings, self.ignored, unsurveyed, self.drift_db)

    def fit(self, method: str, options: MethodOptions, scratch: Path) -> Fitted:
        splits = drifted_splits(self.splits, self.drift_db)
        fitted = step("fit", fit_model)(
            method, options, splits.train, splits.validation, splits.bin_s, scratch / MODEL_FILES
        )
        with_successors(fitted.folder, self.successors)
        return fitted

    def register(self, run: Run, fitted: Fitted, recipe: Recipe) -> Trained:
        note(f"Evaluating and registering {recipe.method}.")
        training.log_inputs(self.registry, run, self.dataset, recipe)
        title = f"{self.registry.site}: {recipe.method}"
        metrics = step("evaluate", training.evaluate)(run, title, fitted, drifted_splits(self.splits, self.drift_db))
        version = step("register", training.register)(self.registry, run, fitted, recipe, self.dataset.parts)
        return Trained.registered(version, recipe.method, run, fitted, metrics)

    def train(self, method: str, options: MethodOptions, parent: str | None = None) -> Trained:
        if isinstance(options, AnchorOptions):
            return train_from_anchors(self.sources, self.recipe(method, options), options, parent)
        note(f"Training {method} on {len(self.splits.train):,} scans.")
        with self.registry.run(method, parent=parent) as run, tempfile.TemporaryDirectory() as scratch:
            return self.register(run, self.fit(method, options, Path(scratch)), self.recipe(method, options))

    def offer(self, trained: Trained, promote: bool = True, who: str | None = None) -> Trained:
        decision = step("gate", promotion.offer)(self.registry, trained.version, promote, who)
        return msgspec.structs.replace(
            trained, promoted=decision.promoted, reason=str(decision), notes=self.notes + trained.notes
        )


@contextmanager
def training_alone(settings: Settings, site: str) -> Iterator[None]:
    """A site has one training at a time, whoever starts it. The system frees the lock of one that crashes."""
    if is_training(settings, check_site_name(site)):
        note(f"Waiting for another training of {site} to end.")
    with lock(settings, training_lock(site)):
        yield


@flow(name="train", flow_run_name="train-{site}")
def train_flow(
    site: str,
    paths: list[Path] | None = None,
    method: str | None = None,
    changes: dict[str, str] | None = None,
    paper: bool = False,
    promote: bool = True,
    hints: Hints | None = None,
    unlabelled: list[Path] | None = None,
) -> Trained:
    with training_alone(Settings.load(), site):
        trainer = Trainer.for_site(site, paths, hints, unlabelled or ())
        first = method or trainer.sources.fitting_method()
        trainer.follow_drift()
        trained = trainer.train(first, method_options(first, changes or {}, paper))
        if not (method or changes or first == FROM_ANCHORS):  # `--set` keys belong to one method
            rival = step("choose", better_method)(trained.validation, trainer.splits)
            if rival:
                note(f"{rival} does clearly better than {first} on the validation tracks.")
                trained = trainer.train(rival, method_options(rival, {}))
        return trainer.offer(trained, promote)


@flow(name="rebuild", flow_run_name="rebuild-{site}-{version}")
def rebuild_flow(site: str, version: int) -> Trained:
    registry = Registry(Settings.load(), site)
    if (original := registry.version(version)).imported:
        raise RefusedError(f"Version {version} was imported. Rebuild it where it was trained, which has its data.")
    recipe = recipe_of(registry, original)
    dataset = load_dataset(registry.settings, site, recipe.dataset) if recipe.dataset else Dataset()
    trainer = Trainer(registry, dataset, recipe.successors, recipe.ignored, drift_db=recipe.drift_db)
    with training_alone(registry.settings, site):
        return trainer.train(recipe.method, recipe.options)
