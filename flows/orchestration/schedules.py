"""A site's schedule, for commands and flows. With no Prefect server running, these start a temporary one."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from radiofix.errors import InputError, NotFoundError
from radiofix.flows.orchestration.prefect_server import prefect_url
from radiofix.runtime.frameworks import has_prefect
from radiofix.scheduler.client import PrefectApi
from radiofix.scheduler.deployments import RETRAIN_FLOW, Deployments
from radiofix.scheduler.runs import SiteRuns
from radiofix.settings import Settings
from radiofix.types.upkeep.jobs import ON_DATA, ON_DRIFT, Schedule

__all__ = ["ON_DATA", "ON_DRIFT", "Schedule"]


@contextmanager
def open_deployments() -> Iterator[Deployments]:
    settings = Settings.load()
    with PrefectApi(settings, prefect_url(settings)) as prefect:
        yield Deployments(prefect)


def save_schedule(schedule: Schedule) -> None:
    if schedule.cron is not None:
        check_cron(schedule.cron, schedule.timezone or "")
    with open_deployments() as deployments:
        deployments.save_schedule(schedule)


def find_schedule(site: str) -> Schedule | None:
    if not has_prefect(Settings.load()):
        return None
    with open_deployments() as deployments:
        return SiteRuns(deployments.prefect, site).schedule()


def remove_schedule(site: str) -> None:
    with open_deployments() as deployments:
        if not deployments.remove(RETRAIN_FLOW, site):
            raise NotFoundError(f"{site!r} has no schedule.")


def pauses(site: str) -> tuple[bool, bool]:
    with open_deployments() as deployments:
        return deployments.pauses(site)


def pause(site: str, whole: bool, cron: bool) -> None:
    with open_deployments() as deployments:
        deployments.pause(site, whole, cron)


def trigger(site: str, event: str) -> bool:
    """Queue a run if the site's schedule listens for `event`."""
    if not has_prefect(Settings.load()):
        return False
    with open_deployments() as deployments:
        return deployments.trigger(site, event)


def check_cron(cron: str, timezone: str) -> None:
    """By the code that Prefect's scheduler runs, which accepts a line such as the 31st of February and then fails."""
    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{timezone!r} is not a time zone. Give a name such as Europe/Berlin.") from None
    from prefect.server.schemas.schedules import CronSchedule

    try:
        schedule = CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise InputError(f'{cron!r} is not a cron line. "0 3 * * *" is every day at 03:00.') from None
    try:
        fires = bool(asyncio.run(schedule.get_dates(n=1)))
    except ValueError:
        fires = False
    if not fires:
        raise InputError(f"The cron line {cron!r} names a day that never comes.")
