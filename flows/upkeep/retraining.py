"""The flow that schedules run: train if anything changed, and put the result to the gate."""

import msgspec

from radiofix.db.locks import lock
from radiofix.errors import RadiofixError
from radiofix.flows.orchestration.prefect_setup import flow, step
from radiofix.flows.training import promotion
from radiofix.flows.training.flow import Trainer
from radiofix.flows.training.recipes import recipe_of
from radiofix.flows.training.registry import Registry
from radiofix.flows.upkeep.alerts import Alert, send_alerts
from radiofix.models.methods import DEFAULT_METHOD, method_options
from radiofix.settings import Settings
from radiofix.store.journal import acting
from radiofix.store.sites import load_site

WHO = "schedule"
RETRY_WAITS_S = [10.0, 120.0]  # for a locked database or a restarting server


class Retrained(msgspec.Struct, frozen=True):
    trained: bool
    version: int
    promoted: bool
    reason: str


@flow(name="retrain", flow_run_name="retrain-{site}", persist_result=False, log_prints=True)
def retrain_flow(site: str, method: str | None = None, changes: dict[str, str] | None = None) -> Retrained:
    settings = Settings.load()
    # The system frees the lock of a run that crashes. A second run waits, and then finds that nothing has changed.
    with lock(settings, f"retrain-{site}"):
        try:
            outcome = step("retrain", _retrain, RETRY_WAITS_S)(site, method, changes or {})
        except Exception as error:
            cause = str(error) if isinstance(error, RadiofixError) else repr(error)
            send_alerts(settings, load_site(settings, site), Alert(site, "retraining failed", f"{site}: {cause}"))
            raise
    print(outcome.reason)
    if outcome.trained:
        send_alerts(settings, load_site(settings, site), Alert(site, "retrained", f"{site}: {outcome.reason}"))
    return outcome


def _retrain(site: str, method: str | None, changes: dict[str, str]) -> Retrained:
    trainer = Trainer.for_site(site)
    registry, who = trainer.registry, acting.get() or WHO
    method, base = _starting_point(registry, method)
    recipe = trainer.recipe(method, method_options(method, {**base, **changes}))
    made = [version.version for version in registry.versions() if version.recipe == recipe.digest]
    if not made:
        trained = trainer.offer(trainer.train(method, recipe.options), who=who)
        return Retrained(True, trained.version, trained.promoted, trained.reason)
    if any(decision.version in made for decision in promotion.journal_of(registry).decisions):
        return Retrained(False, made[-1], False, f"Nothing has changed since version {made[-1]} was trained.")
    decision = promotion.offer(registry, made[-1], who=who)  # its run ended between registering it and the gate
    return Retrained(True, made[-1], decision.promoted, str(decision))


def _starting_point(registry: Registry, method: str | None) -> tuple[str, dict[str, object]]:
    """The champion's method and settings, unless the schedule names a method of its own."""
    if method or registry.champion() is None:
        return method or DEFAULT_METHOD, {}
    recipe = recipe_of(registry, registry.version(None))
    return recipe.method, recipe.settings
