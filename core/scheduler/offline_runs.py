"""Runs that took place while no Prefect server was running. Each waits in a file, and is told to the next server."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from radiofix.scheduler.client import PrefectApi
from radiofix.settings import Settings
from radiofix.store.files import Stamped, read_document, write_document


class OfflineRun(Stamped, frozen=True):
    flow: str
    name: str
    started_s: float
    ended_s: float
    failure: str | None


@contextmanager
def recording(settings: Settings, flow: str, name: str) -> Iterator[None]:
    started_s, failure = time.time(), None
    try:
        yield
    except BaseException as error:
        failure = str(error) or type(error).__name__
        raise
    finally:
        with suppress(OSError):  # a full disk must not hide the run's own outcome
            path = settings.folder("prefect", "offline-runs") / f"{time.time_ns()}-{secrets.token_hex(4)}.json"
            write_document(path, OfflineRun(flow, name, started_s, time.time(), failure))


def report_offline_runs(prefect: PrefectApi) -> None:
    """Prefect dates a run by when it hears of it, so the real time goes into the run's message."""
    for path in sorted(prefect.settings.home.glob("prefect/offline-runs/*.json")):
        with suppress(FileNotFoundError):  # another worker has just reported it
            run = read_document(path, OfflineRun)
            started = f"{datetime.fromtimestamp(run.started_s, UTC):%Y-%m-%d %H:%M:%S} UTC"
            message = (
                f"It ran at {started} for {run.ended_s - run.started_s:.0f} s, with no server. {run.failure or ''}"
            )
            state = {"type": "FAILED" if run.failure else "COMPLETED", "message": message.strip()}
            flow_id = prefect.post("flows/", {"name": run.flow})["id"]
            prefect.post(
                "flow_runs/", {"flow_id": flow_id, "name": run.name, "state": state, "idempotency_key": path.stem}
            )
            path.unlink()
