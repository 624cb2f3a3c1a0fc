"""Removes what is past a site's limits, and never what an alias, a rollback or a waiting survey needs."""

import time
from contextlib import closing

import msgspec

from radiofix.db.connections import connect
from radiofix.db.locks import lock
from radiofix.flows.training.promotion import journal_of
from radiofix.flows.training.registry import Registry, Run
from radiofix.store.evidence import Comparison, evidence_path
from radiofix.store.files import remove_files
from radiofix.store.live.retention import Removed, expire
from radiofix.types.jobs import uploads_folder

DAY_S = 86_400


class Pruned(msgspec.Struct, frozen=True):
    records: Removed
    versions: list[int]
    runs: int

    def __str__(self) -> str:
        versions = ", ".join(map(str, self.versions)) or "none"
        return f"Removed {self.records}; {self.runs} runs; and versions: {versions}."


def prune_site(registry: Registry) -> Pruned:
    with closing(connect(registry.settings)) as database:
        records = expire(database, registry.config)
    for file in uploads_folder(registry.settings, registry.site).glob("*/*"):
        if file.stat().st_mtime < time.time() - DAY_S:  # no job came for it
            file.unlink(missing_ok=True)
    with lock(registry.settings, "pruning"), registry.lock():  # a backup holds the first
        keep, versions = registry.config.keep_versions, registry.versions()
        needed = {*journal_of(registry).replay()[0][-keep:], *registry.aliases().values()}
        old = [version for version in versions[:-keep] if version.version not in needed]
        for version in old:
            registry.client.delete_model_version(registry.site, str(version.version))
            evidence_path(registry.settings, registry.site, Comparison, version.version).unlink(missing_ok=True)
        kept_runs = {version.run_id for version in versions if version not in old}
        before_ms = round(1000 * (time.time() - registry.config.keep_runs_days * DAY_S))
        expired = registry.client.search_runs([registry.experiment_id()], f"attributes.start_time < {before_ms}")
        spared = [run.info.run_id for run in expired if run.data.tags.get("mlflow.parentRunId") in kept_runs]
        runs = {*(run.info.run_id for run in expired), *(version.run_id for version in old)} - {*kept_runs, *spared}
        for run_id in runs:
            remove_files(Run(registry, run_id).artifact(""))
            registry.client.delete_run(run_id)
    return Pruned(records, [version.version for version in old], len(runs))
