"""The commands for experiments."""

import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from radiofix.cli import PLAIN
from radiofix.cli.output import AsJson, Pairs, SiteName, show, table
from radiofix.flows.arguments import MorePaths, NoPromote, PresetOption, ReportFile, check_inputs
from radiofix.flows.studies.fetching import GITHUB, SOURCES, fetch
from radiofix.models.methods import METHODS, method_options
from radiofix.options import parse_pairs
from radiofix.settings import Settings
from radiofix.store.files import replacing
from radiofix.store.sites import load_site

Test = Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Report on these files, not the gate tracks.")]
QUICK_EPOCHS = 1
ROOM_FRAMES, QUICK_ROOM_FRAMES = 200, 20  # in each cell; the first is the paper's

data = typer.Typer(name="data", help="Download the public surveys.", no_args_is_help=True, **PLAIN)


class Paper(StrEnum):
    WIFI = "wifi"
    BLE = "ble"


def compare(
    site: SiteName,
    paths: MorePaths = None,
    model: Annotated[list[str] | None, typer.Option(help="A method to include; repeatable.  [default: all]")] = None,
    test: Test = None,
    pairs: Pairs = None,
    as_json: AsJson = False,
) -> None:
    """Train and register several methods on the site's split, and print one table. None is promoted."""
    check_inputs(site, paths, test)
    from radiofix.flows.studies.comparing import compare_flow, options_of_each

    methods = [name.strip() for names in model or METHODS for name in names.split(",")]
    changes = parse_pairs(pairs or ())
    options_of_each(methods, changes)
    rows = compare_flow(site, paths or [], methods, changes, test or [])
    figures = [
        name
        for name in ("mean_m", "median_m", "p95_m", "floor_accuracy", "zone_accuracy")
        if name in rows[0].metrics.known()
    ]
    cells = (
        [
            r.model,
            r.version,
            r.validation.error,
            *map(r.metrics.known().get, figures),
            r.training_s,
            r.latency_ms,
            r.size_mb,
        ]
        for r in rows
    )
    text = table(["model", "version", "validation", *figures, "training_s", "latency_ms", "size_mb"], cells)
    show(
        rows,
        f"{text}\nRanked by validation error. The other errors are on the {'test files' if test else 'gate tracks'}.",
        as_json,
    )


def tune(
    site: SiteName,
    paths: MorePaths = None,
    model: Annotated[str | None, typer.Option(help="The method. Left out, the best for the survey.")] = None,
    minutes: Annotated[float, typer.Option(min=0, help="The time budget.")] = 30,
    trials: Annotated[int, typer.Option(min=1, help="Stop after this many trials.")] = 200,
    pairs: Pairs = None,
    no_promote: NoPromote = False,
    as_json: AsJson = False,
) -> None:
    """Search a method's settings with Optuna, then register the best and put it to the gate. --set fixes a key."""
    check_inputs(site, paths)
    fixed = parse_pairs(pairs or ())
    if model:
        method_options(model, fixed)
    from radiofix.flows.studies.tuning import tune_flow

    tuned = tune_flow(site, paths or [], model, fixed, minutes * 60, trials, promote=not no_promote)
    show(tuned, str(tuned), as_json)


def anchors(
    site: SiteName,
    model: Annotated[str, typer.Option(help="The method to train with fewer anchors.")] = "wknn",
    pairs: Pairs = None,
    out: ReportFile = None,
    as_json: AsJson = False,
) -> None:
    """Show each anchor's coverage and log-distance fit, what fewer anchors would cost, and where to add one."""
    settings = Settings.load()
    successors = load_site(settings, site).successors
    from radiofix.flows.datasets.manifests import current_dataset, load_splits
    from radiofix.flows.studies.anchors import anchors_page, study_anchors

    options = method_options(model, parse_pairs(pairs or ()))
    splits = load_splits(settings, site, current_dataset(settings, site), successors, weigh=False)
    study = study_anchors(splits, model, options)
    if out:
        with replacing(out) as draft:
            draft.write_text(anchors_page(site, study, splits.train), encoding="utf-8")
    show(study, str(study), as_json)


def reproduce(
    paper: Paper,
    paths: MorePaths = None,
    test: Test = None,
    quick: Annotated[bool, typer.Option("--quick", help="One seed and one epoch: a trial run, not a result.")] = False,
    seeds: Annotated[int, typer.Option(min=1, help="For the headline rows.")] = 3,
    epochs: Annotated[int | None, typer.Option(min=1, help="Of every network.")] = None,
    preset: PresetOption = None,
    as_json: AsJson = False,
) -> None:
    """Run a paper's comparisons and ablations. After an interruption, the same command carries on.

    Without PATHs, `wifi` downloads wifi220, and `ble` simulates the paper's room.
    """
    from radiofix.flows.orchestration.prefect_server import use_prefect
    from radiofix.flows.readers import find_files

    find_files([*(paths or ()), *(test or ())])
    use_prefect(Settings.load())
    survey = "/".join(paths[0].parts[-2:]) if paths else "wifi220"
    title = f"The {'WiFi' if paper == Paper.WIFI else 'BLE'} paper on {survey}"
    with tempfile.TemporaryDirectory() as scratch:
        if not paths and paper == Paper.WIFI:
            folder = fetch("wifi220", Settings.load().folder("data"))
            paths, test = [folder / "train"], test or [folder / "val"]
        elif not paths:
            from radiofix.simulation.room import write_room

            title = "The BLE paper in its room, simulated"
            stays, walks = write_room(Path(scratch), QUICK_ROOM_FRAMES if quick else ROOM_FRAMES)
            paths, test = [stays], test or [walks]
        from radiofix.flows.studies.outcomes import as_text
        from radiofix.flows.studies.reproducing import Reproduction, reproduce_flow

        seeds, epochs = (1, epochs or QUICK_EPOCHS) if quick else (seeds, epochs)
        done = reproduce_flow(
            Reproduction(paper, title, paths, test or [], seeds, epochs, preset is not None, not quick)
        )
    tables = {name: [row.summary() for row in rows] for name, rows in done.tables.items()}
    text = (
        f"{as_text(title, done.tables)}\n\nRan {done.ran} trials; {done.resumed} were already done. See {done.report}."
    )
    show({"title": title, **vars(done), "tables": tables}, text, as_json)


@data.command("fetch")
def fetch_survey(
    name: Annotated[str, typer.Argument(metavar="NAME", help=", ".join(SOURCES))],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="The survey becomes FOLDER/NAME.")] = Path(),
    mirror: Annotated[
        str, typer.Option(envvar="RADIOFIX_DATA_MIRROR", help="A server laid out like GitHub's.")
    ] = GITHUB,
    as_json: AsJson = False,
) -> None:
    """Download a public survey at its pinned commit, and verify its checksum."""
    folder = fetch(name, out, mirror)
    show({"path": folder, "credit": SOURCES[name].credit}, f"{folder} holds data by {SOURCES[name].credit}.", as_json)


@data.command("list")
def list_surveys(as_json: AsJson = False) -> None:
    """Show the surveys that can be fetched."""
    rows = ((name, " ".join(source.folders), source.credit) for name, source in SOURCES.items())
    show(msgspec.to_builtins(SOURCES), table(["name", "folders", "credit"], rows), as_json)
