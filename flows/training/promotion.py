"""Moving @champion forward and back. Each move holds the site's lock, and goes into its journal."""

import msgspec

from radiofix.errors import RefusedError
from radiofix.flows.training.gate import run_gate
from radiofix.flows.training.registry import Registry
from radiofix.runtime.frameworks import CHALLENGER, CHAMPION
from radiofix.store.journal import Action, Decision, Journal, load_journal, save_journal


def promote(registry: Registry, version: int, force: bool = False, why: str = "") -> Decision:
    """A person's request. It is also how a version that waits for approval gets it."""
    with registry.lock():
        registry.locator(version)  # even by force, only a version that loads
        action: Action
        action, reason = ("forced", "The gate was skipped.") if force else _judge(registry, version)
        return _record(registry, Decision(action, version, f"{why} {reason}".strip()))


def offer(registry: Registry, version: int, wanted: bool = True, who: str | None = None) -> Decision:
    """What follows training. A version that is not promoted becomes the challenger."""
    with registry.lock():
        _, rolled_back = journal_of(registry).replay()
        recipes = {found.version: found.recipe for found in registry.versions()}
        twin = next((other for other in rolled_back if recipes.get(other) == recipes[version]), None)
        action: Action
        if not wanted:
            action, reason = "held", "It was registered with --no-promote."
        elif twin is not None:
            action, reason = "held", f"It has the data and settings of version {twin}, which was rolled back."
        else:
            action, reason = _judge(registry, version)
            if action == "promoted" and registry.config.promotion == "approval":
                approve = f"It passed the gate, and waits for `radiofix promote {registry.site} {version}`."
                action, reason = "held", f"{approve} {reason}"
        decision = Decision(action, version, reason)
        if not decision.promoted:
            registry.set_alias(CHALLENGER, version)
        return _record(registry, msgspec.structs.replace(decision, who=who or decision.who))


def rollback(registry: Registry, why: str = "") -> Decision:
    with registry.lock():
        champion = registry.version(None).version
        others = {version.version for version in registry.versions()} - {champion}
        if (earlier := journal_of(registry).before(others)) is None:
            raise RefusedError(f"{registry.site!r} had no champion before version {champion} to roll back to.")
        registry.locator(earlier)
        return _record(registry, Decision("rolled back", earlier, f"{why} Version {champion} is rolled back.".strip()))


def journal_of(registry: Registry) -> Journal:
    return load_journal(registry.settings, registry.site, registry.champion())


def _judge(registry: Registry, version: int) -> tuple[Action, str]:
    champion = registry.champion()
    if champion == version:
        return "promoted", "It already was."
    findings = run_gate(registry, version, champion)
    if failed := [finding.text for finding in findings if not finding.passed]:
        return "refused", " ".join(
            [f"The gate refused it{f' beside version {champion}' if champion else ''}.", *failed]
        )
    return "promoted", " ".join(finding.text for finding in findings)


def _record(registry: Registry, decision: Decision) -> Decision:
    journal = journal_of(registry)
    if decision.promoted:
        registry.set_alias(CHAMPION, decision.version)
        if registry.aliases().get(CHALLENGER) == decision.version:
            registry.set_alias(CHALLENGER, None)
    save_journal(registry.settings, registry.site, journal.plus(decision))
    return decision
