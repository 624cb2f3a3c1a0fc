"""Shows a run's progress and result in Prefect, where the API reads them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from prefect.runtime import flow_run

from radiofix.errors import RadiofixError
from radiofix.flows.orchestration.prefect_server import prefect_url
from radiofix.progress import listener
from radiofix.scheduler.client import PrefectApi
from radiofix.scheduler.runs import DOING, SHARE
from radiofix.settings import Settings

REPORT_S = 1.0  # between two reports of one step's progress


class Reporter:
    def __init__(self, prefect: PrefectApi, run_id: str) -> None:
        self._prefect, self._run_id, self._reported_s = prefect, run_id, 0.0

    def progress(self, text: str, share: float | None) -> None:
        if not share or time.monotonic() - self._reported_s >= REPORT_S:
            self._reported_s = time.monotonic()
            with suppress(RadiofixError):  # no training ends for this
                self._prefect.patch(f"flow_runs/{self._run_id}/labels", {DOING: text, SHARE: share or 0.0})

    def result(self, result: dict[str, object]) -> None:
        self._prefect.post(
            "artifacts/", {"type": "result", "flow_run_id": self._run_id, "data": msgspec.to_builtins(result)}
        )


@contextmanager
def reporting() -> Iterator[Reporter]:
    """Inside the run of a deployment."""
    settings = Settings.load()
    with PrefectApi(settings, prefect_url(settings)) as prefect:
        reporter = Reporter(prefect, flow_run.id)
        before = listener.set(reporter.progress)
        try:
            yield reporter
        finally:
            listener.reset(before)
