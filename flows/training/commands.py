"""The commands that train a model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from radiofix.cli.output import AsJson, Pairs, SiteName, show, table
from radiofix.flows.arguments import (
    Columns,
    Missing,
    MorePaths,
    NoPromote,
    PresetOption,
    Sheets,
    Units,
    VersionNumber,
    check_inputs,
    open_registry,
)
from radiofix.flows.orchestration.prefect_server import use_prefect
from radiofix.flows.readers.hints import parse_hints
from radiofix.options import parse_pairs
from radiofix.settings import Settings
from radiofix.types.upkeep.jobs import Setting

Unlabelled = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", exists=True, help="Scans to learn from, and not to keep; their truth is ignored."),
]


def train(
    site: SiteName,
    paths: MorePaths = None,
    model: Annotated[str | None, typer.Option(help="The method. Left out, the best for what the site has.")] = None,
    pairs: Pairs = None,
    preset: PresetOption = None,
    no_promote: NoPromote = False,
    unlabelled: Unlabelled = None,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    sheet: Sheets = None,
    as_json: AsJson = False,
) -> None:
    """Ingest any PATHs, train on the site's surveys or anchors, and promote the model if the gate passes."""
    check_inputs(site, paths)
    changes, paper = parse_pairs(pairs or ()), preset is not None
    hints = parse_hints(column, missing, unit, sheet)
    from radiofix.models.methods import DEFAULT_METHOD, method_options

    if model or not changes.keys() <= {"seed", "height_m"}:  # the site decides whose setting the height is
        method_options(model or DEFAULT_METHOD, changes, paper)
    from radiofix.flows.training.flow import train_flow

    trained = train_flow(site, paths, model, changes, paper, promote=not no_promote, hints=hints, unlabelled=unlabelled)
    show(trained, str(trained), as_json)


def methods(as_json: AsJson = False) -> None:
    """List the training methods, with the settings that --set changes."""
    from radiofix.models.catalogue import METHODS
    from radiofix.models.methods import load_method

    found = {name: list(_settings_of(load_method(name).Options)) for name in METHODS}
    rows = ([name, " ".join(f"{one.name}={one.default}" for one in settings)] for name, settings in found.items())
    show(found, table(["method", "settings"], rows), as_json)


def rebuild(site: SiteName, version: VersionNumber, as_json: AsJson = False) -> None:
    """Train a version again from its recorded dataset, settings and seed. The copy is registered, not promoted."""
    original = open_registry(site).version(version)
    use_prefect(Settings.load())
    from radiofix.flows.training.flow import rebuild_flow

    copy = rebuild_flow(site, version)
    figures = copy.metrics.known()
    same = all(abs(figures.get(key, float("inf")) - value) < 1e-3 for key, value in original.metrics.items())
    verdict = "has the same figures as" if same else "differs, as it may with other code, cores or hardware, from"
    show({**msgspec.structs.asdict(copy), "same": same}, f"{copy}\nIt {verdict} version {version}.", as_json)


def _settings_of(options: type[msgspec.Struct]) -> Iterator[Setting]:
    for field in msgspec.inspect.type_info(options).fields:  # type: ignore[attr-defined]
        choices = [str(value) for value in getattr(field.type, "values", ())]
        kind = "choice" if choices else type(field.type).__name__.removesuffix("Type").lower()
        default = field.default if isinstance(field.default, str) else msgspec.json.encode(field.default).decode()
        yield Setting(field.name, default, kind, choices or None)
