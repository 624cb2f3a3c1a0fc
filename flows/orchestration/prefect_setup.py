"""Prefect, set up for this home. Import `flow` and `step` from here, since Prefect reads its settings on import."""

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from radiofix.errors import RadiofixError
from radiofix.flows.orchestration.prefect_server import use_prefect
from radiofix.runtime.outages import PASSING
from radiofix.settings import Settings

_wait_for_server = use_prefect(Settings.load())  # a temporary server starts while Prefect is imported

from prefect import flow, task  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402
from prefect.utilities.annotations import quote  # noqa: E402

_wait_for_server()

__all__ = ["flow", "step", "task"]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def step(
    name: str, function: Callable[Arguments, Result], retry_waits_s: Sequence[float] = ()
) -> Callable[Arguments, Result]:
    """A plain function as a task. Its arguments are neither hashed nor searched, as they hold whole surveys.

    It is tried again after each of the waits, unless the fault is one that only a person can mend.
    """

    @task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(retry_waits_s),
        retry_delay_seconds=list(retry_waits_s) or None,
        retry_condition_fn=lambda _task, _run, state: (
            isinstance(state.data, PASSING) or not isinstance(state.data, RadiofixError)
        ),
    )
    def run(call: Any) -> Result:
        return call()  # Prefect has taken it out of the quote

    return lambda *args, **kwargs: run(quote(lambda: function(*args, **kwargs)))
