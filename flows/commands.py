"""The commands that work on surveys and models. Each imports its frameworks itself, so that --help stays quick."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from radiofix.console import AsJson, Pairs, SiteName, show, table
from radiofix.database import connect
from radiofix.errors import InputError
from radiofix.flows.hints import parse_hints
from radiofix.frameworks import CHALLENGER
from radiofix.journal import load_journal
from radiofix.options import parse_pairs
from radiofix.scans import LATEST_TIME_S
from radiofix.settings import Settings
from radiofix.sites import load_site, site_folder, site_or_new

if TYPE_CHECKING:
    from radiofix.flows.registry import Registry


class Preset(StrEnum):
    PAPER = "paper"


class Exported(StrEnum):
    DATASET = "dataset"
    POSITIONS = "positions"
    HISTORY = "history"


_PATH = typer.Argument(metavar="PATH...", help="Survey files, or folders or archives of them.", show_default=False)
Paths = Annotated[list[Path], _PATH]
MorePaths = Annotated[list[Path] | None, _PATH]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=COLUMN", help="What a column gives, as in x=Easting; repeatable."),
]
Missing = Annotated[
    list[str] | None, typer.Option("--missing", metavar="VALUE", help='A value that means "not heard"; repeatable.')
]
Units = Annotated[
    list[str] | None,
    typer.Option("--unit", metavar="UNIT", help="Such as cm, deg, ms, day-first or metres a unit; repeatable."),
]
TableFile = Annotated[
    Path, typer.Option("--out", metavar="FILE", help="The .csv, .parquet or .geojson file to write.", dir_okay=False)
]
Moment = Annotated[str | None, typer.Option(metavar="TIME", help="For history: Unix seconds or ISO 8601.")]
VersionOption = Annotated[int | None, typer.Option("--version", help="Use this version instead of the champion.")]
ReportFile = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Where to write the report.", dir_okay=False)
]
VersionNumber = Annotated[int, typer.Argument(metavar="VERSION")]
Why = Annotated[str, typer.Option("--reason", help="Why, for the journal.")]
NoPromote = Annotated[bool, typer.Option("--no-promote", help="Register the version and stop.")]
PresetOption = Annotated[Preset | None, typer.Option(help="Start from the settings that the method's paper gives.")]


def open_registry(site: str) -> "Registry":
    settings = Settings.load()
    load_site(settings, site)  # a mistyped name should not wait for MLflow's import
    from radiofix.flows.registry import Registry

    return Registry(settings, site)


def check_inputs(site: str, paths: list[Path] | None, test: list[Path] | None = None) -> None:
    """Refuse what is plainly wrong, then let Prefect start while the command imports the rest."""
    from radiofix.flows.prefect_server import use_prefect
    from radiofix.flows.readers import find_files

    (site_folder if paths else load_site)(Settings.load(), site)
    find_files([*(paths or ()), *(test or ())])
    use_prefect(Settings.load())


def ingest(
    site: SiteName,
    paths: Paths,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the files are understood; store nothing.")
    ] = False,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    as_json: AsJson = False,
) -> None:
    """Read, check and store a survey. The site is made if it is new."""
    hints = parse_hints(column, missing, unit)
    check_inputs(site, paths)
    if dry_run:
        from radiofix.flows.previewing import preview

        previewed = preview(site_or_new(Settings.load(), site), paths, hints)
        show(previewed, str(previewed), as_json)
        raise typer.Exit(1 if previewed.refusals else 0)
    from radiofix.flows.ingest_flow import ingest_flow

    ingested = ingest_flow(site, paths, hints=hints)
    show(ingested, str(ingested), as_json)


def train(
    site: SiteName,
    paths: MorePaths = None,
    model: Annotated[str | None, typer.Option(help="The method. Left out, the best for the survey.")] = None,
    pairs: Pairs = None,
    preset: PresetOption = None,
    no_promote: NoPromote = False,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    as_json: AsJson = False,
) -> None:
    """Ingest any PATHs, train on the site's dataset, register the model, and promote it if the gate passes."""
    check_inputs(site, paths)
    changes, paper = parse_pairs(pairs or ()), preset is not None
    hints = parse_hints(column, missing, unit)
    from radiofix.models.methods import DEFAULT_METHOD, method_options

    method_options(model or DEFAULT_METHOD, changes, paper)
    from radiofix.flows.train_flow import train_flow

    trained = train_flow(site, paths, model, changes, paper, promote=not no_promote, hints=hints)
    show(trained, str(trained), as_json)


