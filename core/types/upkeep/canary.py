"""How a canary does beside the champion, on the same live scans."""

from msgspec import Struct


class LiveFigures(Struct, frozen=True):
    """One version's. A figure is None where the site has no coordinates, or no reference tag was heard."""

    version: int
    no_signal: float  # the share of scans in which it knows no anchor
    radius_m: float | None  # the median
    jumps: float | None  # the share of steps that are faster than anything at the site moves
    reference_m: float | None  # the mean error at reference tags
    latency_ms: float


class CanaryReport(Struct, frozen=True):
    scans: int
    canary: LiveFigures
    champion: LiveFigures
    apart_m: float | None  # the mean distance between their answers
    other_place: float  # the share of scans that they put on different floors or in different zones
    worse: list[str]  # each way in which it is clearly worse

    def __str__(self) -> str:
        formats = {
            "radius_m": "usual radius {:.1f} m against {:.1f} m",
            "jumps": "jumps in {:.1%} of steps against {:.1%}",
            "reference_m": "{:.2f} m off at reference tags against {:.2f} m",
            "no_signal": "no known anchor in {:.0%} of scans against {:.0%}",
            "latency_ms": "{:.1f} ms a scan against {:.1f} ms",
        }
        pairs = {text: (getattr(self.canary, name), getattr(self.champion, name)) for name, text in formats.items()}
        apart = "" if self.apart_m is None else f"{self.apart_m:.2f} m away on average and "
        lines = [
            f"On {self.scans:,} live scans, the canary (version {self.canary.version}) is {apart}in another zone or "
            f"floor for {self.other_place:.0%}. Beside version {self.champion.version}:",
            *(f"  {text.format(*pair)}" for text, pair in pairs.items() if None not in pair),
        ]
        return "\n".join([*lines, *self.worse])
