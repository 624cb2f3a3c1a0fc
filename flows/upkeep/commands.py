"""The commands that keep a site right."""

import threading
from contextlib import suppress
from typing import Annotated

import msgspec
import typer

from radiofix.cli.output import AsJson, Pairs, SiteName, show
from radiofix.errors import RefusedError
from radiofix.flows.arguments import open_registry
from radiofix.flows.orchestration.prefect_server import prefect_url, use_prefect
from radiofix.options import parse_pairs
from radiofix.progress import note
from radiofix.runtime.frameworks import running_prefect
from radiofix.settings import Settings
from radiofix.store.evidence import dataset_hash
from radiofix.store.sites import load_site, site_names


def schedule(
    site: SiteName,
    cron: Annotated[str | None, typer.Option(help='When to retrain, such as "0 3 * * *".')] = None,
    timezone: Annotated[str | None, typer.Option(help="Of --cron.  [default: this machine's]")] = None,
    on_data: Annotated[bool, typer.Option("--on-data", help="Retrain when a survey is added or excluded.")] = False,
    on_drift: Annotated[bool, typer.Option("--on-drift", help="Retrain when a new drift alarm rings.")] = False,
    model: Annotated[str | None, typer.Option(help="The method.  [default: the champion's, with its settings]")] = None,
    pairs: Pairs = None,
    listing: Annotated[bool, typer.Option("--list", help="Show the schedule.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the schedule.")] = False,
    now: Annotated[bool, typer.Option("--now", help="Run it now, and wait for the outcome.")] = False,
    as_json: AsJson = False,
) -> None:
    """Set when a site retrains, in place of its earlier schedule. A run trains only if something has changed."""
    settings, setting = Settings.load(), bool(cron is not None or on_data or on_drift)
    if (remove and (setting or now)) or (timezone and cron is None) or ((model or pairs) and not (setting or now)):
        raise typer.BadParameter("--remove stands alone, --timezone needs --cron, and --model and --set need a time.")
    load_site(settings, site)
    changes = parse_pairs(pairs or ())
    use_prefect(settings)
    if model or changes:
        from radiofix.models.methods import method_options

        registry = open_registry(site)
        if method := model or (registry.champion() and registry.version(None).model):
            method_options(method, changes)
    from tzlocal import get_localzone_name

    from radiofix.flows.orchestration import schedules

    if remove:
        schedules.remove_schedule(site)
        return show([], f"{site} no longer retrains by itself.", as_json)
    if setting:
        zone = (timezone or get_localzone_name() or "UTC") if cron is not None else None
        triggers = {"cron": cron, "timezone": zone, "on_data": on_data, "on_drift": on_drift}
        schedules.save_schedule(
            msgspec.convert({"site": site, "model": model, "settings": changes, **triggers}, schedules.Schedule)
        )
        if not running_prefect(settings):
            note("It runs while `radiofix up` is running.")
    found = schedules.find_schedule(site)
    if not now:
        return show([found] if found else [], str(found or f"{site} has no schedule."), as_json)
    from radiofix.flows.upkeep.retraining import retrain

    if found and not (model or changes):
        model, changes = found.model, found.settings
    outcome = retrain(site, model, changes)
    show(outcome, str(outcome), as_json)


def worker(as_json: AsJson = False) -> None:
    """Start a worker alone, with its log on stderr. Each scheduled run goes to one of the workers."""
    from radiofix.runtime.processes import running
    from radiofix.scheduler.dispatcher import dispatching

    settings = Settings.load()
    if running_prefect(settings) is None:
        raise RefusedError("A worker needs a Prefect server. Start `radiofix prefect`, and set RADIOFIX_PREFECT_URL.")
    url = prefect_url(settings)
    for name in site_names(settings)[:1]:  # storage that is down or refuses the keys then fails here, not in every run
        dataset_hash(settings, name)
    with suppress(KeyboardInterrupt), running([], None), dispatching(settings, url, None):
        show({"prefect": url}, f"Working for {url}. Ctrl-C stops it.", as_json)
        threading.Event().wait()


def status(site: SiteName, as_json: AsJson = False) -> None:
    """Show drift in the last day's scans, the reference tags, the shadow, the canary, and the scheduled runs."""
    registry = open_registry(site)
    from radiofix.flows.upkeep.health import check_health
    from radiofix.flows.upkeep.status import read_upkeep

    health, upkeep = check_health(registry), read_upkeep(registry)
    show(msgspec.structs.asdict(health) | msgspec.structs.asdict(upkeep), f"{health}\n{upkeep}".strip(), as_json)


def prune(site: SiteName, as_json: AsJson = False) -> None:
    """Apply the site's retention limits now. `radiofix up` does so by itself."""
    registry = open_registry(site)
    from radiofix.flows.upkeep.retention import prune_site

    pruned = prune_site(registry)
    show(pruned, str(pruned), as_json)
