"""Progress bars on stderr. They draw only on a terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

Item = TypeVar("Item")
_console = Console(stderr=True)
# Also told of each note, and of each step with the share that is done.
listener: ContextVar[Callable[[str, float | None], None]] = ContextVar("listener", default=lambda text, share: None)


def progress(items: Sequence[Item], doing: str) -> Iterator[Item]:
    shown = track(items, escape(doing), console=_console, transient=True, disable=not _console.is_terminal)
    for done, item in enumerate(shown):
        listener.get()(doing, done / len(items))
        yield item


def note(text: str) -> None:
    listener.get()(text, None)
    _console.print(text, markup=False, highlight=False, soft_wrap=True)
