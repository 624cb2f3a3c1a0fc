"""Plain functions as Prefect flows and tasks. Importing this changes nothing, and does not import Prefect."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from radiofix.errors import RadiofixError
from radiofix.flows.orchestration.prefect_server import prefect_url
from radiofix.runtime.frameworks import prefect_sign_in, running_prefect
from radiofix.runtime.outages import PASSING
from radiofix.scheduler.offline_runs import recording
from radiofix.settings import Settings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def flow(
    name: str, flow_run_name: str | None = None, **options: Any
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Inside a Prefect run, ours or a caller's, the function is a subflow. Outside, it is a run on our server.

    Starting a server takes longer than a small training. So if none is running, the function simply runs, and the
    next server is told of it.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            settings = Settings.load()
            run_name = (flow_run_name or name).format(**inspect.signature(function).bind(*args, **kwargs).arguments)
            if not (in_prefect_run() or running_prefect(settings) or settings.dask):
                with recording(settings, name, run_name):
                    return function(*args, **kwargs)
            import prefect
            from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

            as_flow = prefect.flow(name=name, flow_run_name=run_name, **{"persist_result": False, **options})(function)
            if in_prefect_run():
                return as_flow(*args, **kwargs)
            url, sign_in = prefect_url(settings), prefect_sign_in(settings)
            with temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: sign_in}):
                return as_flow(*args, **kwargs)

        return run

    return decorate


def step(
    name: str, function: Callable[Arguments, Result], retry_waits_s: Sequence[float] = ()
) -> Callable[Arguments, Result]:
    """In a Prefect run, the function as a task. Its arguments are neither hashed nor searched: they hold whole surveys.

    The task is tried again after each of the waits, unless the fault is one that only a person can mend.
    """
    if not in_prefect_run():
        return function
    from prefect import task
    from prefect.cache_policies import NO_CACHE
    from prefect.utilities.annotations import quote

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


def in_prefect_run() -> bool:
    if "prefect" not in sys.modules:
        return False
    from prefect.context import FlowRunContext, TaskRunContext

    return bool(FlowRunContext.get() or TaskRunContext.get())
