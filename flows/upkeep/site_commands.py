"""The `radiofix site` commands that also change what MLflow and Prefect hold."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.locks import lock
from radiofix.errors import InputError, RefusedError
from radiofix.progress import note
from radiofix.settings import Settings
from radiofix.store.evidence import SurveyMap, load_evidence
from radiofix.store.files import remove_files
from radiofix.store.renaming import remove_site, rename_site
from radiofix.store.sites import change_site, load_site, near_match, site_exists
from radiofix.types.scans import anchor_id
from radiofix.types.sites import Site

if TYPE_CHECKING:
    from radiofix.flows.training.registry import Registry


def rename(old: SiteName, new: Annotated[str, typer.Argument(metavar="NEW")], as_json: AsJson = False) -> None:
    """Give a site another name, with its data, versions, tokens and schedule."""
    settings = Settings.load()
    load_site(settings, old)
    if site_exists(settings, new):
        raise RefusedError(f"There is already a site {new!r}.")
    from radiofix.flows.orchestration.schedules import find_schedule, open_deployments

    with _at_rest(settings, old) as registry:
        has_schedule = find_schedule(old) is not None  # first: it fails if Prefect is away
        registry.rename(new)
        if has_schedule:
            with open_deployments() as deployments:
                deployments.move_schedule(old, deployments, new)
        rename_site(settings, old, new)
    remove_files(settings.home / "served" / old)
    text = f"{old} is now {new}. Its tokens go on working; change the name wherever a client or a collector sends it."
    show({"site": new, "was": old}, text, as_json)


def remove(
    name: SiteName,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm it. This cannot be undone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove a site with its surveys, scans, versions, runs, tokens and schedule."""
    settings = Settings.load()
    load_site(settings, name)
    if not yes:
        raise RefusedError(f"This removes {name} with all its surveys, scans and models, for good. Add --yes to go on.")
    from radiofix.flows.orchestration.schedules import find_schedule, remove_schedule

    with _at_rest(settings, name) as registry:  # the site itself goes last, so after a failure this can be run again
        if find_schedule(name):
            remove_schedule(name)
        registry.remove()
        remove_site(settings, name)
    remove_files(settings.home / "served" / name)
    show({"removed": name}, f"Removed {name}.", as_json)


def replace_anchor(name: SiteName, old: str, new: str, as_json: AsJson = False) -> None:
    """Count the anchor NEW as OLD, whose place it took, from now on and without retraining. NEW NEW undoes it."""
    from radiofix.flows.training.registry import Registry
    from radiofix.flows.versions.successors import known_anchors, teach_versions

    settings, old, new = Settings.load(), anchor_id(old), anchor_id(new)
    registry = Registry(settings, name)

    def replaced(found: Site) -> Site:
        successors = {later: first for later, first in found.successors.items() if later != new}
        if old != new:
            if new in successors.values():
                raise InputError(f"{new} has itself been replaced, so it cannot take the place of {old}.")
            successors[new] = successors.get(old, old)
        return msgspec.structs.replace(found, successors=successors)

    with registry.lock():
        surveyed = {anchor.name for anchor in (load_evidence(settings, name, SurveyMap) or SurveyMap()).anchors}
        if old != new and old not in {*surveyed, *registry.config.successors} and old not in known_anchors(registry):
            raise InputError(f"No model of {name} knows the anchor {old}. Give the old id first, and then the new.")
        teach_versions(registry, new, replaced(registry.config).successors.get(new))
        successors = change_site(settings, name, replaced).successors
    show(successors, table(["anchor", "counts as"], successors.items()), as_json)


def note_near_match(settings: Settings, site: str) -> None:
    """For a command that is about to make a site of a name that may be mistyped."""
    if not site_exists(settings, site) and (other := near_match(settings, site)):
        note(f"{site!r} is a new site. Did you mean {other!r}? If so, `radiofix site remove {site} --yes` undoes this.")


@contextmanager
def _at_rest(settings: Settings, site: str) -> Iterator["Registry"]:
    """While the block lasts, nothing trains, promotes or prunes."""
    from radiofix.flows.training.registry import Registry
    from radiofix.registry.audit import alias_lock
    from radiofix.scheduler.runs import training_lock

    registry = Registry(settings, site)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock(settings, training_lock(site), timeout_s=1))
        except TimeoutError:
            raise RefusedError(f"{site} is training. Wait for that to end, or cancel it in Prefect.") from None
        for held in (lock(settings, "pruning"), registry.lock(), alias_lock(settings, site)):
            stack.enter_context(held)
        yield registry
