"""What every command shows: results on stdout, progress on stderr."""

import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
SiteName = Annotated[str, typer.Argument(metavar="SITE", help="The site's name.", show_default=False)]
Pairs = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")]

# Commands run with sys.stdout pointed at stderr, so that a library's prints cannot spoil the result.
_stdout = sys.__stdout__


def say(text: str) -> None:
    """What the terminal's encoding lacks is written as an escape."""
    _write(text.encode(getattr(_stdout, "encoding", "utf-8"), "backslashreplace"))


def show(result: object, text: str, as_json: bool) -> None:
    """JSON is UTF-8 under any locale."""
    if as_json:
        _write(msgspec.json.encode(result, enc_hook=str))
    else:
        say(text)


def _write(line: bytes) -> None:
    if _stdout:
        _stdout.flush()
        _stdout.buffer.write(line + b"\n")
        _stdout.buffer.flush()


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns that are never wrapped or cut, so they can be piped."""
    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def cell(value: object) -> str:
    text = "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)
