"""A site's experiment and registered model in MLflow."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from radiofix.db.connections import opened
from radiofix.db.locks import lock
from radiofix.errors import NotFoundError, RadiofixError
from radiofix.registry import version_reader
from radiofix.registry.versions import FILES, GATE, Version, no_such_version
from radiofix.runtime.frameworks import CHAMPION, artifacts_folder, open_mlflow
from radiofix.runtime.outages import raise_outage
from radiofix.settings import Settings
from radiofix.store.evidence import Comparison, evidence_path
from radiofix.store.files import Stored, on_disk, remove_files, stored_at
from radiofix.store.sites import load_site
from radiofix.store.surveys.found_anchors import ignored_anchors
from radiofix.types.sites import Site

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from radiofix.models.inference.locator import Locator

__all__ = ["GATE", "Registry", "Run", "Version"]


class Run:
    def __init__(self, registry: "Registry", run_id: str) -> None:
        self.client, self.id, self._server = registry.client, run_id, registry.settings.mlflow_url

    def log_parameters(self, parameters: Mapping[str, object]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(self.id, params=[Param(key, str(value)) for key, value in parameters.items()])

    def log_metrics(self, steps: Sequence[Mapping[str, float]], prefix: str = "") -> None:
        from mlflow.entities import Metric

        now_ms = round(time.time() * 1000)
        metrics = [
            Metric(prefix + key, value, now_ms, step)
            for step, values in enumerate(steps)
            for key, value in values.items()
        ]
        self.client.log_batch(self.id, metrics=metrics)

    def log_dataset(self, name: str, digest: str, manifest: Stored) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        source = msgspec.json.encode({"uri": str(manifest)}).decode()
        tags = [InputTag("mlflow.data.context", "training")]
        self.client.log_inputs(self.id, [DatasetInput(Dataset(name, digest, "local", source), tags)])

    def log_text(self, text: str, name: str) -> None:
        self.client.log_text(self.id, text, name)

    def log_files(self, path: Stored, under: str | None = None) -> None:
        with on_disk(path) as local:
            (self.client.log_artifacts if local.is_dir() else self.client.log_artifact)(self.id, str(local), under)

    def artifact(self, name: str) -> "Stored | str":
        """Its file or, on a team's server, its page there."""
        info = self.client.get_run(self.id).info
        if self._server:
            return f"{self._server.rstrip('/')}/#/experiments/{info.experiment_id}/runs/{self.id}/artifacts/{name}"
        return stored_at(info.artifact_uri) / name

    def delete(self) -> None:
        """With its files, which MLflow by itself keeps."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        address = self.client.get_run(self.id).info.artifact_uri
        if self._server:
            get_artifact_repository(address, tracking_uri=self._server).delete_artifacts()
        else:
            remove_files(stored_at(address))
        self.client.delete_run(self.id)


class Registry:
    """MLflow, which is slow to import, is loaded only for a change or for a run's details."""

    def __init__(self, settings: Settings, site: str) -> None:
        self.settings, self.site = settings, load_site(settings, site).name
        self.reader = version_reader(settings)

    def __reduce__(self) -> tuple[object, ...]:
        """A Dask worker opens it with its own settings."""
        return _opened_here, (self.site,)

    @cached_property
    def client(self) -> "MlflowClient":
        return open_mlflow(self.settings)

    @property
    def config(self) -> Site:
        """As it is now: a setting that changes during a long training must count."""
        return load_site(self.settings, self.site)

    @property
    def ignored_anchors(self) -> tuple[str, ...]:
        """Those that are no longer collected, so that no model may rely on them. One with a successor lives on."""
        with opened(self.settings) as database:
            return tuple(sorted(ignored_anchors(database, self.site) - set(self.config.successors.values())))

    @property
    def name(self) -> str:
        """Of the experiment and of the registered model."""
        return self.reader.name(self.site)

    def lock(self) -> AbstractContextManager[object]:
        """Held while the site's experiment, versions or aliases change."""
        return lock(self.settings, f"registry-{self.site}")

    def experiment_id(self) -> str:
        with self.lock():
            if experiment := self.client.get_experiment_by_name(self.name):
                if experiment.lifecycle_stage == "deleted":
                    self.client.restore_experiment(experiment.experiment_id)
                return experiment.experiment_id
            if self.settings.mlflow_url:  # the server says where artifacts go
                return self.client.create_experiment(self.name)
            return self.client.create_experiment(self.name, (artifacts_folder(self.settings) / self.site).as_uri())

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
        query = f"tags.{tag} = '{value}'"
        if finished:
            query += " and attributes.status = 'FINISHED'"
        return next((run.info.run_id for run in self.client.search_runs([self.experiment_id()], query)), None)

    def read_text(self, run_id: str, name: str) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            return Path(self.client.download_artifacts(run_id, name, scratch)).read_text()

    def curves(self, run_id: str, *keys: str) -> list[tuple[float, ...]]:
        """For each step, the values of these metrics. A later one may end before the first does."""
        histories = (sorted(self.client.get_metric_history(run_id, key), key=lambda m: m.step) for key in keys)
        return [tuple(metric.value for metric in step if metric is not None) for step in zip_longest(*histories)]

    def register(self, run: Run, model: Path, tags: Mapping[str, str]) -> int:
        """The version appears in one step, after its files and with its tags."""
        run.log_files(model, "model")
        source = f"{self.client.get_run(run.id).info.artifact_uri}/model"
        with self.lock():
            if self.site not in self.reader.aliases():
                self.client.create_registered_model(self.name)
            number = int(self.client.create_model_version(self.name, source, run.id, tags=dict(tags)).version)
        # Numbers begin again if the registered model was deleted in MLflow.
        evidence_path(self.settings, self.site, Comparison, number).unlink(missing_ok=True)
        return number

    def aliases(self) -> dict[str, int]:
        return self.reader.aliases().get(self.site, {})

    def champion(self) -> int | None:
        return self.aliases().get(CHAMPION)

    def set_alias(self, alias: str, version: int | None) -> None:
        if version is None:
            self.client.delete_registered_model_alias(self.name, alias)
        else:
            self.client.set_registered_model_alias(self.name, alias, str(version))

    def versions(self) -> list[Version]:
        return self.reader.versions(self.site)

    def version(self, number: int | None) -> Version:
        """That version, or with None the champion."""
        if number is None and (number := self.champion()) is None:
            raise NotFoundError(
                f"{self.site!r} has no champion. Run `radiofix train`, or `radiofix promote` a version."
            )
        for version in self.versions():
            if version.version == number:
                return version
        raise no_such_version(self.site, number)

    @contextmanager
    def downloaded(self, number: int) -> Iterator[Path]:
        """A copy of the version's MLflow model. Its graph and card are under `FILES`."""
        with tempfile.TemporaryDirectory() as scratch:
            yield self.reader.download(self.site, number, Path(scratch))

    def locator(self, number: int) -> "Locator":
        from radiofix.models.inference.card import with_successors
        from radiofix.models.inference.locator import ALL_CORES, Locator

        with self.downloaded(number) as model:
            try:
                return Locator(with_successors(model / FILES, self.config.successors), threads=ALL_CORES)
            except Exception as error:  # ONNX Runtime's errors share no other base
                raise_outage(error)
                raise RadiofixError(f"Version {number} of {self.site!r} does not load: {error}") from error

    def rename(self, site: str) -> None:
        """Give the experiment and the registered model another site's name."""
        name = self.reader.name(site)
        with self.lock():
            if self.client.get_experiment_by_name(self.name):
                self.client.rename_experiment(self.experiment_id(), name)
            if self.site in self.reader.aliases():
                self.client.rename_registered_model(self.name, name)

    def remove(self) -> None:
        """Every version and run."""
        with self.lock():
            if self.site in self.reader.aliases():
                self.client.delete_registered_model(self.name)
            if self.client.get_experiment_by_name(self.name):
                experiment = self.experiment_id()
                while runs := self.client.search_runs([experiment]):
                    for run in runs:
                        Run(self, run.info.run_id).delete()
                # MLflow keeps a deleted experiment's name taken.
                self.client.rename_experiment(experiment, f"{self.name} (removed, {experiment})")
                self.client.delete_experiment(experiment)


def _opened_here(site: str) -> Registry:
    return Registry(Settings.load(), site)
