"""Moving @champion forward and back. Each move holds the site's lock, and goes into its journal."""

import time
from collections.abc import Sequence

import msgspec

from radiofix.errors import InputError, RefusedError
from radiofix.flows.training.registry import Registry
from radiofix.registry.audit import alias_lock, record_outside_change
from radiofix.runtime.frameworks import CHALLENGER, CHAMPION
from radiofix.store.journal import Action, Decision, Journal, load_journal, record_decision
from radiofix.store.sites import change_site
from radiofix.types.sites import Canary


def promote(
    registry: Registry, version: int, force: bool = False, why: str = "", expected: int | None = None
) -> Decision:
    """A person's request. It is also how a version that waits for approval gets it."""
    with registry.lock():
        _expect(registry, expected)
        registry.locator(version)  # even by force, only a version that loads
        action: Action
        action, reason = ("forced", "The gate was skipped.") if force else _judge(registry, version)
        _expect(registry, expected)  # the gate takes a while, and MLflow's UI knows nothing of our lock
        return _record(registry, Decision(action, version, f"{why} {reason}".strip()))


def offer(registry: Registry, version: int, wanted: bool = True, who: str | None = None) -> Decision:
    """What follows training. A version that is not promoted becomes the challenger."""
    from radiofix.flows.training.recipes import made_from, recipe_of  # `models` and `journal` need none of that

    with registry.lock():
        _, rolled_back = journal_of(registry).replay()
        twins = made_from(registry, recipe_of(registry, registry.version(version))) if rolled_back else []
        twin = next((other for other in twins if other in rolled_back), None)
        action: Action
        if not wanted:
            action, reason = "held", "It was registered without being put forward."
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


def rollback(registry: Registry, why: str = "", expected: int | None = None, to: int | None = None) -> Decision:
    with registry.lock():
        _expect(registry, expected)
        journal = journal_of(registry)
        line, _ = journal.replay()
        champion = line[-1] if line else registry.version(None).version  # it may have been deleted in MLflow
        others = {version.version for version in registry.versions()} - {champion}
        if (earlier := journal.before(others)) is None:
            raise RefusedError(f"{registry.site!r} had no champion before version {champion} to roll back to.")
        if to not in (None, earlier):
            raise RefusedError(f"A rollback would now serve version {earlier}, and not {to}. Nothing is changed.")
        registry.locator(earlier)
        return _record(registry, Decision("rolled back", earlier, f"{why} Version {champion} is rolled back.".strip()))


def start_canary(registry: Registry, version: int, share: float, devices: Sequence[str]) -> Decision:
    """In the place of any other. It needs no gate, since it is the way to try a version that is in doubt."""
    if not (share or devices):
        raise InputError("A canary needs a share of the devices, or some devices by name.")
    with registry.lock():
        registry.locator(version)
        if registry.version(None).version == version:
            raise RefusedError(f"Version {version} is the champion, so every device has it already.")
        if (running := registry.config.canary) and running.version != version:
            end_canary(registry, f"Version {version} takes its place.")
        canary = Canary(version, share, tuple(dict.fromkeys(devices)), time.time())
        change_site(registry.settings, registry.site, lambda site: msgspec.structs.replace(site, canary=canary))
        # The journal outlasts the erasure of a device, so it counts them and names none.
        takers = {f"{100 * share:g}% of devices": share, f"{len(canary.devices)} chosen by name": canary.devices}
        whom = " and ".join(text for text, given in takers.items() if given)
        decision = Decision("canary started", version, f"Version {version} is served to {whom}.")
        record_decision(registry.settings, registry.site, decision)
        return decision


def end_canary(registry: Registry, why: str, version: int | None = None, who: str | None = None) -> Decision | None:
    """Given a `version`, only if that is still the canary. None if there was nothing to end."""
    with registry.lock():
        if (canary := registry.config.canary) is None or version not in (None, canary.version):
            return None
        change_site(registry.settings, registry.site, lambda site: msgspec.structs.replace(site, canary=None))
        decision = Decision(
            "canary ended", canary.version, f"Version {canary.version} is no longer a canary. {why}".strip()
        )
        record_decision(registry.settings, registry.site, msgspec.structs.replace(decision, who=who or decision.who))
        return decision


def journal_of(registry: Registry) -> Journal:
    return load_journal(registry.settings, registry.site, registry.champion())


def _expect(registry: Registry, expected: int | None) -> None:
    """0 stands for no champion, and None for any."""
    if expected is not None and (champion := registry.champion() or 0) != expected:
        now, then = (f"version {number}" if number else "none" for number in (champion, expected))
        raise RefusedError(f"The champion has changed: it is {now}, and not {then}. Nothing is changed.")


def _judge(registry: Registry, version: int) -> tuple[Action, str]:
    from radiofix.flows.versions.gate import run_gate  # a rollback should not wait for pandas

    champion = registry.champion()
    if champion == version:
        return "promoted", "It already was."
    findings = run_gate(registry, version, champion)
    if failed := [finding.text for finding in findings if not finding.passed]:
        beside = f" beside version {champion}" if champion else ""
        return "refused", " ".join([f"The gate refused it{beside}.", *failed])
    return "promoted", " ".join(finding.text for finding in findings)


def _record(registry: Registry, decision: Decision) -> Decision:
    with alias_lock(registry.settings, registry.site):
        record_outside_change(registry.settings, registry.reader, registry.site)
        if decision.promoted:
            registry.set_alias(CHAMPION, decision.version)
        record_decision(registry.settings, registry.site, decision)
    if decision.promoted:
        if registry.aliases().get(CHALLENGER) == decision.version:
            registry.set_alias(CHALLENGER, None)
        end_canary(registry, "Every device now has it.", decision.version, decision.who)
    return decision