def evaluate(
    site: SiteName,
    paths: Paths,
    version: VersionOption = None,
    report: Annotated[bool, typer.Option("--report", help="Write an HTML report, and log it to MLflow.")] = False,
    out: ReportFile = None,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's error on every scan of files with truth."""
    registry = open_registry(site)
    from radiofix.flows.locating import locate_files

    chosen = registry.version(version)
    hints = parse_hints(column, missing, unit)
    located = locate_files(registry.locator(chosen.version), paths, registry.config, hints)
    metrics = located.metrics()
    result = {**msgspec.structs.asdict(metrics), "model": chosen.model, "version": chosen.version}
    text = f"{chosen.model}, version {chosen.version}:\n{metrics}"
    if report or out:
        from radiofix.flows.reports.evaluation import log_evaluation

        result["report"] = out = (out or Path(f"{site}-v{chosen.version}.html")).resolve()
        log_evaluation(registry, chosen, located, paths, out)
        text += f"\nThe report is in {out}."
    show(result, text, as_json)


def locate(
    site: SiteName,
    paths: Paths,
    out: TableFile,
    version: VersionOption = None,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    as_json: AsJson = False,
) -> None:
    """Write a position for every scan in the files. No server is needed."""
    registry = open_registry(site)
    from radiofix.flows.exporting import check_target, write_tables
    from radiofix.flows.locating import locate_files
    from radiofix.flows.readers import find_files

    if out.exists() and any(out.samefile(file) for file in find_files(paths)):
        raise InputError(f"{out} is one of the files to read. Give --out another name.")
    check_target(out, registry.config)
    chosen, hints = registry.version(version), parse_hints(column, missing, unit)
    positions = locate_files(registry.locator(chosen.version), paths, registry.config, hints).table()
    write_tables([positions], out, registry.config)
    result = {"n": len(positions), "out": out, "model": chosen.model, "version": chosen.version}
    show(result, f"Wrote {len(positions):,} positions to {out}.", as_json)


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
    from radiofix.collectors.recordings import parse_time

    try:
        span_s = parse_time(since) if since else 0.0, parse_time(until) if until else LATEST_TIME_S
    except ValueError as error:
        raise InputError(f"For --since and --until, {error}.") from None
    from radiofix.flows import exporting

    with closing(connect(settings)) as database:
        tables = {
            Exported.DATASET: exporting.dataset_tables(settings, site),
            Exported.POSITIONS: exporting.latest_tables(database, config, device),
            Exported.HISTORY: exporting.history_tables(database, config, device, *span_s),
        }
        count = exporting.write_tables(tables[what], out, config)
    show({"n": count, "out": out}, f"Wrote {count:,} rows to {out}.", as_json)


def models(site: SiteName, as_json: AsJson = False) -> None:
    """List a site's versions, with their aliases and their figures on the gate tracks."""
    versions = open_registry(site).versions()
    figures = ["mean_m", "median_m", "p95_m", "floor_accuracy", "zone_accuracy"]
    figures = [name for name in figures if any(name in version.metrics for version in versions)]
    rows = ([v.version, v.model, *map(v.metrics.get, figures), v.dataset, " ".join(v.aliases)] for v in versions)
    text = table(["version", "model", *figures, "dataset", "aliases"], rows)
    show(versions, text if versions else f"No versions yet. Run `radiofix train {site}`.", as_json)


def promote(
    site: SiteName,
    version: VersionNumber,
    force: Annotated[bool, typer.Option("--force", help="Skip the gate.")] = False,
    why: Why = "",
    as_json: AsJson = False,
) -> None:
    """Make a version the champion, unless it is worse than the champion on the gate tracks."""
    registry = open_registry(site)
    from radiofix.flows import promotion

    decision = promotion.promote(registry, version, force, why)
    show({"version": version, "promoted": decision.promoted, "reason": decision.reason}, str(decision), as_json)
    raise typer.Exit(0 if decision.promoted else 1)


def rollback(site: SiteName, why: Why = "", as_json: AsJson = False) -> None:
    """Serve the champion before this one again. Repeat it to go further back."""
    registry = open_registry(site)
    from radiofix.flows import promotion

    decision = promotion.rollback(registry, why)
    show({"version": decision.version, "reason": decision.reason}, str(decision), as_json)


def shadow(
    site: SiteName,
    version: Annotated[int | None, typer.Argument(metavar="VERSION", help="Left out, shadowing stops.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a version the challenger. `radiofix status` shows how its answers differ from the champion's."""
    registry = open_registry(site)
    with registry.lock():
        if version is not None:
            registry.locator(version)
        if version is not None or CHALLENGER in registry.aliases():
            registry.set_alias(CHALLENGER, version)
    show({"challenger": version}, f"Version {version} is in shadow." if version else "Nothing is in shadow.", as_json)


def journal(site: SiteName, as_json: AsJson = False) -> None:
    """Show every promotion, refusal, override and rollback, with who, when and why."""
    registry = open_registry(site)
    decisions = load_journal(registry.settings, site, registry.champion()).decisions
    rows = ([d.when, d.who, d.action, d.version, d.reason] for d in decisions)
    show(decisions, table(["when", "who", "action", "version", "why"], rows), as_json)
