"""The commands that keep a site right."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import typer

from radiofix.console import AsJson, Pairs, SiteName, show, table
from radiofix.errors import RefusedError
from radiofix.flows.commands import VersionNumber, open_registry
from radiofix.frameworks import running_prefect
from radiofix.models.methods import method_options
from radiofix.options import parse_pairs
from radiofix.processes import running
from radiofix.progress import note
from radiofix.settings import Settings
from radiofix.sites import load_site, site_names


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
    if model or changes:
        registry = open_registry(site)
        if method := model or (registry.champion() and registry.version(None).model):
            method_options(method, changes)
    from tzlocal import get_localzone_name

    from radiofix.flows.upkeep import schedules

    if remove:
        schedules.remove_schedule(site)
        return show([], f"{site} no longer retrains by itself.", as_json)
    if setting:
        zone = None if cron is None else timezone or get_localzone_name() or "UTC"
        triggers = {"cron": cron, "timezone": zone, "on_data": on_data, "on_drift": on_drift}
        schedules.save_schedule(
            msgspec.convert({"site": site, "model": model, "settings": changes, **triggers}, schedules.Schedule)
        )
        if not running_prefect(settings):
            note("It runs while `radiofix up` is running.")
    found = schedules.find_schedule(site)
    if not now:
        return show([found] if found else [], str(found or f"{site} has no schedule."), as_json)
    from radiofix.flows.upkeep.retraining import retrain_flow

    outcome = (
        retrain_flow(site, model, changes)
        if model or changes or not found
        else retrain_flow(site, found.model, found.settings)
    )
    show(outcome, outcome.reason, as_json)


def worker(as_json: AsJson = False) -> None:
    """Start a worker alone, with its log on stderr. Each scheduled run goes to one of the workers."""
    from radiofix.flows.prefect_server import use_prefect

    settings = Settings.load()
    if (url := running_prefect(settings)) is None:
        raise RefusedError("A worker needs a Prefect server. Start `radiofix prefect`, and set RADIOFIX_PREFECT_URL.")
    use_prefect(settings)()
    site_names(settings)  # storage that is down or refuses the keys then fails here, and not in every run
    with suppress(KeyboardInterrupt), running([], None) as group:
        group.start("The worker", ["radiofix.flows.upkeep.worker"], {})
        show({"prefect": url}, f"Working for {url}. Ctrl-C stops it.", as_json)
        group.watch()


def status(site: SiteName, as_json: AsJson = False) -> None:
    """Compare the last day's scans with the survey: anchors that changed, uncertainty, reference tags, the shadow."""
    registry = open_registry(site)
    from radiofix.flows.upkeep.health import check_health

    health = check_health(registry)
    show(health, str(health), as_json)


def datasets(
    site: SiteName,
    tracks: Annotated[bool, typer.Option("--tracks", help="List the current dataset's tracks.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a site's datasets, and the surveys that they are made of."""
    settings = Settings.load()
    load_site(settings, site)
    from radiofix.flows.datasets import all_datasets, current_dataset

    current = current_dataset(settings, site)
    if tracks:
        cells = (
            (t.id, t.name, t.part, _day(t.surveyed_s), t.kind, t.split, t.readings, "yes" * t.excluded)
            for t in current.tracks
        )
        return show(
            current.tracks,
            table(["id", "name", "survey", "date", "kind", "split", "readings", "excluded"], cells),
            as_json,
        )
    listed = [
        {"hash": d.hash, "created": _day(d.created_s), "current": d.hash == current.hash, "surveys": d.parts}
        | dict.fromkeys(("train", "validation", "gate"), 0)
        | Counter(track.split for track in d.used)
        for d in all_datasets(settings, site)
    ]
    rows = (
        [d["hash"], d["created"], d["train"], d["validation"], d["gate"], "yes" if d["current"] else ""] for d in listed
    )
    surveys = {track.part: track for track in current.tracks}
    counts = Counter(track.part for track in current.used)
    parts = ([part, _day(track.surveyed_s), counts[part], track.name] for part, track in surveys.items())
    text = table(["dataset", "created", "train", "validation", "gate", "current"], rows)
    show(listed, f"{text}\n\n{table(['survey', 'date', 'tracks in use', 'such as'], parts)}", as_json)


def exclude(
    site: SiteName,
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="A track's id or name, or a survey's id.")],
    undo: Annotated[bool, typer.Option("--undo", help="Take them back.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a new dataset without these tracks or surveys. Nothing is deleted."""
    settings = Settings.load()
    load_site(settings, site)
    from radiofix.flows.datasets import exclude_tracks
    from radiofix.flows.upkeep.schedules import ON_DATA, trigger

    dataset, count = exclude_tracks(settings, site, names, undo)
    trigger(site, ON_DATA)
    text = f"{'Took back' if undo else 'Excluded'} {count} tracks. The dataset {dataset.hash} has {len(dataset.used)}."
    show({"dataset": dataset.hash, "matched": count, "tracks": len(dataset.used)}, text, as_json)


def rebuild(site: SiteName, version: VersionNumber, as_json: AsJson = False) -> None:
    """Train a version again from its recorded dataset, settings and seed. The copy is registered, not promoted."""
    original = open_registry(site).version(version)
    from radiofix.flows.train_flow import rebuild_flow

    copy = rebuild_flow(site, version)
    figures = copy.metrics.known()
    same = all(abs(figures.get(key, float("inf")) - value) < 1e-3 for key, value in original.metrics.items())
    verdict = "has the same figures as" if same else "differs, as it may with other code, cores or hardware, from"
    show({**msgspec.structs.asdict(copy), "same": same}, f"{copy}\nIt {verdict} version {version}.", as_json)


def prune(site: SiteName, as_json: AsJson = False) -> None:
    """Apply the site's retention limits now. `radiofix up` does so by itself."""
    registry = open_registry(site)
    from radiofix.flows.upkeep.retention import prune_site

    pruned = prune_site(registry)
    show(pruned, str(pruned), as_json)


def _day(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d}"
