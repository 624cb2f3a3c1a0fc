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
    print(text, file=_stdout, flush=True)


def show(result: object, text: str, as_json: bool) -> None:
    say(msgspec.json.encode(result, enc_hook=str).decode() if as_json else text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns that are never wrapped or cut, so they can be piped."""
    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def cell(value: object) -> str:
    text = "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)
