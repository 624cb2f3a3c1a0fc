"""What `radiofix status` adds to a site's health: its canary, schedule and disk, and what went wrong unattended."""

import time

import msgspec

from radiofix.db.connections import opened
from radiofix.errors import RadiofixError
from radiofix.flows.training.registry import Registry
from radiofix.flows.versions.promotion import journal_of
from radiofix.registry.audit import deleted_champion_warning
from radiofix.runtime.frameworks import running_prefect
from radiofix.scheduler.client import PrefectApi
from radiofix.scheduler.runs import SCHEDULE, SiteRuns
from radiofix.store.archive.removal import DiskUse, disk_use
from radiofix.store.evidence import dataset_hash
from radiofix.store.journal import Decision
from radiofix.types.upkeep.canary import CanaryReport
from radiofix.types.upkeep.jobs import Schedule

RECENT_S = 7 * 86_400.0  # a failure is shown for this long, unless a later run has gone well


class Upkeep(msgspec.Struct, frozen=True):
    warnings: list[str]
    disk: DiskUse
    canary: CanaryReport | None
    schedule: Schedule | None  # None also while no Prefect server answers
    last_scheduled: Decision | None  # the journal's latest entry by the schedule

    def __str__(self) -> str:
        lines = [*self.warnings, *(str(part) for part in (self.disk, self.canary, self.schedule) if part)]
        if self.last_scheduled and not (self.schedule and self.schedule.last_run):
            last = self.last_scheduled
            lines.append(f"Last scheduled run, {last.when}: {last.action}. {last.reason}")
        return "\n".join(lines)


def read_upkeep(registry: Registry) -> Upkeep:
    decisions = journal_of(registry).decisions
    warnings, canary, schedule = champion_warnings(registry), None, None
    if registry.config.canary:
        from radiofix.flows.upkeep.canary import judge_canary

        canary = judge_canary(registry)
    if url := running_prefect(registry.settings):
        try:
            with PrefectApi(registry.settings, url) as prefect:
                schedule = SiteRuns(prefect, registry.site).schedule()
        except RadiofixError as error:
            warnings.append(f"The schedule is not known. {error}")
    by_schedule = [one for one in decisions if one.who == SCHEDULE and one.time_s > time.time() - RECENT_S]
    with opened(registry.settings) as database:
        disk = disk_use(database, registry.config)
    return Upkeep(warnings, disk, canary, schedule, by_schedule[-1] if by_schedule else None)


def champion_warnings(registry: Registry) -> list[str]:
    if (champion := registry.champion()) is None:
        deletions = [one for one in journal_of(registry).decisions if one.action == "deleted in MLflow"]
        return [deleted_champion_warning(registry.site, deletion) for deletion in deletions[-1:]]
    if registry.version(champion).dataset == dataset_hash(registry.settings, registry.site):
        return []
    from radiofix.flows.versions.lineage import exclusion_advice

    advice = exclusion_advice(registry.settings, registry.site)
    return [advice] if advice else []
