"""The command lines of the three servers. Under `up`, MLflow and Prefect stay on loopback."""

import atexit
import shutil
import socket
import tempfile
from ipaddress import ip_address
from pathlib import Path

from radiofix.db.framework_databases import prefect_database
from radiofix.errors import InputError
from radiofix.runtime.frameworks import PREFECT_SERVER_LOG, prefect_environment
from radiofix.runtime.ports import claim_port
from radiofix.runtime.processes import LOOPBACK, Server, uvicorn_arguments
from radiofix.settings import Settings

BENTO_FOLDER = Path(__file__).parents[1] / "bento"
MLFLOW_UI = "radiofix.serving.launch.mlflow_ui"
# Prefect's housekeeping runs every few seconds, for thousands of runs a day. Once a minute is enough for ours.
_SLOWED_LOOPS = {
    "EVENTS_PROACTIVE_GRANULARITY": "PT60S",
    "SERVICES_CANCELLATION_CLEANUP_LOOP_SECONDS": "60",
    "SERVICES_CLEANUP_RECONCILER_LOOP_SECONDS": "60",
    "SERVICES_FOREMAN_LOOP_SECONDS": "60",
    "SERVICES_LATE_RUNS_LOOP_SECONDS": "60",
    "SERVICES_PAUSE_EXPIRATIONS_LOOP_SECONDS": "60",
    "SERVICES_REPOSSESSOR_LOOP_SECONDS": "60",
    "SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "60",
}


def api_server(settings: Settings) -> Server:
    try:
        host = settings.host if ":" in settings.host else socket.gethostbyname(settings.host)  # BentoML takes no names
    except OSError:
        raise InputError(f"{settings.host!r} is not an address or a known host name.") from None
    port = claim_port(host, settings.port)
    arguments = [
        "bentoml",
        "serve",
        "service:service",
        f"--working-dir={BENTO_FOLDER}",
        f"--host={host}",
        f"--port={port}",
    ]
    environment = {
        "BENTOML_HOME": _folder_in_memory(),
        "RADIOFIX_HOME": str(settings.home),
        "RADIOFIX_WORKERS": str(settings.workers),
    }
    certificate = None
    if settings.tls or (settings.tls is None and not ip_address(host).is_loopback):
        from radiofix.serving.launch.certificates import certificate_files

        certificate, key = certificate_files(settings, host)
        arguments += [f"--ssl-certfile={certificate}", f"--ssl-keyfile={key}"]
    arguments.append("--timeout-graceful-shutdown=3")
    server = Server("API", host, port, "/readyz", arguments, environment, certificate)
    outside = socket.gethostname() if ip_address(host).is_unspecified else settings.host
    (settings.folder("locks") / "api-url").write_text(server.url_at(outside))
    return server


def announced_url(settings: Settings) -> str | None:
    """Where other machines find the API: at the proxy that speaks TLS for it, or where it was last started."""
    if settings.tls is False and settings.url.startswith("https://"):
        return settings.url
    path = settings.folder("locks") / "api-url"
    return path.read_text() if path.exists() else None


def mlflow_server(settings: Settings, host: str = LOOPBACK, alone: bool = False) -> Server:
    """Under `up` it takes any free port, and starts on first use. Started `alone`, it is wanted, there and now."""
    port = claim_port(host, settings.mlflow_port, or_any=not alone)
    if alone:
        arguments = uvicorn_arguments(port, "--lifespan=off", "--factory", f"{MLFLOW_UI}:loaded_app", host=host)
        return Server("MLflow", host, port, "/health", arguments)
    listener = socket.create_server((host, port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # uvicorn leaves that out for an inherited socket
    arguments = uvicorn_arguments(listener, "--lifespan=off", f"{MLFLOW_UI}:app")
    return Server("MLflow", host, port, "/health", arguments, listener=listener)


def prefect_server(settings: Settings, host: str = LOOPBACK, or_any_port: bool = True) -> Server:
    port = claim_port(host, settings.prefect_port, or_any_port)
    environment = prefect_environment(settings) | prefect_database(settings) | {"PREFECT_UI_API_URL": "/api"}
    environment |= {f"PREFECT_SERVER_{loop}": value for loop, value in _SLOWED_LOOPS.items()}
    environment["RADIOFIX_HOME"] = str(settings.home)
    environment |= PREFECT_SERVER_LOG
    environment["MALLOC_ARENA_MAX"] = "1"  # or each of its dozen threads keeps a heap of its own
    arguments = uvicorn_arguments(port, "--factory", "radiofix.serving.launch.prefect_app:app", host=host)
    return Server("Prefect", host, port, "/api/health", arguments, environment)


def _folder_in_memory() -> str:
    """Workers keep their metrics in files mapped from BentoML's home. On a full disk, touching one kills the worker."""
    folder = tempfile.mkdtemp(prefix="radiofix-", dir="/dev/shm" if Path("/dev/shm").is_dir() else None)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
