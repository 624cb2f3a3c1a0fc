"""The commands that list a site's versions, and decide which of them is served."""

from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.errors import RefusedError
from radiofix.flows.arguments import NoPromote, VersionNumber, Why, open_registry
from radiofix.flows.upkeep.site_commands import note_near_match
from radiofix.flows.versions import promotion
from radiofix.progress import note
from radiofix.registry.versions import on_todays_tracks
from radiofix.runtime.frameworks import CHALLENGER
from radiofix.settings import Settings

Expected = Annotated[
    int | None,
    typer.Option("--expect", metavar="VERSION", min=0, help="Refuse unless this is the champion; 0 for none."),
]
FIGURES = ("mean_m", "median_m", "p95_m", "floor_accuracy", "zone_accuracy")


def models(
    site: SiteName,
    rejudge: Annotated[bool, typer.Option("--rejudge", help="First run each on today's gate tracks.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a site's versions, with their aliases and their figures on the gate tracks."""
    registry = open_registry(site)
    versions = on_todays_tracks(registry.settings, site, registry.versions())
    if rejudge:
        from radiofix.flows.versions.gate import compare_version

        for version in versions:
            try:
                if not version.comparable:
                    compare_version(registry, version.version)
            except RefusedError as error:
                note(f"Version {version.version} is not judged. {error}")
        versions = on_todays_tracks(registry.settings, site, registry.versions())
    figures = [name for name in FIGURES if any(name in version.metrics for version in versions)]
    rows = [
        [
            f"{v.version}{'' if v.comparable else '*'}",
            v.model or None,
            *map(v.metrics.get, figures),
            v.dataset,
            " ".join(v.aliases),
        ]
        for v in versions
    ]
    lines = [table(["version", "model", *figures, "dataset", "aliases"], rows)]
    if not all(version.comparable for version in versions):
        lines.append(f"* Not on today's gate tracks, so not to be compared. Run `radiofix models {site} --rejudge`.")
    if registry.settings.mlflow_url:
        lines.append(f"In MLflow, they are the versions of {registry.name}.")
    show(versions, "\n".join(lines) if versions else f"No versions yet. Run `radiofix train {site}`.", as_json)


def promote(
    site: SiteName,
    version: VersionNumber,
    force: Annotated[bool, typer.Option("--force", help="Skip the gate.")] = False,
    expected: Expected = None,
    why: Why = "",
    as_json: AsJson = False,
) -> None:
    """Make a version the champion, unless it is worse than the champion on the gate tracks."""
    decision = promotion.promote(open_registry(site), version, force, why, expected)
    show({"version": version, "promoted": decision.promoted, "reason": decision.reason}, str(decision), as_json)
    raise typer.Exit(0 if decision.promoted else 1)


def rollback(
    site: SiteName,
    expected: Expected = None,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="Refuse unless it goes back to this one.")] = None,
    why: Why = "",
    as_json: AsJson = False,
) -> None:
    """Serve the champion before this one again. Repeat it to go further back."""
    decision = promotion.rollback(open_registry(site), why, expected, to)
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


def canary(
    site: SiteName,
    version: Annotated[int | None, typer.Argument(metavar="VERSION", help="Left out, show how it is doing.")] = None,
    share: Annotated[float, typer.Option(min=0, max=1, help="The share of devices that get it, such as 0.1.")] = 0.0,
    devices: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Devices that get it; repeatable.")
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Give every device the champion again.")] = False,
    why: Why = "",
    as_json: AsJson = False,
) -> None:
    """Serve a version to some of the devices. It is ended by itself if it proves clearly worse than the champion."""
    names = [name.strip() for listed in devices or () for name in listed.split(",") if name.strip()]
    if (share or names) and (stop or version is None):
        raise typer.BadParameter("--share and --devices need a VERSION, and do not go with --stop.")
    registry, report = open_registry(site), None
    if stop:
        ended = promotion.end_canary(registry, why, version)
        text = ended.reason if ended else "There was no such canary."
    elif version is not None:
        text = promotion.start_canary(registry, version, share, names).reason
    elif running := registry.config.canary:
        from radiofix.flows.upkeep.canary import judge_canary

        report = judge_canary(registry)
        text = str(report or f"Version {running.version} is the canary. There are no recent scans to judge it on.")
    else:
        text = f"{site} has no canary."
    show({"canary": registry.config.canary, "report": report}, text, as_json)


def journal(site: SiteName, as_json: AsJson = False) -> None:
    """Show every change of the served version, every refusal and every scheduled run, with who, when and why."""
    decisions = promotion.journal_of(open_registry(site)).decisions
    rows = ([d.when, d.who, d.action, d.version, d.reason] for d in decisions)
    show(decisions, table(["when", "who", "action", "version", "why"], rows), as_json)


def export_model(
    site: SiteName,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The .zip file to write.", dir_okay=False)],
    version: Annotated[int | None, typer.Argument(metavar="VERSION", help="Left out, the champion.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a version as one file, for another installation or for a phone or robot."""
    registry = open_registry(site)
    from radiofix.flows.versions.transfer import export_version

    number = export_version(registry, version, out)
    show({"version": number, "out": out}, f"Wrote version {number} to {out}.", as_json)


def import_model(
    site: SiteName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `export-model` wrote.", dir_okay=False)],
    no_promote: NoPromote = False,
    as_json: AsJson = False,
) -> None:
    """Register a version from another installation, and promote it if this site's gate passes."""
    from radiofix.flows.versions.transfer import import_version

    settings = Settings.load()
    note_near_match(settings, site)
    decision = import_version(settings, site, file, not no_promote)
    show(
        {"version": decision.version, "promoted": decision.promoted, "reason": decision.reason}, str(decision), as_json
    )
