"""The commands that list, change and export a site's data."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.connections import connect
from radiofix.errors import InputError
from radiofix.flows.arguments import Moment, TableFile
from radiofix.settings import Settings
from radiofix.store.sites import load_site
from radiofix.tables.rows import parse_time
from radiofix.types.scans import LATEST_TIME_S
from radiofix.types.zones import Zone

if TYPE_CHECKING:
    from radiofix.flows.datasets.splits import TrackRecord

Names = Annotated[
    list[str] | None, typer.Argument(metavar="NAME...", help="A track's id or name, or a survey's or a visit's id.")
]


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
    span_s = _time_s("--since", since) if since else 0.0, _time_s("--until", until) if until else LATEST_TIME_S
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
            (t.id, t.name, t.part, _day(t.surveyed_s), t.kind, t.split, t.readings, _use(t)) for t in current.tracks
        )
        return show(
            current.tracks,
            table(["id", "name", "survey", "date", "kind", "split", "readings", "use"], cells),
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


exclude = typer.Typer(add_completion=False, rich_markup_mode=None)


@exclude.command("exclude", context_settings={"ignore_unknown_options": True})  # a corner may start with a minus
def _exclude(
    site: SiteName,
    names: Names = None,
    area: Annotated[
        list[str] | None, typer.Option(metavar="X,Y ...", help="Only the scans within these corners, in metres.")
    ] = None,
    floor: Annotated[int | None, typer.Option(help="Only the scans on this floor.")] = None,
    building: Annotated[str | None, typer.Option(help="Only the scans in this building.")] = None,
    before: Annotated[str | None, typer.Option(metavar="DATE", help="Only the scans from before this date.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take them back.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a new dataset without these tracks or surveys, or without the scans of a place and time.

    Nothing is deleted.
    """
    settings, names = Settings.load(), names or []
    load_site(settings, site)
    if unknown := [name for name in names if name.startswith("--")]:
        raise typer.BadParameter(f"There is no option {unknown[0]}.")
    by_place = area is not None or (floor, building, before) != (None, None, None)
    if by_place == bool(names) and not area:
        raise typer.BadParameter("Give the names of tracks; or else any of --area, --floor, --building and --before.")
    from radiofix.flows.datasets.areas import ScanFilter, exclude_scans
    from radiofix.flows.datasets.manifests import exclude_tracks
    from radiofix.flows.versions.lineage import exclusion_advice

    result: dict[str, object] = {}
    if by_place:
        outline = _outline([*area, *names]) if area else None
        selection = ScanFilter(outline, floor, building, _time_s("--before", before) if before else None)
        dataset, scans, count = exclude_scans(settings, site, selection, undo)
        result["scans"], what = scans, f"{scans:,} scans of {count} tracks"
    else:
        dataset, count = exclude_tracks(settings, site, names, undo)
        what = f"{count} tracks"
    _announce(settings, site)
    text = f"{'Took back' if undo else 'Excluded'} {what}. The dataset {dataset.hash} has {len(dataset.used)} tracks."
    if advice := exclusion_advice(settings, site):
        text += f"\n{advice}"
    show(result | {"dataset": dataset.hash, "matched": count, "tracks": len(dataset.used)}, text, as_json)


def accept(site: SiteName, names: Names, as_json: AsJson = False) -> None:
    """Train on tracks that ingest held back because their truth looked wrong."""
    settings = Settings.load()
    load_site(settings, site)
    from radiofix.flows.datasets.manifests import accept_tracks

    dataset, count = accept_tracks(settings, site, names or [])
    _announce(settings, site)
    text = f"Accepted {count} tracks. The dataset {dataset.hash} has {len(dataset.used)} tracks."
    show({"dataset": dataset.hash, "matched": count, "tracks": len(dataset.used)}, text, as_json)


def _announce(settings: Settings, site: str) -> None:
    """Tell the console and the site's schedule that the dataset has changed."""
    from radiofix.flows.ingest.survey_map import map_survey
    from radiofix.flows.orchestration.schedules import ON_DATA, trigger

    map_survey(settings, site)
    trigger(site, ON_DATA)


def _outline(texts: list[str]) -> Zone:
    """Two corners are those of a rectangle."""
    corners = [corner.split(",") for text in texts for corner in text.split()]
    if len(corners) == 2:
        corners = [corners[0], [corners[1][0], corners[0][-1]], corners[1], [corners[0][0], corners[1][-1]]]
    try:
        return msgspec.convert({"name": "--area", "outline": corners}, Zone, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"--area takes corners in order, such as 0,0 20,0 20,15: {error}.") from None


def _time_s(option: str, text: str) -> float:
    try:
        return parse_time(text)
    except ValueError as error:
        raise InputError(f"For {option}, {error}.") from None


def _use(track: "TrackRecord") -> str:
    if track.held and not track.excluded:
        return f"held: {track.held}"
    if not track.is_used:
        return "excluded"
    return "partly excluded" if track.dropped else "used"


def _day(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d}"
