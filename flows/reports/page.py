"""A report is a title and sections, each with a table, a figure or both."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radiofix.cli.output import cell

# For the functions that draw and render a page. Global settings would change the figures of a program that imports us.
styled = matplotlib.rc_context(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
)


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    figure: Figure | None = None
    rows: Sequence[Sequence[object]] = ()  # the first is the header


def panels(count: int, across: int = 2, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    across = min(count, across)
    down = -(-count // across)
    figure = Figure(figsize=(10 if across > 1 else 7, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)]


def render(title: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(autoescape=True)
    environment.filters |= {"png": _png, "cell": cell}
    template = environment.from_string(Path(__file__).with_name("page.html").read_text())
    return template.render(title=title, sections=sections)


def _png(figure: Figure) -> str:
    image = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of letters in a zone's name that the font lacks
        figure.savefig(image, format="png", dpi=100)
    return base64.b64encode(image.getvalue()).decode()
