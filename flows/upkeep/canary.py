"""Sets a canary beside the champion. Both are run on the same stored scans, so the devices it got do not matter."""

from collections.abc import Callable
from typing import Any

import numpy as np

from radiofix.db.connections import opened
from radiofix.flows.training.registry import Registry
from radiofix.flows.upkeep.live import Live, recent_scans
from radiofix.flows.versions.gate import MAX_LATENCY_MS
from radiofix.models.evaluation.metrics import errors_m, latency_ms
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.types.sites import Site
from radiofix.types.upkeep.canary import CanaryReport, LiveFigures

SAMPLE = 2_000  # scans that both are run on, each with the one before it
MIN_SCANS, MIN_REFERENCE_SCANS = 50, 20  # before a share or a mean can end a canary
JUMP_M = 3.0  # beyond what the site's top speed allows; smaller steps are any model's jitter
# Clearly worse is more than this many times the champion's figure, and also more than this much above it.
_LIMITS = {
    "reference_m": (1.5, 1.0, "It is {:.1f} m off at the reference tags, against {:.1f} m."),
    "radius_m": (1.5, 1.0, "Its usual radius is {:.1f} m, against {:.1f} m."),
    "jumps": (2.0, 0.05, "It jumps in {:.0%} of steps, against {:.0%}."),
    "no_signal": (1.5, 0.1, "It knows no anchor in {:.0%} of scans, against {:.0%}."),
    "latency_ms": (2.0, MAX_LATENCY_MS, "It takes {:.0f} ms a scan, against {:.0f} ms."),
}


def judge_canary(registry: Registry) -> CanaryReport | None:
    """None with no canary, no champion or no recent scans."""
    site, champion = registry.config, registry.champion()
    if site.canary is None or champion is None:
        return None
    with opened(registry.settings) as database:
        live = recent_scans(database, site)
    if live is None:
        return None
    rows = np.sort(np.argsort(live.arrival)[-SAMPLE:])
    (new, new_estimates), (old, old_estimates) = (
        _live_figures(version, registry.locator(version), site, live, rows)
        for version in (site.canary.version, champion)
    )
    both = new_estimates.heard & old_estimates.heard
    apart_m = errors_m(new_estimates.xyz_m, old_estimates.xyz_m)[both]
    new_places, old_places = (
        np.array(side.places, object)[side.place[both]] for side in (new_estimates, old_estimates)
    )
    return CanaryReport(
        scans=len(rows),
        canary=new,
        champion=old,
        apart_m=_known(np.mean, apart_m),
        other_place=float(np.mean(new_places != old_places)) if both.any() else 0.0,
        worse=clearly_worse(new, old) if len(rows) >= MIN_SCANS else [],
    )


def clearly_worse(new: LiveFigures, old: LiveFigures) -> list[str]:
    # After a refit, the old champion may be sure and wrong. Where tags show the truth, a wider radius is no fault.
    is_closer = new.reference_m is not None and old.reference_m is not None and new.reference_m < old.reference_m
    worse = []
    for name, (times, margin, text) in _LIMITS.items():
        ours, theirs = getattr(new, name), getattr(old, name)
        if ours is None or theirs is None or (name == "radius_m" and is_closer):
            continue
        if ours > max(times * theirs, theirs + margin):
            worse.append(text.format(ours, theirs))
    return worse


def _live_figures(
    version: int, locator: Locator, site: Site, live: Live, rows: np.ndarray
) -> tuple[LiveFigures, Estimates]:
    tracks = live.tracks
    estimates, earlier = locator.follow(tracks, rows), locator.follow(tracks, np.maximum(rows - 1, 0))
    is_step = (rows > tracks.first[rows]) & estimates.heard & earlier.heard
    step_m = errors_m(estimates.xyz_m, earlier.xyz_m)[is_step]
    allowed_m = JUMP_M + site.max_speed_m_s * (tracks.time_s[rows] - tracks.time_s[rows - 1])[is_step]
    figures = LiveFigures(
        version=version,
        no_signal=float(1 - estimates.heard.mean()),
        radius_m=_known(np.median, estimates.radius_m[estimates.heard]),
        jumps=float(np.mean(step_m > allowed_m)) if locator.card.axes and is_step.any() else None,
        reference_m=_reference_error_m(locator, site, live),
        latency_ms=latency_ms(locator, tracks),
    )
    return figures, estimates


def _reference_error_m(locator: Locator, site: Site, live: Live) -> float | None:
    errors = [np.empty(0)]
    for device, at_m in site.references.items():
        if len(rows := np.flatnonzero(live.tracks.track == live.devices.index(device))[-SAMPLE:]):
            estimates = locator.follow(live.tracks, rows)
            errors.append(errors_m(estimates.xyz_m, np.array([[*at_m, np.nan][:3]]))[estimates.heard])
    error_m = np.concatenate(errors)
    return _known(np.mean, error_m) if len(error_m) >= MIN_REFERENCE_SCANS else None


def _known(average: Callable[[np.ndarray], Any], values: np.ndarray) -> float | None:
    return float(average(values)) if len(values) and np.isfinite(values).all() else None
