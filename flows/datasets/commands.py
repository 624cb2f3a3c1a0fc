"""The commands that list, change and export a site's data."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.connections import connect
from radiofix.errors import InputError
from radiofix.flows.arguments import Moment, TableFile
from radiofix.settings import Settings
from radiofix.store.sites import load_site
from radiofix.types.scans import LATEST_TIME_S

if TYPE_CHECKING:
    pass


class Exported(StrEnum):
    DATASET = "dataset"
    POSITIONS = "positions"
    HISTORY = "history"


def export(
    site: SiteName,
    what: Annotated[Exported, typer.Argument(help="The survey, each device's latest position, or all its positions.")],
    out: TableFile,
    device: Annotated[str | None, typer.Option(help="For positions and history: this device alone.")] = None,
    since: Moment = None,
    until: Moment = None,
    as_json: AsJson = False,
) -> None:
    """Write a site's dataset, positions or history as CSV, Parquet or GeoJSON."""
    settings = Settings.load()
    config = load_site(settings, site)
    if (what != Exported.HISTORY and (since or until)) or (what == Exported.DATASET and device):
        raise typer.BadParameter("--since and --until are for history, and --device for positions too.")
    from radiofix.collectors.radios.recordings import parse_time

    try:
        span_s = parse_time(since) if since else 0.0, parse_time(until) if until else LATEST_TIME_S
    except ValueError as error:
        raise InputError(f"For --since and --until, {error}.") from None
    from radiofix.flows.datasets import export as exporting

    with closing(connect(settings)) as database:
        tables = {
            Exported.DATASET: exporting.dataset_tables(settings, site),
            Exported.POSITIONS: exporting.latest_tables(database, config, device),
            Exported.HISTORY: exporting.history_tables(database, config, device, *span_s),
        }
        count = exporting.write_tables(tables[what], out, config)
    show({"n": count, "out": out}, f"Wrote {count:,} rows to {out}.", as_json)


def datasets(
    site: SiteName,
    tracks: Annotated[bool, typer.Option("--tracks", help="List the current dataset's tracks.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a site's datasets, and the surveys that they are made of."""
    settings = Settings.load()
    load_site(settings, site)
    from radiofix.flows.datasets.manifests import all_datasets, current_dataset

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
    from radiofix.flows.datasets.manifests import exclude_tracks
    from radiofix.flows.orchestration.schedules import ON_DATA, trigger

    dataset, count = exclude_tracks(settings, site, names, undo)
    trigger(site, ON_DATA)
    text = f"{'Took back' if undo else 'Excluded'} {count} tracks. The dataset {dataset.hash} has {len(dataset.used)}."
    show({"dataset": dataset.hash, "matched": count, "tracks": len(dataset.used)}, text, as_json)


def _day(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d}"
