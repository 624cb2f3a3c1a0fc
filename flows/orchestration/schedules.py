"""Schedules are Prefect deployments, one a site, so they are kept in its database and shown in its UI."""

from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from radiofix.errors import InputError, NotFoundError
from radiofix.flows.orchestration import prefect_setup  # noqa: F401  (it sets Prefect up, so it comes first)
from radiofix.types.jobs import JOB_FLOW, ON_DATA, ON_DRIFT, RETRAIN_FLOW, Schedule

# isort: split
from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import SCHEDULE_TYPES, CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.workers.process import ProcessWorker

POOL = "radiofix"
ENTRY_POINTS = {
    JOB_FLOW: "radiofix.flows.upkeep.jobs.job_flow",
    RETRAIN_FLOW: "radiofix.flows.upkeep.retraining.retrain_flow",
    "watch": "radiofix.flows.upkeep.watching.watch_flow",
}


def save_schedule(schedule: Schedule) -> None:
    parameters: dict[str, object] = {"site": schedule.site, "method": schedule.model, "changes": schedule.settings}
    tags = [ON_DATA] * schedule.on_data + [ON_DRIFT] * schedule.on_drift
    deploy(RETRAIN_FLOW, schedule.site, _cron(schedule) if schedule.cron else None, parameters, tags)


def deploy(
    flow: str,
    name: str,
    when: SCHEDULE_TYPES | None,
    parameters: dict[str, object],
    tags: list[str],
    pool: str = POOL,
    worker: str = "process",
) -> UUID:
    """Make a deployment, or replace the one of that name."""
    with get_client(sync_client=True) as client:
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=pool, type=worker, base_job_template=template), overwrite=True)
        return client.create_deployment(
            client.create_flow_from_name(flow),
            name,
            schedules=[DeploymentScheduleCreate(schedule=when, active=True)] if when else [],
            parameters=parameters,
            work_pool_name=pool,
            tags=tags,
            entrypoint=ENTRY_POINTS[flow],
            path=".",
            enforce_parameter_schema=False,
        )


def find_schedule(site: str) -> Schedule | None:
    deployment = _deployment(site)
    return Schedule.of(deployment.model_dump(mode="json")) if deployment else None


def pauses(site: str) -> tuple[bool, bool]:
    """Whether the whole schedule, and whether its cron line alone, is switched off in Prefect's UI."""
    deployment = _deployment(site)
    return (deployment.paused, any(not one.active for one in deployment.schedules)) if deployment else (False, False)


def pause(site: str, whole: bool, cron: bool) -> None:
    if (deployment := _deployment(site)) is None:
        return
    with get_client(sync_client=True) as client:
        if whole:
            client.pause_deployment(deployment.id)
        for one in deployment.schedules if cron else ():
            client.update_deployment_schedule(deployment.id, one.id, active=False)


def remove_schedule(site: str) -> None:
    if (deployment := _deployment(site)) is None:
        raise NotFoundError(f"{site!r} has no schedule.")
    with get_client(sync_client=True) as client:
        client.delete_deployment(deployment.id)


def trigger(site: str, event: str) -> bool:
    """Queue a run if the site's schedule listens for `event`. It starts when `radiofix up` is running."""
    deployment = _deployment(site)
    if deployment is None or deployment.paused or event not in deployment.tags:
        return False
    with get_client(sync_client=True) as client:
        client.create_flow_run_from_deployment(deployment.id)
    return True


def _deployment(site: str) -> DeploymentResponse | None:
    with get_client(sync_client=True) as client:
        try:
            return client.read_deployment_by_name(f"{RETRAIN_FLOW}/{site}")
        except ObjectNotFound:
            return None


def _cron(schedule: Schedule) -> CronSchedule:
    try:
        ZoneInfo(schedule.timezone or "")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{schedule.timezone!r} is not a time zone. Give a name such as Europe/Berlin.") from None
    try:
        return CronSchedule(cron=schedule.cron or "", timezone=schedule.timezone)
    except ValueError:
        raise InputError(f'{schedule.cron!r} is not a cron line. "0 3 * * *" is every day at 03:00.') from None
