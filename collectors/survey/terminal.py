"""The surveyor's keyboard and screen."""

import queue
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property

from rich.console import Console
from rich.live import Live
from rich.text import Text

from radiofix.cli.output import table
from radiofix.collectors.survey.visiting import Show
from radiofix.collectors.upload.clock import uptime_s
from radiofix.errors import RefusedError

LOG_EVERY_S = 5.0  # where the output is not a terminal


class Keyboard:
    """Lines are read in a thread, so that Enter is timed when it is pressed, whatever else is going on."""

    @cached_property
    def _lines(self) -> queue.Queue[tuple[float, str | None]]:
        lines: queue.Queue[tuple[float, str | None]] = queue.Queue()

        def read() -> None:
            # Unbuffered, since Python cannot exit while a thread holds the lock of sys.stdin.
            with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as raw:
                for line in raw:
                    lines.put((uptime_s(), line.decode(errors="replace").strip()))
            lines.put((uptime_s(), None))

        threading.Thread(target=read, daemon=True).start()
        return lines

    def ask(self, prompt: str) -> str | None:
        """None at the end of the input."""
        print(prompt, end="", file=sys.stderr, flush=True)
        return self._next(None)[1]

    def pressed(self, timeout_s: float) -> float | None:
        try:
            at_s, line = self._next(timeout_s)
        except queue.Empty:
            return None
        if line is None:
            raise RefusedError("The input ended before the last waypoint, so the walk is not saved.")
        return at_s

    def _next(self, timeout_s: float | None) -> tuple[float, str | None]:
        item = self._lines.get(timeout=timeout_s)
        if item[1] is None:
            self._lines.put(item)  # the end stays the end
        return item


@contextmanager
def live_counts() -> Iterator[Show]:
    console = Console(stderr=True)
    logged_s, logged = 0.0, ""

    def show(status: str, counts: Mapping[str, int]) -> None:
        nonlocal logged_s, logged
        rows = sorted(counts.items(), key=lambda pair: -pair[1])
        if console.is_terminal:
            shown = table(["anchor", "readings"], rows[: max(console.height - 4, 3)])
            live.update(Text(f"{status}. {len(rows)} anchors.\n{shown}"), refresh=True)
        elif uptime_s() - logged_s >= LOG_EVERY_S or status.partition(":")[0] != logged:
            logged_s, logged = uptime_s(), status.partition(":")[0]
            print(f"{status}.", *(f"{anchor}={count}" for anchor, count in rows), file=sys.stderr, flush=True)

    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        yield show
