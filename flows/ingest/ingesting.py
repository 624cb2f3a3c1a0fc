"""Ingest: read survey files, check them, and store them in the site's dataset."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import pandas as pd

from radiofix.errors import RefusedError
from radiofix.flows.datasets.manifests import add_tracks, checks_folder, current_dataset
from radiofix.flows.ingest.checks import check_survey
from radiofix.flows.ingest.maps import store_maps
from radiofix.flows.ingest.rules import unit_doubt
from radiofix.flows.orchestration.prefect_setup import flow, step
from radiofix.flows.orchestration.schedules import ON_DATA, trigger
from radiofix.flows.readers import open_survey
from radiofix.flows.readers.formats.floor_maps import FloorMap
from radiofix.flows.readers.hints import Hints
from radiofix.progress import note
from radiofix.settings import Settings
from radiofix.store.evidence import HeldTrack
from radiofix.store.files import Stored
from radiofix.store.sites import Site, change_site, create_site, site_or_new
from radiofix.types.geography import Tie


class Ingested(msgspec.Struct, frozen=True, kw_only=True):
    site: str
    dataset: str
    tracks: int  # in the dataset
    new_tracks: int
    readings: int  # sound ones in the files
    anchors: int
    rare_anchors: int
    out_of_order: int
    set_aside: dict[str, int]
    report: "Stored | None"  # the Data Docs and the readings set aside; None when nothing was new
    plans: list[int]  # the floors that got a plan
    held: list[HeldTrack]  # of the new tracks

    def __str__(self) -> str:
        lines = [
            f"{self.site}: {self.readings:,} readings of {self.anchors} anchors; {self.new_tracks} new tracks, "
            f"{self.tracks} in the dataset {self.dataset}."
        ]
        lines += [f"Set aside {count:,} readings: {reason}." for reason, count in self.set_aside.items()]
        lines += [f"Held out of training: {track.name} ({track.track}). {track.reason}" for track in self.held]
        if self.held:
            lines.append(f"If a held track is right after all, run `radiofix accept {self.site} ID`.")
        if self.plans:
            lines.append(f"Stored the plans and shops of the floors {', '.join(map(str, sorted(self.plans)))}.")
        if self.report:
            lines.append(f"The checks' report is in {self.report}.")
        return "\n".join(lines)


@flow(name="ingest", flow_run_name="ingest-{site}", persist_result=False)
def ingest_flow(site: str, paths: list[Path], announce: bool = True, hints: Hints | None = None) -> Ingested:
    """With `announce`, new tracks start the site's retraining if its schedule asks for that."""
    settings = Settings.load()
    survey = step("read", open_survey)(paths, hints, site_or_new(settings, site).tie)
    survey.say_notes()
    if doubt := unit_doubt(survey):
        raise RefusedError(doubt)
    ingested = step("check and store", check_and_store)(settings, site, survey.readings, survey.tie, survey.maps)
    if announce and ingested.new_tracks > len(ingested.held) and trigger(site, ON_DATA):
        note("Retraining is queued.")
    return ingested


def check_and_store(
    settings: Settings, name: str, readings: pd.DataFrame, tie: Tie | None = None, maps: Sequence[FloorMap] = ()
) -> Ingested:
    """`tie` is what turned the survey's degrees into metres. A site with no frame yet takes it as its own."""
    site = site_or_new(settings, name)
    if tie and not site.tie and current_dataset(settings, name).tracks:
        raise RefusedError(
            f"The files are in latitude and longitude, and {name!r} has a survey that is not. Say where that one lies "
            f"with `radiofix site tie {name}`."
        )
    with tempfile.TemporaryDirectory() as report:
        checked = check_survey(readings, site, Path(report))
        if tie:
            create_site(settings, site, exist_ok=True)
            site = change_site(settings, name, lambda current: _tied(current, tie))
        dataset, added = add_tracks(settings, site, checked.readings, Path(report))
    return Ingested(
        site=name,
        dataset=dataset.hash,
        tracks=len(dataset.used),
        new_tracks=len(added),
        readings=int(checked.readings["anchor"].count()),
        anchors=checked.readings["anchor"].nunique(),
        rare_anchors=checked.rare_anchors,
        out_of_order=checked.out_of_order,
        set_aside=checked.set_aside,
        report=checks_folder(settings, name, added[0].part) if added else None,
        plans=store_maps(settings, name, maps),
        held=[HeldTrack(track.id, track.name, track.held) for track in added if track.held],
    )


def _tied(site: Site, tie: Tie) -> Site:
    if site.tie not in (None, tie):
        raise RefusedError(f"{site.name!r} was tied to another place while the files were read. Ingest them again.")
    return msgspec.structs.replace(site, tie=tie)
