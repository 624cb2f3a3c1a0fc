"""What a paper's trials measured, as text and as a report."""

from statistics import fmean, stdev

import msgspec

from radiofix.cli.output import table
from radiofix.flows.reports import plots
from radiofix.flows.reports.page import Section, panels, render, styled
from radiofix.models.evaluation.metrics import Metrics
from radiofix.models.training.curve import Epoch
from radiofix.store.files import Stamped

HEADER = ["", "seeds", "epochs", "mean m", "sd", "validation m", "max m", "<1 m", "<2 m", "<4 m", "<6 m", "cells right"]


class Outcome(Stamped, frozen=True):
    """One trial with one seed."""

    metrics: Metrics
    validation_m: float
    cells_right: float
    percentiles_m: list[float]
    curve: list[Epoch]


class TrialRow(msgspec.Struct, frozen=True):
    label: str
    outcomes: list[Outcome]

    def summary(self) -> dict[str, object]:
        """Means over the seeds."""
        runs = [
            {**o.metrics.known(), "validation_m": o.validation_m, "cells_right": o.cells_right} for o in self.outcomes
        ]
        spread_m = stdev(run["mean_m"] for run in runs) if len(runs) > 1 else None
        counts = {"label": self.label, "seeds": len(runs), "epochs": len(self.outcomes[0].curve) or None}
        return {**counts, "sd_m": spread_m, **{key: fmean(run[key] for run in runs) for key in runs[0]}}

    def cells(self) -> list[object]:
        summary = self.summary()
        shares = [f"{summary[f'under_{limit_m}m']:.0%}" for limit_m in (1, 2, 4, 6)]
        keys = ("label", "seeds", "epochs", "mean_m", "sd_m", "validation_m", "max_m")
        return [*(summary[key] for key in keys), *shares, f"{summary['cells_right']:.1%}"]


def as_text(title: str, tables: dict[str, list[TrialRow]]) -> str:
    return "\n\n".join(
        [title, *(f"{name}\n{table(HEADER, [row.cells() for row in rows])}" for name, rows in tables.items())]
    )


@styled
def as_page(title: str, tables: dict[str, list[TrialRow]]) -> str:
    sections = []
    for name, rows in tables.items():
        figure, (cdf, loss, error) = panels(3, across=3, height=3.3)
        plots.error_cdf(cdf, {row.label: row.outcomes[0].percentiles_m for row in rows})
        plots.learning_curves(loss, error, {row.label: row.outcomes[0].curve for row in rows})
        sections.append(
            Section(name, "The figures show the first seed.", figure, [HEADER, *(row.cells() for row in rows)])
        )
    return render(title, sections)
