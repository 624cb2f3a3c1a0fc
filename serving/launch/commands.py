"""The commands that start servers or build one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.errors import RefusedError
from radiofix.registry import version_reader
from radiofix.runtime.frameworks import USER, running_prefect
from radiofix.runtime.processes import LOOPBACK, running
from radiofix.scheduler.dispatcher import dispatching
from radiofix.serving.launch.invitations import issue_invitation
from radiofix.serving.launch.servers import api_server, mlflow_server, prefect_server
from radiofix.settings import Settings
from radiofix.store.sites import load_site

Host = Annotated[str | None, typer.Option(help="The API's address.  [default: 127.0.0.1]")]
Port = Annotated[int | None, typer.Option(min=1, max=65535, help="The API's port.  [default: 3000]")]
OwnHost = Annotated[str, typer.Option(help="It speaks plain HTTP, so beyond loopback put TLS before it.")]
OwnPort = Annotated[int | None, typer.Option(min=1, max=65535, help="[default: 5000 for MLflow, 4200 for Prefect]")]
Workers = Annotated[int | None, typer.Option(min=1, help="API processes; one a core is best.  [default: 1]")]
Tls = Annotated[bool | None, typer.Option("--tls/--no-tls", help="Serve HTTPS.  [default: unless on loopback]")]


def up(host: Host = None, port: Port = None, workers: Workers = None, tls: Tls = None, as_json: AsJson = False) -> None:
    """Start the API, MLflow, Prefect and the schedules. Ctrl-C stops them all."""
    _require("bentoml", "mlflow", "prefect")
    settings = Settings.load(host=host, port=port, workers=workers, tls=tls)
    with _alone_in(settings) as address, suppress(KeyboardInterrupt):
        servers = [api_server(settings)]
        if not settings.mlflow_url:
            servers.append(mlflow_server(settings))
        if not settings.prefect_url:
            servers.append(prefect_server(settings))
        urls = {"API": None, "MLflow": settings.mlflow_url, "Prefect": settings.prefect_url}
        urls |= {server.name: server.url for server in servers}
        with running(servers, settings.folder("logs")) as group:
            address.write_text(f"{urls['Prefect']}/api")
            address.with_name("mlflow-url").write_text(str(urls["MLflow"]))
            with dispatching(settings, str(running_prefect(settings)), settings.folder("logs")):
                lines = [
                    table(["server", "address"], urls.items()),
                    "The console is at the API's address. `radiofix token create --role admin` makes a token for it.",
                ]
                if len(servers) > 1:
                    lines.append(f"Sign in to radiofix's MLflow as {USER}, and to its Prefect with {USER}:PASSWORD.")
                    lines.append(_where_password_is(settings))
                show(
                    {name.lower(): url for name, url in urls.items()},
                    "\n".join([*lines, "Ctrl-C stops everything."]),
                    as_json,
                )
                group.keep_running()


def serve(
    host: Host = None, port: Port = None, workers: Workers = None, tls: Tls = None, as_json: AsJson = False
) -> None:
    """Start the API alone, with its log on stderr."""
    _require("bentoml", "mlflow")
    settings = Settings.load(host=host, port=port, workers=workers, tls=tls)
    server = api_server(settings)
    with suppress(KeyboardInterrupt), running([server], None) as group:
        show({"api": server.url}, f"The API is at {server.url}. Ctrl-C stops it.", as_json)
        group.watch()


def mlflow(host: OwnHost = LOOPBACK, port: OwnPort = None, as_json: AsJson = False) -> None:
    """Start MLflow's UI and REST API alone. No other part needs it running."""
    _require("mlflow")
    settings = Settings.load(mlflow_port=port)
    if settings.mlflow_url:
        raise RefusedError(f"This installation's models are in {settings.mlflow_url} (RADIOFIX_MLFLOW_URL).")
    version_reader(settings).aliases()  # a store that is down then fails here, in one line
    server = mlflow_server(settings, host, alone=True)
    with suppress(KeyboardInterrupt), running([server], None) as group:
        show({"mlflow": server.url}, f"MLflow is at {server.url}. {_where_password_is(settings)}", as_json)
        group.watch()


def prefect(host: OwnHost = LOOPBACK, port: OwnPort = None, as_json: AsJson = False) -> None:
    """Start Prefect's server alone. Other machines find it by RADIOFIX_PREFECT_URL."""
    _require("prefect")
    settings = Settings.load(prefect_port=port)
    with _alone_in(settings) as address, suppress(KeyboardInterrupt):
        server = prefect_server(settings, host, or_any_port=False)
        with running([server], None) as group:
            address.write_text(f"{server.url}/api")
            show({"prefect": server.url}, f"Prefect is at {server.url}. {_where_password_is(settings)}", as_json)
            group.watch()


def package(site: SiteName, as_json: AsJson = False) -> None:
    """Build a Bento of the champion, which serves without MLflow, Prefect or torch."""
    from radiofix.serving.launch.packaging import package_champion

    settings = Settings.load()
    load_site(settings, site)
    packaged = package_champion(settings, site)
    text = f"Built {packaged.tag} from version {packaged.version}. Serve it with:\n  bentoml serve {packaged.path}"
    show(packaged, text, as_json)


def invite(
    site: SiteName,
    name: Annotated[str | None, typer.Option(help="The collector's name.  [default: the Pi's host name]")] = None,
    fixed: Annotated[bool, typer.Option("--fixed", help="It stays put and hears tags; else it is carried.")] = False,
    minutes: Annotated[float, typer.Option(min=0, max=1440, help="How long the code lasts.")] = 15,
    as_json: AsJson = False,
) -> None:
    """Issue a code that enrols one collector. A code for a name in use replaces that collector."""
    settings = Settings.load()
    invitation = issue_invitation(settings, load_site(settings, site).name, name, fixed, minutes)
    url, code = invitation.url, invitation.code
    text = f"Within {minutes:g} minutes, run this on the Pi:\n  radiofix enrol {url or 'https://SERVER:3000'} {code}"
    if url is None or url.startswith("http:"):
        text += "\nPis can reach the server once it runs with `radiofix up --host 0.0.0.0`."
    show(invitation, text, as_json)


def _require(*modules: str) -> None:
    """Fail here, in one line, for what only a child process would import."""
    for module in modules:
        if find_spec(module) is None:
            raise ModuleNotFoundError(name=module)


@contextmanager
def _alone_in(settings: Settings) -> Iterator[Path]:
    """A home has one lasting Prefect server. Yields the file where commands look for its address."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(settings.folder("locks") / "up", timeout=1).acquire()
    except Timeout:
        raise RefusedError(f"`radiofix up` is already running for {settings.home}, or `radiofix prefect` is.") from None
    with lock:
        address = settings.folder("locks") / "prefect-url"
        address.unlink(missing_ok=True)
        yield address


def _where_password_is(settings: Settings) -> str:
    return f"The password is in {'RADIOFIX_PASSWORD' if settings.password else settings.home / 'password'}."
