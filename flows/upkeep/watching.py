"""The flow that looks after every site, every few minutes."""

import time
from functools import partial

import msgspec
import prefect

from radiofix.db.connections import opened
from radiofix.flows.ingest.survey_map import map_survey
from radiofix.flows.ingest.uploads import uploads_waiting
from radiofix.flows.orchestration.parallel import side_by_side
from radiofix.flows.orchestration.prefect_setup import step
from radiofix.flows.orchestration.schedules import ON_DATA, ON_DRIFT, trigger
from radiofix.flows.training.registry import Registry, Run
from radiofix.flows.upkeep.canary import judge_canary
from radiofix.flows.upkeep.health import check_health
from radiofix.flows.upkeep.retention import prune_models
from radiofix.flows.versions.gate import compare_aliases
from radiofix.flows.versions.promotion import end_canary
from radiofix.registry.audit import record_outside_change
from radiofix.runtime.alerts import Alert, send_alerts
from radiofix.scheduler.deployments import WATCH_FLOW
from radiofix.settings import Settings
from radiofix.store.evidence import Checkup, save_evidence
from radiofix.store.messages.alerts import alerted_alarms, clear_alerted, note_alerted
from radiofix.store.sites import site_names
from radiofix.types.upkeep.health import MIN_PLACES


@prefect.flow(name=WATCH_FLOW, persist_result=False)
def watch_flow() -> None:
    settings = Settings.load()
    jobs = [partial(_look_after, site) for site in site_names(settings)]
    with side_by_side(settings, len(jobs)) as runner:
        failures = [failure for found in runner.run("site", jobs) for failure in found]
    if failures:
        raise ExceptionGroup("Not every site could be looked after.", failures)


def _look_after(site: str) -> list[Exception]:
    failures = []
    for name, job in (("check", watch_site), ("prune", prune_models), ("compare", compare_aliases)):
        try:
            step(f"{name} {site}", job)(Registry(Settings.load(), site))
        except Exception as error:  # one site's trouble must not leave the others unwatched
            failures.append(error)
    return failures


def check_site(registry: Registry) -> Checkup:
    """Renew the site's checkup and its survey's map. A canary that is clearly worse is ended."""
    settings, site = registry.settings, registry.site
    canary = judge_canary(registry)
    if canary and canary.worse:
        why = " ".join([f"It is clearly worse than the champion on {canary.scans:,} live scans.", *canary.worse])
        if ended := end_canary(registry, why, canary.canary.version, who="watch"):
            send_alerts(settings, registry.config, Alert(site, "canary ended", f"{site}: {ended.reason}"))
    checkup = Checkup(time.time(), check_health(registry), canary)
    save_evidence(settings, site, checkup)
    map_survey(settings, site)
    return checkup


def watch_site(registry: Registry) -> None:
    settings, site = registry.settings, registry.config
    if uploads_waiting(settings, site.name):
        trigger(site.name, ON_DATA)
    record_outside_change(settings, registry.reader, site.name)
    health = check_site(registry).health
    if health.shadow:
        figures = {key: value for key, value in msgspec.structs.asdict(health.shadow).items() if value is not None}
        Run(registry, registry.version(figures.pop("version")).run_id).log_metrics([figures], "shadow_")

    with opened(settings) as database:
        told = alerted_alarms(database, site.name)
    alerts = []
    if new := [text for key, text in health.alarms.items() if key not in told]:
        alerts.append(Alert(site.name, "drift", "\n".join([f"{site.name} has drifted.", *new])))
        trigger(site.name, ON_DRIFT)
    # Alarms end together, and only on evidence, so that one on the edge or a quiet night is not news each time.
    over = told and not health.alarms and health.places >= min(MIN_PLACES, health.surveyed_places) > 0
    if over:
        alerts.append(Alert(site.name, "drift over", f"{site.name} matches its survey again."))
    send_alerts(settings, site, *alerts)
    with opened(settings) as database:
        if over:
            clear_alerted(database, site.name)
        note_alerted(database, site.name, health.alarms)
