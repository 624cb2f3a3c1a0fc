"""How a site's champion is doing, judged from its live scans; and whether its receivers work."""

from dataclasses import replace

import numpy as np

from radiofix.db.connections import opened
from radiofix.flows.training.registry import Registry, Version
from radiofix.flows.upkeep.live import Live, recent_scans
from radiofix.models.evaluation.metrics import errors_m
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.tracks import Tracks
from radiofix.runtime.frameworks import CHALLENGER, CHAMPION
from radiofix.store.access.collectors import list_collectors
from radiofix.store.messages.mqtt_links import mqtt_link
from radiofix.store.surveys.found_anchors import ignored_anchors
from radiofix.store.surveys.tags import tags_heard
from radiofix.types.upkeep.health import MIN_PLACES, Health, Reference, Shadow

SAMPLE = 2_000  # scans that models are run on
MIN_SCANS = 50  # before a share or a median means much
UNCERTAIN = 1.5  # times the radius on held-out tracks
MAX_NO_SIGNAL = 0.2
LOST = 0.5  # a reference tag is outside its radius this often, where a tenth is promised


def check_health(registry: Registry) -> Health:
    settings, site, aliases = registry.settings, registry.config, registry.aliases()
    health = Health(site=site.name, champion=aliases.get(CHAMPION), challenger=aliases.get(CHALLENGER))
    health.references = [Reference(device, 0) for device in site.references]
    with opened(settings) as database:
        collectors, ignored = list_collectors(database, site.name), ignored_anchors(database, site.name)
        health.collectors = {one.name: one.problems for one in collectors if one.state in ("problems", "silent")}
        health.unheard_tags = [tag for tag, time_s in tags_heard(database, site.name).items() if time_s is None]
        health.mqtt = mqtt_link(database, site)
        live = recent_scans(database, site) if health.champion else None
    if health.champion is None or live is None:
        return health
    locator, health.scans = registry.locator(health.champion), len(live.tracks)
    held_out = None
    if (champion := registry.version(health.champion)).dataset:  # an imported version has none
        held_out = _note_drift(health, registry, champion, locator.card.bin_s, live, ignored)

    rows = np.sort(np.argsort(live.arrival)[-SAMPLE * 5 :])
    rows = rows[:: -(-len(rows) // SAMPLE)]
    estimates = locator.follow(live.tracks, rows)
    _note_uncertainty(health, estimates, locator, held_out)
    health.references = [_reference(device, at_m, live, locator) for device, at_m in site.references.items()]
    for tag in health.references:
        if tag.n >= MIN_SCANS and tag.radius_coverage is not None and tag.radius_coverage < LOST:
            health.alarms[f"reference {tag.device}"] = (
                f"{tag.device} is {tag.mean_m:.1f} m off, mostly outside its radius."
            )
    if health.challenger:
        health.shadow = _shadow(
            health.challenger, registry.locator(health.challenger).follow(live.tracks, rows), estimates
        )
    health.drift = bool(health.alarms)
    return health


def _note_drift(
    health: Health, registry: Registry, champion: Version, bin_s: float, live: Live, ignored: set[str]
) -> Tracks:
    """Gives the survey's held-out scans."""
    # pandas is slow to import, and a site without live scans does not need it.
    from radiofix.flows.anchored.drift import drift_of, drifted
    from radiofix.flows.datasets.manifests import load_dataset, load_readings
    from radiofix.flows.datasets.scans import to_tracks
    from radiofix.models.evaluation.drift import find_drift

    settings, site = registry.settings, registry.config
    records = load_dataset(settings, site.name, champion.dataset).used
    survey = to_tracks(load_readings(settings, site.name, records), bin_s)[0].renamed(site.successors)
    survey = drifted(survey, drift_of(registry, champion))  # as the champion learned it
    surveyed_s = np.array([track.surveyed_s for track in records])[survey.track]
    drift = find_drift(survey, surveyed_s, live.tracks, live.arrival)
    health.places, health.surveyed_places = drift.places, drift.surveyed_places
    health.anchors = [change for change in drift.changes if change.anchor not in ignored]
    health.alarms = {f"{change.anchor} {change.kind}": change.advice(site.name) for change in health.anchors}
    held_out = survey.take(np.array([track.split != "train" for track in records])[survey.track])
    # Steps narrow the radius, so devices that send none are compared with the survey's scans without theirs.
    return replace(held_out, moved_m=None) if live.tracks.moved_m is None else held_out


def _note_uncertainty(health: Health, estimates: Estimates, locator: Locator, held_out: Tracks | None) -> None:
    health.no_signal = float(1 - estimates.heard.mean())
    if len(estimates.heard) >= MIN_SCANS and health.no_signal > MAX_NO_SIGNAL:
        health.alarms["no signal"] = f"{health.no_signal:.0%} of scans hear no anchor that the model knows."
    if held_out and locator.card.axes and estimates.heard.any():
        usual = locator.follow(held_out, np.arange(0, len(held_out), -(-len(held_out) // SAMPLE)))
        now_m, usual_m = float(np.median(estimates.radius_m[estimates.heard])), float(np.median(usual.radius_m))
        health.radius_m, health.usual_radius_m = now_m, usual_m
        if health.places >= MIN_PLACES and now_m > UNCERTAIN * usual_m:
            health.alarms["uncertain"] = (
                f"The model is less sure: its usual radius is {now_m:.1f} m, up from {usual_m:.1f} m."
            )


def _reference(device: str, at_m: tuple[float, ...], live: Live, locator: Locator) -> Reference:
    rows = np.flatnonzero(live.tracks.track == live.devices.index(device))[-SAMPLE:]
    estimates = locator.follow(live.tracks, rows)
    if not (locator.card.axes and estimates.heard.any()):
        return Reference(device, 0)
    error_m = errors_m(estimates.xyz_m, np.array([[*at_m, np.nan][:3]]))[estimates.heard]
    return Reference(
        device, len(error_m), float(error_m.mean()), float((error_m <= estimates.radius_m[estimates.heard]).mean())
    )


def _shadow(version: int, challenger: Estimates, champion: Estimates) -> Shadow | None:
    pairs = [
        (new, old) for new, old in zip(challenger.positions(), champion.positions(), strict=True) if old.status == "ok"
    ]
    if not pairs:
        return None
    other_place = float(np.mean([(new.floor, new.zone) != (old.floor, old.zone) for new, old in pairs]))
    apart_m = errors_m(challenger.xyz_m, champion.xyz_m)[champion.heard]
    if np.isnan(apart_m).any():
        return Shadow(version, len(pairs), other_place, None, None)
    return Shadow(version, len(pairs), other_place, float(apart_m.mean()), float(np.percentile(apart_m, 95)))
