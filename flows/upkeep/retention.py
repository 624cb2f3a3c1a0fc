"""Removes what is past a site's limits, and never what an alias, a rollback or a waiting survey needs."""

import time

import msgspec

from radiofix.db.connections import opened
from radiofix.db.locks import lock
from radiofix.flows.training.registry import Registry, Run
from radiofix.flows.versions.promotion import journal_of
from radiofix.store.archive.catalogue import site_archives
from radiofix.store.evidence import Comparison, evidence_path
from radiofix.store.live.retention import Removed, tidy
from radiofix.store.surveys.survey_files import uploads_folder

DAY_S = 86_400


class Pruned(msgspec.Struct, frozen=True):
    records: Removed
    versions: list[int]
    runs: int
    archived: int  # scans and readings that went into Parquet files

    def __str__(self) -> str:
        versions = ", ".join(map(str, self.versions)) or "none"
        removed = f"Removed {self.records}; {self.runs} runs; and versions: {versions}."
        return f"{removed}\nArchived {self.archived:,} scans and readings."


def prune_site(registry: Registry) -> Pruned:
    """All of it now. The API expires and archives scans by itself, and the watch calls `prune_models`."""
    began_s = time.time()
    with opened(registry.settings) as database:
        records = tidy(database, registry.config, now=True)
        archived = sum(one.row_count for one in site_archives(database, registry.site) if one.written_s >= began_s)
    return Pruned(records, *prune_models(registry), archived)


def prune_models(registry: Registry) -> tuple[list[int], int]:
    """Old versions, runs and forgotten uploads. Gives the versions that went, and the number of runs."""
    for file in uploads_folder(registry.settings, registry.site).glob("*/*"):
        if file.stat().st_mtime < time.time() - DAY_S:  # no job came for it
            file.unlink(missing_ok=True)
    with lock(registry.settings, "pruning"), registry.lock():  # a backup holds the first
        site, versions = registry.config, registry.versions()
        needed = {*journal_of(registry).replay()[0][-site.keep_versions :], *registry.aliases().values()}
        if site.canary:
            needed.add(site.canary.version)
        ours = [version for version in versions if version.recipe]  # what someone else registered is theirs to remove
        old = [version for version in ours[: -site.keep_versions] if version.version not in needed]
        before_ms = round(1000 * (time.time() - site.keep_runs_days * DAY_S))
        if not (old or registry.reader.may_have_runs_before(registry.site, before_ms)):
            return [], 0  # importing MLflow would be a third of a quiet watch's work
        for version in old:
            registry.client.delete_model_version(registry.name, str(version.version))
            evidence_path(registry.settings, registry.site, Comparison, version.version).unlink(missing_ok=True)
        if (experiment := registry.client.get_experiment_by_name(registry.name)) is None:
            return [version.version for version in old], 0
        kept_runs = {version.run_id for version in versions if version not in old}
        expired = registry.client.search_runs([experiment.experiment_id], f"attributes.start_time < {before_ms}")
        runs = {run.info.run_id for run in expired if run.data.tags.get("mlflow.parentRunId") not in kept_runs}
        # A version that was copied from another registered model has that one's run.
        runs |= {version.run_id for version in old if version.experiment_id == experiment.experiment_id}
        for run_id in runs - kept_runs:
            Run(registry, run_id).delete()
    return [version.version for version in old], len(runs - kept_runs)
