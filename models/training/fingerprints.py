"""The survey as a table of reference fingerprints, for the nearest-neighbour methods."""

import copy
import math
from itertools import product
from typing import Annotated, Literal, TypeVar

import msgspec
import numpy as np
import torch
from msgspec import Meta
from scipy.sparse import csr_array
from torch import Tensor, nn

from radiofix.errors import RefusedError
from radiofix.models.tracks import Tracks
from radiofix.models.training.features import Representation, mean_heard, represent
from radiofix.models.training.loop import Batches, TrainingData, mean_error
from radiofix.models.training.network import Encoder, Network, Output, dense_rows
from radiofix.models.training.options import MethodOptions, Window
from radiofix.types.scans import RSSI_FLOOR_DBM

AVERAGE_S = 2.0  # long enough to calm fading, short enough for a walker to stay within about a metre
MIN_HEARD_SHARE = 0.3  # an anchor heard less often during a stay is usually absent from a scan there
MAX_REFERENCES = 50_000  # bounds the time of one answer; a larger survey is thinned evenly
MAX_ENTRIES = 100_000_000  # references × anchors: 400 MB
HALF_LIFE_S = 4.0  # a reading's feature halves with each such stretch of its age
TRIAL_SCANS = 500
ENOUGH_POINTS = 30  # fewer held-out points cannot tell settings apart, and the first of each is taken
# Cosine copes far better with another device's gain. Held-out tracks share the survey's devices and do not show that.
COSINE_CREDIT = 0.9
DISTANCES = "euclidean", "cosine"


class NeighbourOptions(MethodOptions, frozen=True, kw_only=True):
    # Each of these three that is left as None is chosen on the validation tracks.
    k: Annotated[int, Meta(ge=1, le=100)] | None = None
    representation: Representation | None = None
    distance: Literal["euclidean", "cosine"] | None = None
    average: Window | None = None  # scans averaged into one fingerprint; None spans about 2 s


Chosen = TypeVar("Chosen", bound=NeighbourOptions)


class Faded(Encoder):
    """Each anchor's dBm, nearer to the floor the older the reading is."""

    def __init__(self, anchors: int, representation: Representation) -> None:
        super().__init__()
        self.anchors, self.representation = anchors, representation

    def code(self, anchor: Tensor, rssi_dbm: Tensor, age_s: Tensor) -> Tensor:
        return dense_rows(anchor, _faded_dbm(rssi_dbm, age_s, self.representation) * (rssi_dbm < 0), self.anchors)


def _faded_dbm(rssi_dbm: Tensor, age_s: Tensor, representation: Representation) -> Tensor:
    half_life_s = HALF_LIFE_S * (math.e if representation == "powed" else 1)
    return RSSI_FLOOR_DBM + (rssi_dbm - RSSI_FLOOR_DBM) * (age_s * (-math.log(2) / half_life_s)).exp()


def reference_starts(train: Tracks) -> np.ndarray:
    """Every scan of a walk is a reference. A stay is one reference: its mean."""
    return np.flatnonzero(~train.standing | (train.first == np.arange(len(train))))


def fits_in_memory(train: Tracks) -> bool:
    return min(len(reference_starts(train)), MAX_REFERENCES) * len(train.anchors) <= MAX_ENTRIES


def chosen_options(train: Tracks, validation: Tracks, options: Chosen) -> Chosen:
    """With the open settings that locate a sample of the validation scans best."""
    ks = [options.k] if options.k else [10, 4]
    representations = [options.representation] if options.representation else ["zero-one", "powed"]
    rows, errors = np.arange(0, len(validation), math.ceil(len(validation) / TRIAL_SCANS)), {}
    for representation, distance in product(representations, [options.distance] if options.distance else DISTANCES):
        trial = msgspec.structs.replace(options, representation=representation, distance=distance)
        if validation.has_xy and len(np.unique(validation.xyz_m, axis=0)) < ENOUGH_POINTS:
            return msgspec.structs.replace(trial, k=ks[0])
        network = Neighbours(train, msgspec.structs.replace(trial, k=max(ks)))
        codes = Batches(validation, network)[rows][0]
        nearest = network.fingerprints.shortlist(codes, max(ks) + 1)
        credit = COSINE_CREDIT if distance == "cosine" else 1
        for k in ks:
            output = network.fingerprints.blend(*(values[:, : k + 1] for values in nearest))
            errors[msgspec.structs.replace(trial, k=k)] = credit * mean_error([output], validation, rows)
    return min(errors, key=errors.__getitem__)


