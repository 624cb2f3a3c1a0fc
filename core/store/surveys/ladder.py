"""How far a site has come from its anchors' places to a survey, and which step would help it most."""

from collections import Counter
from collections.abc import Sequence

from radiofix.db.connections import Database, opened
from radiofix.settings import Settings
from radiofix.store.access.collectors import list_collectors
from radiofix.store.evidence import dataset_hash
from radiofix.store.files import Stamped, Stored, read_document, write_document
from radiofix.store.live.devices import recent_devices
from radiofix.store.live.scans import latest_scans
from radiofix.store.sites import site_folder
from radiofix.store.surveys.anchor_positions import anchor_positions
from radiofix.store.surveys.found_anchors import found_anchors, ignored_anchors
from radiofix.types.anchors import MIN_PLACED, SURVEYED_SHARE, AnchorPosition, AnchorsReply, Learnt, NextStep
from radiofix.types.scans import anchor_id

SAMPLES_PER_ANCHOR = 4  # of use, before more of it helps less than a few known points do
ENOUGH_TAPS, KEPT_FOR_GATE = 8, 2
DEVICES, SCANS, MAX_UNPLACED = 20, 20, 200  # anchors without a place are looked for in the latest scans


class LastTraining(Stamped, frozen=True):
    """What the site's latest training had to go by."""

    positions: tuple[AnchorPosition, ...]
    dataset: str
    learnt: Learnt


def save_last_training(settings: Settings, site: str, training: LastTraining) -> None:
    write_document(_path(settings, site), training)


def anchors_overview(settings: Settings, site: str) -> AnchorsReply:
    with opened(settings) as database:
        positions, heard = anchor_positions(database, site), _heard(database, site)
    last = read_document(path, LastTraining) if (path := _path(settings, site)).exists() else None
    stated, placed = set(positions), {at.anchor for at in positions}
    contradicted = [one.heard for one in last.learnt.contradicted if one.stated in stated] if last else []
    step = _next_step(positions, dataset_hash(settings, site), last, contradicted)
    return AnchorsReply(positions, contradicted, [one for one in heard if one not in placed][:MAX_UNPLACED], step)


def _next_step(
    positions: Sequence[AnchorPosition], dataset: str, last: LastTraining | None, contradicted: list[AnchorPosition]
) -> NextStep:
    if len(positions) < MIN_PLACED:
        if dataset:
            return NextStep("none", "The site goes by its survey. The anchors' places would cover the ground it skips.")
        return NextStep("anchors", f"Give the places of {MIN_PLACED} or more anchors, for positions with no survey.")
    if last is None or (set(last.positions), last.dataset) != (set(positions), dataset):
        return NextStep("train", "Train, to put the anchors' places and all else that the site has to use.")
    learnt = last.learnt
    if contradicted:
        return NextStep("anchors", f"Check the place of {contradicted[0].anchor}, which the signals contradict.")
    if learnt.surveyed_share >= SURVEYED_SHARE:
        return NextStep("none", "The site is surveyed. Scheduled training follows its drift.")
    if learnt.unlabelled < SAMPLES_PER_ANCHOR * len(positions):
        return NextStep("use", "Let devices move and stand all over the site, and then train again to learn from that.")
    if learnt.labelled < ENOUGH_TAPS - KEPT_FOR_GATE:
        return NextStep("taps", f"Stand at about {ENOUGH_TAPS} points spread over the site, and tap each on the map.")
    return NextStep("survey", f"Walk a survey: known points cover {learnt.surveyed_share:.0%} of the site so far.")


def _heard(database: Database, site: str) -> list[str]:
    counts = Counter(found_anchors(database, site))
    counts.update(anchor_id(one.name) for one in list_collectors(database, site) if one.fixed and not one.revoked)
    for device in recent_devices(database, site, DEVICES):
        for row in latest_scans(database, site, device, SCANS):
            counts.update(map(anchor_id, row.scan.rssi))
    ignored = ignored_anchors(database, site)
    return [anchor for anchor, _ in counts.most_common() if anchor not in ignored]


def _path(settings: Settings, site: str) -> Stored:
    return site_folder(settings, site) / "last-training.json"
