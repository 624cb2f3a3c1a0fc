"""A site's experiment and registered model in MLflow."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import zip_longest
from pathlib import Path

import msgspec
from mlflow.artifacts import load_text
from mlflow.entities import Dataset as MlflowDataset
from mlflow.entities import DatasetInput, InputTag, Metric, Param
from mlflow.exceptions import MlflowException

from radiofix.db.locks import lock
from radiofix.errors import NotFoundError, RadiofixError
from radiofix.models.inference.card import with_successors
from radiofix.models.inference.locator import ALL_CORES, Locator
from radiofix.runtime.frameworks import CHAMPION, artifacts_folder, download_version, open_mlflow
from radiofix.runtime.outages import raise_outage
from radiofix.runtime.versions import GATE, Version, read_version, read_versions
from radiofix.settings import Settings
from radiofix.store.files import Stored, on_disk, stored_at
from radiofix.store.sites import load_site

__all__ = ["GATE", "Registry", "Run", "Version"]


class Run:
    def __init__(self, registry: "Registry", run_id: str) -> None:
        self.client, self.id = registry.client, run_id

    def log_parameters(self, parameters: Mapping[str, object]) -> None:
        self.client.log_batch(self.id, params=[Param(key, str(value)) for key, value in parameters.items()])

    def log_metrics(self, steps: Sequence[Mapping[str, float]], prefix: str = "") -> None:
        now_ms = round(time.time() * 1000)
        metrics = [
            Metric(prefix + key, value, now_ms, step)
            for step, values in enumerate(steps)
            for key, value in values.items()
        ]
        self.client.log_batch(self.id, metrics=metrics)

    def log_dataset(self, name: str, digest: str, manifest: Stored) -> None:
        source = msgspec.json.encode({"uri": str(manifest)}).decode()
        tags = [InputTag("mlflow.data.context", "training")]
        self.client.log_inputs(self.id, [DatasetInput(MlflowDataset(name, digest, "local", source), tags)])
        self.log_files(manifest, "dataset")

    def log_text(self, text: str, name: str) -> None:
        self.client.log_text(self.id, text, name)

    def artifact(self, name: str) -> Stored:
        folder = stored_at(self.client.get_run(self.id).info.artifact_uri)
        return folder / name if name else folder

    def log_files(self, path: Stored, under: str | None = None) -> None:
        with on_disk(path) as local:
            (self.client.log_artifacts if local.is_dir() else self.client.log_artifact)(self.id, str(local), under)


class Registry:
    def __init__(self, settings: Settings, site: str) -> None:
        self.settings, self.site, self.config = settings, site, load_site(settings, site)
        self.client = open_mlflow(settings)

    def __reduce__(self) -> tuple[object, ...]:
        """A Dask worker opens it with its own settings."""
        return _opened_here, (self.site,)

    def lock(self) -> AbstractContextManager[object]:
        """Held while the site's experiment, versions or aliases change."""
        return lock(self.settings, f"registry-{self.site}")

    def experiment_id(self) -> str:
        with self.lock():
            if experiment := self.client.get_experiment_by_name(self.site):
                if experiment.lifecycle_stage == "deleted":
                    self.client.restore_experiment(experiment.experiment_id)
                return experiment.experiment_id
            return self.client.create_experiment(self.site, (artifacts_folder(self.settings) / self.site).as_uri())

    @contextmanager
    def run(self, name: str, tags: Mapping[str, str] | None = None, parent: str | None = None) -> Iterator[Run]:
        tags = {**(tags or {}), **({"mlflow.parentRunId": parent} if parent else {})}
        with self.resumed(self.client.create_run(self.experiment_id(), run_name=name, tags=tags).info.run_id) as run:
            yield run

    @contextmanager
    def resumed(self, run_id: str) -> Iterator[Run]:
        status = "FAILED"
        try:
            yield Run(self, run_id)
            status = "FINISHED"
        finally:
            self.client.set_terminated(run_id, status)

    def find_run(self, tag: str, value: str, finished: bool = False) -> str | None:
        query = f"tags.{tag} = '{value}'" + " and attributes.status = 'FINISHED'" * finished
        return next((run.info.run_id for run in self.client.search_runs([self.experiment_id()], query)), None)

    def read_text(self, run_id: str, name: str) -> str:
        return load_text(f"runs:/{run_id}/{name}")

    def curves(self, run_id: str, *keys: str) -> list[tuple[float, ...]]:
        """For each step, the values of these metrics. A later one may end before the first does."""
        histories = (sorted(self.client.get_metric_history(run_id, key), key=lambda m: m.step) for key in keys)
        return [tuple(metric.value for metric in step if metric is not None) for step in zip_longest(*histories)]

    def register(self, run: Run, model: Path, tags: Mapping[str, str]) -> int:
        """The version appears in one step, after its files and with its tags."""
        run.log_files(model, "model")
        source = f"{self.client.get_run(run.id).info.artifact_uri}/model"
        with self.lock():
            if not self.client.search_registered_models(f"name = '{self.site}'"):
                self.client.create_registered_model(self.site)
            return int(self.client.create_model_version(self.site, source, run.id, tags=dict(tags)).version)

    def aliases(self) -> dict[str, int]:
        models = self.client.search_registered_models(f"name = '{self.site}'")
        return {alias: int(version) for model in models for alias, version in model.aliases.items()}

    def champion(self) -> int | None:
        return self.aliases().get(CHAMPION)

    def set_alias(self, alias: str, version: int | None) -> None:
        if version is None:
            self.client.delete_registered_model_alias(self.site, alias)
        else:
            self.client.set_registered_model_alias(self.site, alias, str(version))

    def versions(self) -> list[Version]:
        return read_versions(self.client, self.site)

    def version(self, number: int | None) -> Version:
        """That version, or with None the champion."""
        if number is None and (number := self.champion()) is None:
            raise NotFoundError(
                f"{self.site!r} has no champion. Run `radiofix train`, or `radiofix promote` a version."
            )
        try:
            return read_version(self.client, self.site, number)
        except (MlflowException, OverflowError) as error:
            raise_outage(error)
            raise NotFoundError(f"{self.site!r} has no version {number}. See `radiofix models {self.site}`.") from None

    def locator(self, number: int) -> Locator:
        self.version(number)
        with tempfile.TemporaryDirectory() as folder:
            try:
                files = download_version(self.site, number, Path(folder))
                return Locator(with_successors(files, self.config.successors), threads=ALL_CORES)
            except Exception as error:  # ONNX Runtime's errors share no other base
                raise_outage(error)
                raise RadiofixError(f"Version {number} of {self.site!r} does not load: {error}") from error


def _opened_here(site: str) -> Registry:
    return Registry(Settings.load(), site)