class Neighbours(Network):
    """A network that reads `steps` fingerprints, one after the other."""

    def __init__(self, train: Tracks, options: NeighbourOptions, steps: int = 1) -> None:
        fingerprints = Fingerprints(train, options)
        super().__init__(steps * fingerprints.average, train)
        self.options, self.fingerprints = options, fingerprints
        self.encoder = Faded(len(train.anchors), fingerprints.representation)


def refit(network: Neighbours, data: TrainingData, options: NeighbourOptions) -> Neighbours:
    """With the validation tracks among the references."""
    survey = data.train.followed_by(data.validation)
    if not fits_in_memory(survey):
        return network
    refitted = copy.copy(network)
    refitted.fingerprints = Fingerprints(
        survey, msgspec.structs.replace(network.options, average=network.fingerprints.average)
    )
    return refitted


class Fingerprints(nn.Module):
    features: Tensor  # [M, A]
    xyz_m: Tensor  # [M, 3]
    place: Tensor  # [M]

    def __init__(self, train: Tracks, options: NeighbourOptions) -> None:
        super().__init__()
        if not fits_in_memory(train):
            raise RefusedError("This survey is too large for a table of fingerprints. Use --model grid.")
        assert options.k and options.representation, "`chosen_options` settles these"
        self.representation, self.cosine = options.representation, options.distance == "cosine"
        self.places, self.average = len(train.places), options.average or max(1, round(AVERAGE_S / train.period_s))
        readings, starts = train.readings, reference_starts(train)
        kept = slice(None, None, math.ceil(len(starts) / MAX_REFERENCES))
        where = starts.searchsorted(readings.scan, side="right") - 1, readings.anchor
        faded_dbm = _faded_dbm(
            torch.tensor(readings.rssi_dbm), torch.tensor(readings.ages_s), self.representation
        ).numpy()
        shape = len(starts), len(train.anchors)
        total_dbm, heard = (csr_array((x, where), shape)[kept].toarray() for x in (faded_dbm, np.ones_like(faded_dbm)))
        steady = heard >= MIN_HEARD_SHARE * np.diff(starts, append=len(train))[kept, None]
        self.register_buffer("features", self._features(torch.from_numpy(total_dbm / heard.clip(1) * steady)))
        self.register_buffer("xyz_m", torch.tensor(np.nan_to_num(train.xyz_m[starts[kept]])))
        self.register_buffer("place", torch.tensor(train.place[starts[kept]]))
        self.blended = min(options.k + 1, len(self.features))

    def _features(self, rssi_dbm: Tensor) -> Tensor:
        features = represent(rssi_dbm, self.representation)
        return features / (features.square().sum(1, keepdim=True) + 1e-12).sqrt() if self.cosine else features

    def shortlist(self, rssi_dbm: Tensor, count: int) -> tuple[Tensor, Tensor]:  # [B, average, A]
        """The signal distances [B, count] of the nearest references, and their indices."""
        query = self._features(mean_heard(rssi_dbm))
        nearness = 2 * query @ self.features.T - self.features.square().sum(1)
        top, index = nearness.topk(min(count, len(self.features)))
        return (query.square().sum(1, keepdim=True) - top).clamp(min=1e-4).sqrt(), index

    def blend(self, distance: Tensor, index: Tensor) -> Output:  # [B, K + 1], nearest first
        """The neighbours' mean, weighted by how far their inverse distance exceeds that of the first one left out.

        Whole dBm often tie for the last place. A weight that fades to nothing there keeps rounding from deciding.
        """
        nearness = distance[:, :1] / distance
        weight = nearness - nearness[:, -1:] + 1e-7
        weight = (weight / weight.sum(1, keepdim=True))[:, :, None]
        neighbours_m = self.xyz_m[index]
        xyz_m = (weight * neighbours_m).sum(1)
        variance = (weight * (neighbours_m - xyz_m[:, None]).square()).sum((1, 2))
        in_place = self.place[index][:, :, None] == torch.arange(self.places)
        return Output(xyz_m, (variance + 1).sqrt(), (weight * in_place).sum(1))
