"""radiofix's flows, for a program or a Prefect flow of your own.

Inside your flow each runs as a subflow on your Prefect server. Your Prefect settings, MLflow's tracking URI and
the environment are the same afterwards as before. The installation is the one that the RADIOFIX_ variables name.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from radiofix.runtime.frameworks import MLFLOW_DEFAULTS
from radiofix.runtime.telemetry import NO_TELEMETRY, silence_telemetry

if TYPE_CHECKING:
    from radiofix.flows.ingest.ingesting import Ingested
    from radiofix.flows.training.register import Trained
    from radiofix.flows.upkeep.retraining import Retrained

__all__ = ["ingest", "retrain", "train"]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# What the frameworks are told through the environment while a flow runs. threadpoolctl sets the last on import.
_VARIABLES = (*NO_TELEMETRY, *MLFLOW_DEFAULTS, "PGPASSWORD", "AWS_EC2_METADATA_DISABLED", "KMP_DUPLICATE_LIB_OK")


def ingest(
    site: str,
    paths: Paths,
    *,
    columns: Iterable[str] = (),
    missing: Iterable[str] = (),
    units: Iterable[str] = (),
    sheets: Iterable[str] = (),
) -> "Ingested":
    """As `radiofix ingest`. The hints are spelled as its --column, --missing, --unit and --sheet are."""
    with _environment_restored():
        from radiofix.flows.ingest.ingesting import ingest_flow
        from radiofix.flows.readers.hints import parse_hints

        return ingest_flow(
            site, _as_paths(paths), hints=parse_hints(list(columns), list(missing), list(units), list(sheets))
        )


def train(
    site: str,
    paths: Paths = (),
    *,
    model: str | None = None,
    settings: Mapping[str, object] | None = None,
    promote: bool = True,
    unlabelled: Paths = (),
) -> "Trained":
    """As `radiofix train`: ingest any `paths`, train, register the version, and promote it if the gate passes."""
    with _environment_restored():
        from radiofix.flows.training.flow import train_flow

        changes, traffic = _as_text(settings), _as_paths(unlabelled)
        return train_flow(site, _as_paths(paths), model, changes, promote=promote, unlabelled=traffic)


def retrain(site: str, *, model: str | None = None, settings: Mapping[str, object] | None = None) -> "Retrained":
    """As a scheduled run: train only if the data or the settings have changed."""
    with _environment_restored():
        from radiofix.flows.upkeep import retraining

        return retraining.retrain(site, model, _as_text(settings))


def _as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def _as_text(settings: Mapping[str, object] | None) -> dict[str, str]:
    return {key: str(value) for key, value in (settings or {}).items()}


@contextmanager
def _environment_restored() -> Iterator[None]:
    before = {name: os.environ.get(name) for name in _VARIABLES}
    silence_telemetry()
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
