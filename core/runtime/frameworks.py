"""How the frameworks are set up: their state in the home or the large stores, behind one password."""

import logging
import os
import secrets
from typing import TYPE_CHECKING

from radiofix.db.framework_databases import ARTIFACTS, mlflow_uri
from radiofix.db.locks import lock
from radiofix.runtime.telemetry import silence_telemetry
from radiofix.settings import Settings
from radiofix.store.files import Stored, replacing, storage_root

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION, CHALLENGER = "champion", "challenger"
MODEL_FILES = "files"  # the folder of a registered version's data that holds the graph and its card
MLFLOW_DEFAULTS = {
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # with its own seven, a server that is down takes minutes to report
}
USER = "radiofix"  # the name to sign in to MLflow and Prefect with
PREFECT_SERVER_LOG = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "ERROR"}  # our messages send people to its log


def password(settings: Settings) -> str:
    """What guards MLflow and Prefect, either of which can run code or swap the served model."""
    if settings.password:
        return settings.password
    from filelock import FileLock

    path = settings.folder() / "password"
    with FileLock(settings.folder("locks") / "password"):
        if not path.exists():
            with replacing(path) as draft:
                draft.write_text(secrets.token_hex(16))
    return path.read_text().strip()


def prefect_sign_in(settings: Settings) -> str:
    """As NAME:PASSWORD. A team's own server is signed in to by Prefect's usual variable."""
    theirs = os.environ.get("PREFECT_API_AUTH_STRING") if settings.prefect_url else None
    return theirs or f"{USER}:{password(settings)}"


def prefect_environment(settings: Settings) -> dict[str, str]:
    """Prefect reads these once, on import. Its temporary and its lasting server share one database."""
    home = settings.folder("prefect")
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
        "PREFECT_API_AUTH_STRING": prefect_sign_in(settings),
        "PREFECT_SERVER_API_AUTH_STRING": f"{USER}:{password(settings)}",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",  # of runs older than 90 days
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_WORKER_QUERY_SECONDS": "2",
        "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # the log of a run is in Prefect's UI
    }


def artifacts_folder(settings: Settings) -> Stored:
    return storage_root(settings) / "mlflow" / "artifacts"


def open_mlflow(settings: Settings) -> "MlflowClient":
    """A client of the team's server, or of the installation's own store. MLflow's global URIs are left as they are."""
    silence_telemetry()
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    import mlflow

    if settings.mlflow_url:
        return mlflow.MlflowClient(settings.mlflow_url, settings.mlflow_url)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.ERROR)
    uri, artifacts = mlflow_uri(settings), artifacts_folder(settings).as_uri()
    with lock(settings, "mlflow"):  # the first use makes the tables, which must happen once
        client = _current_client(uri)
        client.search_registered_models(max_results=1)
        if not (settings.database_url or settings.storage_url):
            _follow_the_home(client, uri, artifacts)
    return client


def _current_client(uri: str) -> "MlflowClient":
    """Tables that an earlier MLflow made are brought up to date."""
    import mlflow.db

    try:
        return mlflow.MlflowClient(uri, uri)
    except mlflow.MlflowException as error:
        if "out-of-date database schema" not in str(error):
            raise
    mlflow.db.upgrade.callback(uri)
    return mlflow.MlflowClient(uri, uri)


def _follow_the_home(client: "MlflowClient", uri: str, artifacts: str) -> None:
    """A home that was moved or copied uses its own artifacts, and not those at the old place."""
    from radiofix.db.mlflow_tables import one_moment, repoint_artifacts

    places = (experiment.artifact_location for experiment in client.search_experiments())
    if any(at.startswith("file:") and ARTIFACTS in at and not at.startswith(f"{artifacts}/") for at in places):
        with one_moment(uri) as database:
            repoint_artifacts(database, artifacts)


def has_prefect(settings: Settings) -> bool:
    """False only where Prefect has never run, so that there is no schedule to start it for."""
    return bool(settings.prefect_url or settings.database_url or (settings.home / "prefect" / "prefect.db").exists())


def running_prefect(settings: Settings) -> str | None:
    """The API address of the Prefect server that is set, or else of the one that is running for this home."""
    if settings.prefect_url:
        return f"{settings.prefect_url.rstrip('/').removesuffix('/api')}/api"
    from filelock import FileLock, Timeout

    try:
        with FileLock(settings.folder("locks") / "up", blocking=False):
            return None
    except Timeout:
        address = settings.folder("locks") / "prefect-url"
        return address.read_text() if address.exists() else None
