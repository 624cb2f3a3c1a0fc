"""What schedules run: train if anything changed, and put the result to the gate."""

import msgspec
import prefect
from prefect.states import Completed, Failed, State

from radiofix.errors import RadiofixError
from radiofix.flows.orchestration.prefect_setup import flow, step
from radiofix.flows.orchestration.reporting import reporting
from radiofix.flows.training.flow import Trainer, training_alone
from radiofix.flows.training.recipes import made_from, recipe_of
from radiofix.flows.training.registry import Registry
from radiofix.flows.versions import promotion
from radiofix.models.catalogue import FROM_ANCHORS
from radiofix.models.methods import method_options
from radiofix.runtime.alerts import Alert, send_alerts
from radiofix.runtime.outages import outage_behind
from radiofix.scheduler.deployments import RETRAIN_FLOW
from radiofix.scheduler.runs import SCHEDULE
from radiofix.settings import Settings
from radiofix.store.journal import Decision, acting, record_decision
from radiofix.store.sites import load_site

GATE_ACTIONS = ("promoted", "forced", "refused", "held")
RETRY_WAITS_S = [10.0, 120.0]  # for a locked database or a restarting server


class Retrained(msgspec.Struct, frozen=True):
    trained: bool
    version: int
    promoted: bool
    reason: str
    notes: tuple[str, ...] = ()  # of uploads that were refused, or have to wait

    def __str__(self) -> str:
        return "\n".join([self.reason, *self.notes])


@prefect.flow(name=RETRAIN_FLOW, flow_run_name="retrain-{site}", persist_result=False)
def retrain_flow(site: str, method: str | None = None, changes: dict[str, str] | None = None) -> State:
    """The flow of a site's deployment. Its final state's message is the outcome, or the cause of its failure."""
    try:
        with reporting():
            outcome = _retrain_and_tell(site, method, changes)
    except RadiofixError as error:
        return Failed(message=str(error))
    if not outcome.trained:
        record_decision(Settings.load(), site, Decision("unchanged", outcome.version, str(outcome), SCHEDULE))
    return Completed(message=str(outcome))


@flow(name=RETRAIN_FLOW, flow_run_name="retrain-{site}")
def retrain(site: str, method: str | None = None, changes: dict[str, str] | None = None) -> Retrained:
    """The same at once, for a command, a job or a caller's own flow."""
    return _retrain_and_tell(site, method, changes)


def _retrain_and_tell(site: str, method: str | None, changes: dict[str, str] | None) -> Retrained:
    settings, who = Settings.load(), acting.get() or SCHEDULE
    load_site(settings, site)
    with training_alone(settings, site):  # a second run waits, and then finds that nothing has changed
        try:
            outcome = step("retrain", _retrain, RETRY_WAITS_S)(site, method, changes or {}, who)
        except Exception as error:
            known = error if isinstance(error, RadiofixError) else outage_behind(error)
            cause = str(known) if known else repr(error)
            record_decision(settings, site, Decision("failed", None, cause, who))
            send_alerts(settings, load_site(settings, site), Alert(site, "retraining failed", f"{site}: {cause}"))
            raise known or error from None
    if outcome.trained:
        send_alerts(settings, load_site(settings, site), Alert(site, "retrained", f"{site}: {outcome}"))
    return outcome


def _retrain(site: str, method: str | None, changes: dict[str, str], who: str) -> Retrained:
    trainer = Trainer.for_site(site)
    registry = trainer.registry
    method, base = _starting_point(trainer, method)
    trainer.follow_drift()
    recipe = trainer.recipe(method, method_options(method, {**base, **changes}))
    made = made_from(registry, recipe)
    if not made:
        trained = trainer.offer(trainer.train(method, recipe.options), who=who)
        return Retrained(True, trained.version, trained.promoted, trained.reason, trained.notes)
    champion = registry.champion()
    version = champion if champion in made else made[-1]
    if version == champion or _judged_since(registry, made, trainer.dataset.created_s):
        return Retrained(
            False, version, False, f"Nothing has changed since version {version} was trained.", trainer.notes
        )
    # Its run ended before the gate, or an exclusion has brought back the data that it was trained on.
    decision = promotion.offer(registry, version, who=who)
    return Retrained(True, version, decision.promoted, str(decision), trainer.notes)


def _judged_since(registry: Registry, versions: list[int], since_s: float) -> bool:
    decisions = promotion.journal_of(registry).decisions
    return any(one.version in versions and one.action in GATE_ACTIONS and one.time_s > since_s for one in decisions)


def _starting_point(trainer: Trainer, method: str | None) -> tuple[str, dict[str, object]]:
    """The champion's method and settings, unless the schedule names a method of its own.

    A site that started from its anchors moves on to the default method once enough of it is surveyed.
    """
    registry = trainer.registry
    if method or registry.champion() is None:
        return method or trainer.sources.fitting_method(), {}
    recipe = recipe_of(registry, registry.version(None))
    if recipe.method == FROM_ANCHORS and (fitting := trainer.sources.fitting_method()) != FROM_ANCHORS:
        return fitting, {}
    return recipe.method, recipe.settings
