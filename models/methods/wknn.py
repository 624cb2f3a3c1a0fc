"""Weighted k nearest neighbours: the classic fingerprinting baseline."""

from torch import Tensor

from radiofix.models.training.fingerprints import Fingerprints, NeighbourOptions
from radiofix.models.training.loop import Lesson
from radiofix.models.training.network import Network, Output

Options = NeighbourOptions
PAPER: dict[str, object] = {}  # neither paper gives settings for it


class Wknn(Network):
    def __init__(self, lesson: Lesson, options: Options) -> None:
        fingerprints = Fingerprints(lesson.train, options)
        super().__init__(fingerprints.average, lesson.train)
        self.fingerprints = fingerprints

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        return self.fingerprints.blend(*self.fingerprints.shortlist(rssi_dbm, self.fingerprints.blended))


def fit(lesson: Lesson, options: Options) -> Network:
    return Wknn(lesson, options)
