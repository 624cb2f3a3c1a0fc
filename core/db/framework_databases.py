"""Where MLflow and Prefect keep their tables: SQLite files in the home, or a schema each in our PostgreSQL database."""

import os
from contextlib import closing
from typing import TYPE_CHECKING

from radiofix.db.locks import lock
from radiofix.errors import InputError
from radiofix.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy import URL

ARTIFACTS = "/mlflow/artifacts/"  # in the address of every artifact of our own store, wherever the home or bucket is


def mlflow_uri(settings: Settings) -> str:
    if not settings.database_url:
        return f"sqlite:///{settings.folder('mlflow') / 'mlflow.db'}"
    from radiofix.db.postgres import PATIENCE

    url = _with_schema(settings, "mlflow")
    options = f"{url.query.get('options', '')} -csearch_path=mlflow".strip()
    query = {key: str(value) for key, value in PATIENCE.items()} | dict(url.query) | {"options": options}
    return str(url.set(drivername="postgresql+psycopg", query=query))


def prefect_database(settings: Settings) -> dict[str, str]:
    """The environment of a Prefect server. Left to itself, it keeps SQLite in its home."""
    if not settings.database_url:
        return {}
    url = _with_schema(settings, "prefect")
    # Its driver takes libpq's TLS options from the environment, and not from a URL.
    tls = {f"PG{key.upper()}": str(value) for key, value in url.query.items() if key.startswith("ssl")}
    return tls | {
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": str(url.set(drivername="postgresql+asyncpg", query={})),
        "PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS_SEARCH_PATH": "prefect",
    }


def _with_schema(settings: Settings, schema: str) -> "URL":
    """The URL has no password, since both frameworks quote it in errors. Their drivers read PGPASSWORD."""
    from sqlalchemy import URL, make_url

    from radiofix.db.postgres import open_postgres

    with closing(open_postgres(str(settings.database_url))) as connection:
        if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [schema]).fetchone():
            with lock(settings, "schemas"):
                connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        if connection.info.password:
            os.environ["PGPASSWORD"] = connection.info.password
    try:
        url = make_url(str(settings.database_url)).difference_update_query(["password"])
    except ValueError:
        raise InputError("MLflow and Prefect need RADIOFIX_DATABASE_URL to name one host.") from None
    return URL.create(url.drivername, url.username, None, url.host, url.port, url.database, url.query)
