"""A team's own MLflow server. Everything of ours there has a name that begins with `radiofix.INSTALLATION.`."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from radiofix.registry.versions import CARD, FILES, RunRecord, Version, as_version, foreign_version, no_such_version
from radiofix.runtime.frameworks import open_mlflow
from radiofix.settings import Settings
from radiofix.store.installation import name_in
from radiofix.types.sites import SITE_NAME

_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


class RemoteReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def client(self) -> Any:
        return open_mlflow(self._settings)

    @cached_property
    def _installation(self) -> str:
        return name_in(self._settings, "mlflow", self._move)

    def name(self, site: str) -> str:
        return _prefix(self._installation) + site

    def aliases(self) -> dict[str, dict[str, int]]:
        return {
            site: {alias: int(version) for alias, version in model.aliases.items()}
            for site, model in self._models(self._installation)
        }

    def versions(self, site: str) -> list[Version]:
        name, aliases = self.name(site), self.aliases().get(site, {})
        found = sorted(self.client.search_model_versions(f"name = '{name}'"), key=lambda one: int(one.version))
        return [
            as_version(name, int(one.version), aliases, one.tags, self._run(one.run_id), one.creation_timestamp)
            for one in found
        ]

    def may_have_runs_before(self, site: str, time_ms: int) -> bool:
        return True

    def download(self, site: str, version: int, into: Path) -> Path:
        from mlflow import MlflowException
        from mlflow.artifacts import download_artifacts, list_artifacts

        server = self._settings.mlflow_url
        try:
            address = self.client.get_model_version_download_uri(self.name(site), str(version))
        except MlflowException as error:
            if error.error_code in _ABSENT:
                raise no_such_version(site, version) from None
            raise
        files = list_artifacts(f"{address}/{FILES}", tracking_uri=server)
        if Path(CARD).name not in [Path(file.path).name for file in files]:
            raise foreign_version(site, version)
        return Path(download_artifacts(address, dst_path=str(into), tracking_uri=server))

    def _run(self, run_id: str | None) -> RunRecord:
        from mlflow import MlflowException

        if not run_id:
            return RunRecord()
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code in _ABSENT:  # someone has cleared it out, and left the version
                return RunRecord()
            raise
        return RunRecord(run_id, run.info.experiment_id, run.data.params, run.data.metrics)

    def _models(self, installation: str) -> Iterator[tuple[str, Any]]:
        """Each with its site. LIKE also matches other names, since it takes '_' for any letter."""
        prefix, token = _prefix(installation), None
        while True:
            page = self.client.search_registered_models(f"name LIKE '{prefix}%'", 1000, page_token=token)
            for model in page:
                if model.name.startswith(prefix) and SITE_NAME.fullmatch(site := model.name.removeprefix(prefix)):
                    yield site, model
            if not (token := page.token):
                return

    def _move(self, earlier: str, installation: str) -> None:
        for site, model in list(self._models(earlier)):
            self.client.rename_registered_model(model.name, _prefix(installation) + site)
            if experiment := self.client.get_experiment_by_name(model.name):
                self.client.rename_experiment(experiment.experiment_id, _prefix(installation) + site)


def _prefix(installation: str) -> str:
    return f"radiofix.{installation}."
