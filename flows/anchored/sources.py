"""What a site has to train from besides its survey. Each part is loaded when it is first needed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from radiofix.db.connections import opened
from radiofix.errors import InputError
from radiofix.flows.anchored.traffic import UnlabelledScans, load_references, load_traffic
from radiofix.flows.datasets.manifests import Dataset, load_readings
from radiofix.flows.datasets.scans import choose_bin_s, to_tracks
from radiofix.flows.datasets.splits import STAY, WALK, TrackRecord
from radiofix.flows.readers.hints import Hints
from radiofix.flows.training.registry import Registry
from radiofix.models.anchored.fitting import no_scans, surveyed_share
from radiofix.models.anchored.gains import drifted_gains_db
from radiofix.models.anchored.layout import SiteLayout
from radiofix.models.catalogue import FROM_ANCHORS
from radiofix.models.methods import DEFAULT_METHOD
from radiofix.models.methods.anchors import Options
from radiofix.models.tracks import Tracks
from radiofix.store.surveys.anchor_positions import anchor_positions
from radiofix.store.surveys.ladder import LastTraining, save_last_training
from radiofix.types.anchors import MIN_PLACED, SURVEYED_SHARE, AnchorPosition, Learnt

SAME_SURVEY_S = 3 * 86_400.0
PLACED_SHARE = 0.5  # of a survey's readings are from placed anchors, or a model of those alone would waste it


@dataclass
class Sources:
    registry: Registry
    dataset: Dataset
    successors: Mapping[str, str]
    unlabelled: Sequence[Path] = ()
    hints: Hints | None = None

    @cached_property
    def positions(self) -> list[AnchorPosition]:
        """An anchor that has replaced another goes by that one's id, as its readings do."""
        with opened(self.registry.settings) as database:
            stated = anchor_positions(database, self.registry.site)
        ignored = self.registry.ignored_anchors
        named = {self.successors.get(at.anchor, at.anchor): at for at in sorted(stated, key=self._is_successor)}
        return [msgspec.structs.replace(at, anchor=name) for name, at in sorted(named.items()) if name not in ignored]

    @cached_property
    def traffic(self) -> UnlabelledScans:
        with opened(self.registry.settings) as database:
            return load_traffic(database, self.registry.config, self.unlabelled, self.hints)

    @cached_property
    def references(self) -> Tracks:
        anchors_m = {at.anchor: tuple(np.array([at.x, at.y, at.z, at.floor], float)) for at in self.positions}
        with opened(self.registry.settings) as database:
            return load_references(database, self.registry.config, anchors_m)

    @cached_property
    def survey(self) -> tuple[Tracks, float | None]:
        """All of it but the gate's tracks, and the width of its bins."""
        return self.tracks([track for track in self.dataset.used if track.split != "gate"])

    @property
    def digest(self) -> str:
        content = hashlib.sha256(msgspec.json.encode([self.positions, self.registry.config.zones]))
        for tracks in self.traffic.learning, self.references:
            content.update(tracks.readings.rssi_dbm.tobytes() + tracks.xyz_m.tobytes())
        return content.hexdigest()[:16]

    def tracks(self, records: Sequence[TrackRecord], bin_s: float | None = None) -> tuple[Tracks, float | None]:
        if not records:
            return no_scans(), bin_s
        readings = load_readings(self.registry.settings, self.registry.site, records)
        bin_s = bin_s or choose_bin_s(readings)
        return to_tracks(readings, bin_s)[0].renamed(self.successors), bin_s

    def fitting_method(self) -> str:
        """The method that starts from the anchors, until a survey covers most of the ground among them."""
        if not self.dataset.used:
            return FROM_ANCHORS if self.positions or self.unlabelled else DEFAULT_METHOD
        if len(self.positions) < MIN_PLACED or self.dataset.used[0].kind not in (WALK, STAY):
            return DEFAULT_METHOD
        if not {"train", "validation", "gate"} <= {track.split for track in self.dataset.used}:
            return FROM_ANCHORS
        survey = self.survey[0]
        layout = SiteLayout(self.positions, self.registry.config.zones, survey, Options().height_m)
        share, at_m = surveyed_share(layout, layout.truth_m(survey)), layout.truth_m(survey)
        is_placed = np.isin(survey.anchors, layout.names)[survey.readings.anchor]
        buildings = {place.building for place in survey.places}
        if (
            share < SURVEYED_SHARE
            and is_placed.mean() >= PLACED_SHARE
            and np.isfinite(at_m).all()
            and len(buildings) == 1
        ):
            return FROM_ANCHORS
        self.remember(Learnt(surveyed_share=max(share, SURVEYED_SHARE)))
        return DEFAULT_METHOD

    def drift_db(self) -> dict[str, float]:
        """How much louder than in the latest survey each anchor is now, where the traffic leaves no doubt of it."""
        used = [track for track in self.dataset.used if track.split != "gate" and track.kind in (WALK, STAY)]
        if not used or not len(traffic := self.traffic.learning):
            return {}
        latest_s = max(track.surveyed_s for track in used)
        survey = self.tracks([track for track in used if track.surveyed_s >= latest_s - SAME_SURVEY_S])[0]
        if self.unlabelled and set(survey.anchors).isdisjoint(traffic.anchors):
            raise InputError("The unlabelled scans hear no anchor of the survey. Are these files from this site?")
        return drifted_gains_db(survey, traffic)

    def remember(self, learnt: Learnt) -> None:
        """For the API and the console, which say what would help the site most."""
        with opened(self.registry.settings) as database:
            stated = tuple(anchor_positions(database, self.registry.site))
        save_last_training(self.registry.settings, self.registry.site, LastTraining(stated, self.dataset.hash, learnt))

    def _is_successor(self, at: AnchorPosition) -> bool:
        return at.anchor in self.successors
