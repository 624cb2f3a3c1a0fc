"""The installation's own MLflow store, read from its tables.

Importing MLflow takes two seconds and 150 MB, which the API and the commands that only look would otherwise pay.
Everything that changes the store goes through MLflow itself.
"""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from radiofix.db.connections import Database, connect
from radiofix.registry.versions import CARD, RunRecord, Version, as_version, foreign_version, no_such_version
from radiofix.runtime.frameworks import ARTIFACTS, artifacts_folder
from radiofix.settings import Settings
from radiofix.store.files import copy_files, stored_at
from radiofix.types.sites import SITE_NAME

Query = Callable[..., list[Any]]
_KEPT = "v.name = ? AND v.current_stage != 'Deleted_Internal'"  # MLflow keeps the row of a deleted version


class OwnReader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._turn = settings, threading.Lock()

    def name(self, site: str) -> str:
        return site

    def aliases(self) -> dict[str, dict[str, int]]:
        with self._tables() as query:
            rows = query(
                "SELECT m.name, a.alias, a.version FROM {0}registered_models m"
                " LEFT JOIN {0}registered_model_aliases a ON a.name = m.name"
            )
        found: dict[str, dict[str, int]] = {name: {} for name, _, _ in rows if SITE_NAME.fullmatch(name)}
        for name, alias, version in rows:
            if alias and name in found:
                found[name][alias] = version
        return found

    def versions(self, site: str) -> list[Version]:
        with self._tables() as query:

            def pairs(table: str, link: str) -> dict[int, dict[str, Any]]:
                found: dict[int, dict[str, Any]] = defaultdict(dict)
                joined = f"{{0}}model_versions v JOIN {{0}}{table} t ON {link}"
                for number, key, value in query(f"SELECT v.version, t.key, t.value FROM {joined} WHERE {_KEPT}", site):
                    found[number][key] = value
                return found

            rows = query(
                "SELECT v.version, v.creation_time, v.run_id, r.experiment_id FROM {0}model_versions v"
                f" LEFT JOIN {{0}}runs r ON r.run_uuid = v.run_id WHERE {_KEPT} ORDER BY v.version",
                site,
            )
            aliases = dict(query("SELECT alias, version FROM {0}registered_model_aliases WHERE name = ?", site))
            tags = pairs("model_version_tags", "t.name = v.name AND t.version = v.version")
            parameters, metrics = (pairs(table, "t.run_uuid = v.run_id") for table in ("params", "latest_metrics"))
        versions = []
        for number, created_ms, run_id, experiment in rows:
            experiment_id = "" if experiment is None else str(experiment)
            run = RunRecord(run_id or "", experiment_id, parameters[number], metrics[number])
            versions.append(as_version(site, number, aliases, tags[number], run, created_ms))
        return versions

    def may_have_runs_before(self, site: str, time_ms: int) -> bool:
        with self._tables() as query:
            found = query(
                "SELECT 1 FROM {0}runs r JOIN {0}experiments e ON e.experiment_id = r.experiment_id"
                " WHERE e.name = ? AND r.start_time < ? AND r.lifecycle_stage = 'active' LIMIT 1",
                site,
                time_ms,
            )
        return bool(found)

    def download(self, site: str, version: int, into: Path) -> Path:
        with self._tables() as query:
            rows = query(
                f"SELECT v.version, coalesce(v.storage_location, v.source) FROM {{0}}model_versions v WHERE {_KEPT}",
                site,
            )
        if (address := dict(rows).get(version)) is None:
            raise no_such_version(site, version)
        if ARTIFACTS in address:  # wherever the home was when the address was written
            address = f"{artifacts_folder(self._settings).as_uri()}/{address.rpartition(ARTIFACTS)[2]}"
        if not address.startswith(("/", "file:", "s3:")) or not (stored_at(address) / CARD).exists():
            raise foreign_version(site, version)
        copy_files(stored_at(address), into / "model")
        return into / "model"

    @cached_property
    def _postgres(self) -> Database:
        return connect(self._settings)

    @contextmanager
    def _tables(self) -> Iterator[Query]:
        """Yields what runs a query, in which {0} stands before each table. Until MLflow has run there are no rows."""
        database: Any
        path = self._settings.home / "mlflow" / "mlflow.db"
        if self._settings.database_url:
            database, schema = nullcontext(self._postgres), "mlflow."
            is_made = "SELECT 1 WHERE to_regclass('mlflow.registered_model_aliases') IS NOT NULL"
        else:
            address = f"{path.as_uri()}?mode=rw" if path.exists() else ":memory:"
            database, schema = closing(sqlite3.connect(address, uri=True, timeout=20)), ""
            is_made = "SELECT 1 FROM sqlite_master WHERE name = 'registered_model_aliases'"
        with self._turn, database as connection:
            made = connection.execute(is_made).fetchall()
            yield lambda sql, *values: connection.execute(sql.format(schema), values).fetchall() if made else []
