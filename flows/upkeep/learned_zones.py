"""Correcting a learned zone in one step, and the two `radiofix zone` commands that do it."""

from typing import Annotated

import typer
from msgspec import Struct

from radiofix.cli.output import AsJson, SiteName, show
from radiofix.cli.zone import zone
from radiofix.db.connections import opened
from radiofix.errors import RefusedError
from radiofix.settings import Settings
from radiofix.store.sites import load_site
from radiofix.store.surveys.tags import relabel_learning
from radiofix.types.scans import usable_name

LearnedZone = Annotated[str, typer.Argument(metavar="ZONE", help="As the survey or the app named it.")]


class Relabelled(Struct, frozen=True):
    tracks: int  # that have changed
    version: int | None  # the one that was trained on them, if any
    promoted: bool
    text: str


@zone.command()
def rename(site: SiteName, old: LearnedZone, new: str, as_json: AsJson = False) -> None:
    """Rename a learned zone, or merge it into another, and retrain."""
    outcome = relabel_zone(site, old, new)
    show(outcome, outcome.text, as_json)


@zone.command()
def forget(site: SiteName, name: LearnedZone, as_json: AsJson = False) -> None:
    """Remove a learned zone, and retrain. It can then be learned again."""
    outcome = relabel_zone(site, name, None)
    show(outcome, outcome.text, as_json)


def relabel_zone(site: str, old: str, new: str | None) -> Relabelled:
    """With no `new`, the zone is forgotten. A site that has a champion is retrained, so that it stops giving `old`."""
    settings, old, new = Settings.load(), usable_name(old), None if new is None else usable_name(new)
    load_site(settings, site)
    # These take seconds to import, and the other `zone` commands need none of them.
    from radiofix.flows.datasets.zones import rename_zone
    from radiofix.flows.ingest.survey_map import map_survey
    from radiofix.flows.ingest.uploads import ingest_uploads
    from radiofix.flows.training.registry import Registry
    from radiofix.flows.upkeep.retraining import retrain

    with opened(settings) as database:
        relabel_learning(database, site, old, new)
    ingest_uploads(settings, site)  # or what is waiting would bring the old name back
    tracks = rename_zone(settings, site, old, new)
    map_survey(settings, site)
    done = f"{old!r} is forgotten." if new is None else f"{old!r} is now {new!r}."
    if Registry(settings, site).champion() is None:
        return Relabelled(tracks, None, False, done)
    try:
        retrained = retrain(site)
    except RefusedError as error:
        return Relabelled(tracks, None, False, f"{done} The champion still gives it until a training works. {error}")
    return Relabelled(tracks, retrained.version, retrained.promoted, f"{done} {retrained}")
