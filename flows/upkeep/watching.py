"""The flow that looks after every site, every few minutes."""

from functools import partial

import msgspec

from radiofix.db.connections import opened
from radiofix.flows.ingest.uploads import uploads_waiting
from radiofix.flows.orchestration.parallel import side_by_side
from radiofix.flows.orchestration.prefect_setup import flow, step
from radiofix.flows.orchestration.schedules import ON_DATA, ON_DRIFT, trigger
from radiofix.flows.training.comparisons import check_site, compare_aliases
from radiofix.flows.training.registry import Registry, Run
from radiofix.flows.upkeep.alerts import Alert, send_alerts
from radiofix.flows.upkeep.retention import prune_site
from radiofix.settings import Settings
from radiofix.store.alerts import alerted_alarms, clear_alerted, note_alerted
from radiofix.store.sites import site_names
from radiofix.types.health import MIN_PLACES


@flow(name="watch", persist_result=False)
def watch_flow() -> None:
    settings = Settings.load()
    jobs = [partial(_look_after, site) for site in site_names(settings)]
    with side_by_side(settings, len(jobs)) as crew:
        failures = [failure for found in crew.run("site", jobs) for failure in found]
    if failures:
        raise ExceptionGroup("Not every site could be looked after.", failures)


def _look_after(site: str) -> list[Exception]:
    failures = []
    for name, job in (("check", watch_site), ("prune", prune_site), ("compare", compare_aliases)):
        try:
            step(f"{name} {site}", job)(Registry(Settings.load(), site))
        except Exception as error:  # one site's trouble must not leave the others unwatched
            failures.append(error)
    return failures


def watch_site(registry: Registry) -> None:
    settings, site = registry.settings, registry.config
    if uploads_waiting(settings, site.name):
        trigger(site.name, ON_DATA)
    health = check_site(registry)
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
    over = told and not health.alarms and health.places >= MIN_PLACES
    if over:
        alerts.append(Alert(site.name, "drift over", f"{site.name} matches its survey again."))
    send_alerts(settings, site, *alerts)
    with opened(settings) as database:
        if over:
            clear_alerted(database, site.name)
        note_alerted(database, site.name, health.alarms)
