"""The flow that carries out the API's orders, with the code that the commands use. Each imports only what it needs."""

from typing import Any

import msgspec
import prefect
from prefect.states import Completed, Failed, State

from radiofix.errors import RadiofixError, RefusedError
from radiofix.flows.orchestration import schedules
from radiofix.flows.orchestration.reporting import Reporter, reporting
from radiofix.flows.training.registry import Registry
from radiofix.flows.versions import promotion
from radiofix.progress import note
from radiofix.runtime.outages import outage_behind
from radiofix.scheduler.deployments import JOB_FLOW
from radiofix.settings import Settings
from radiofix.store.journal import acting
from radiofix.types.upkeep import jobs


@prefect.flow(name=JOB_FLOW, persist_result=False)
def job_flow(site: str, order: dict[str, Any], who: str) -> State:
    """Its final state's message is the outcome, or the cause of a refusal."""
    acting.set(who)
    try:
        with reporting() as reporter:
            outcome = _carry_out(Registry(Settings.load(), site), msgspec.convert(order, jobs.Order), reporter)
    except Exception as error:
        if (known := error if isinstance(error, RadiofixError) else outage_behind(error)) is None:
            raise
        return Failed(message=str(known))
    return Completed(message=outcome)


def _carry_out(registry: Registry, order: jobs.Order, reporter: Reporter) -> str:
    match order:
        case jobs.Ingest() | jobs.Preview() | jobs.Exclude() | jobs.Accept():
            from radiofix.flows.upkeep.survey_jobs import carry_out

            return carry_out(registry.settings, registry.site, order, reporter)
        case jobs.Relabel():
            from radiofix.flows.upkeep.learned_zones import relabel_zone

            return relabel_zone(registry.site, order.zone, order.to).text
        case jobs.Train() | jobs.Retrain():
            return _train(registry, order, reporter)
        case jobs.Reschedule():
            return _reschedule(registry.site, order)
        case jobs.Promote():
            note("Judging it at the gate.")
            decision = promotion.promote(registry, order.version, order.force, order.reason, order.champion)
            if not decision.promoted:
                raise RefusedError(str(decision))
            return str(decision)
        case jobs.Rollback():
            return str(promotion.rollback(registry, order.reason, order.champion, order.version))
        case jobs.Canary():
            if order.version:
                return promotion.start_canary(registry, order.version, order.share, order.devices).reason
            ended = promotion.end_canary(registry, "")
            return ended.reason if ended else "There was no canary."
        case jobs.Compare():
            note("Running it on the gate tracks.")
            from radiofix.flows.versions.gate import compare_version

            compare_version(registry, order.version)
            return f"Version {order.version} is judged."
        case jobs.Check():
            note("Comparing the latest scans with the survey.")
            from radiofix.flows.upkeep.watching import check_site

            return str(check_site(registry).health)


def _train(registry: Registry, order: jobs.Train | jobs.Retrain, reporter: Reporter) -> str:
    note("Loading the survey.")
    from radiofix.flows.training.flow import train_flow
    from radiofix.flows.upkeep.retraining import retrain
    from radiofix.flows.versions.gate import compare_aliases

    if isinstance(order, jobs.Train):
        trained = train_flow(registry.site, None, order.model, order.settings, promote=order.promote)
        reason, notes = trained.reason, trained.notes
    else:
        schedule = schedules.find_schedule(registry.site) or jobs.Schedule(site=registry.site)
        retrained = retrain(registry.site, schedule.model, schedule.settings)
        reason, notes = retrained.reason, retrained.notes
    compare_aliases(registry)
    reporter.result({"notes": notes})
    return "\n".join([reason, *notes])


def _reschedule(site: str, order: jobs.Reschedule) -> str:
    """The method and settings of the schedule before stay."""
    before = schedules.find_schedule(site)
    if not (order.cron or order.on_data or order.on_drift):
        if before:
            schedules.remove_schedule(site)
        return f"{site} no longer retrains by itself."
    kept = {"model": before.model, "settings": before.settings} if before else {}
    schedule = msgspec.convert({"site": site, **kept, **msgspec.structs.asdict(order)}, jobs.Schedule)
    schedules.save_schedule(schedule)
    return str(schedule)
