"""The commands that train a model and decide which version is served."""

from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from radiofix.cli.output import AsJson, Pairs, SiteName, show, table
from radiofix.flows.arguments import (
    Columns,
    Missing,
    MorePaths,
    NoPromote,
    PresetOption,
    Units,
    VersionNumber,
    Why,
    check_inputs,
    open_registry,
)
from radiofix.flows.readers.hints import parse_hints
from radiofix.options import parse_pairs
from radiofix.runtime.frameworks import CHALLENGER
from radiofix.store.journal import load_journal

if TYPE_CHECKING:
    pass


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
    from radiofix.flows.training.flow import train_flow

    trained = train_flow(site, paths, model, changes, paper, promote=not no_promote, hints=hints)
    show(trained, str(trained), as_json)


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
    from radiofix.flows.training import promotion

    decision = promotion.promote(registry, version, force, why)
    show({"version": version, "promoted": decision.promoted, "reason": decision.reason}, str(decision), as_json)
    raise typer.Exit(0 if decision.promoted else 1)


def rollback(site: SiteName, why: Why = "", as_json: AsJson = False) -> None:
    """Serve the champion before this one again. Repeat it to go further back."""
    registry = open_registry(site)
    from radiofix.flows.training import promotion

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


def rebuild(site: SiteName, version: VersionNumber, as_json: AsJson = False) -> None:
    """Train a version again from its recorded dataset, settings and seed. The copy is registered, not promoted."""
    original = open_registry(site).version(version)
    from radiofix.flows.training.flow import rebuild_flow

    copy = rebuild_flow(site, version)
    figures = copy.metrics.known()
    same = all(abs(figures.get(key, float("inf")) - value) < 1e-3 for key, value in original.metrics.items())
    verdict = "has the same figures as" if same else "differs, as it may with other code, cores or hardware, from"
    show({**msgspec.structs.asdict(copy), "same": same}, f"{copy}\nIt {verdict} version {version}.", as_json)
