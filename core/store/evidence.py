"""What the flows work out about a site, kept as documents that the API can show without them."""

from typing import TypeVar

from msgspec import Struct, json

from radiofix.settings import Settings
from radiofix.store.files import Stamped, Stored, read_document, write_document
from radiofix.store.sites import site_folder
from radiofix.types.upkeep.canary import CanaryReport
from radiofix.types.upkeep.health import Health


class Cell(Struct, frozen=True, array_like=True):
    """A square of the site: the x and y of its centre, its floor, and a figure."""

    x: float
    y: float
    floor: int | None
    value: float


class Landmark(Struct, frozen=True):
    """An anchor where it is heard best, or a learned zone at its middle."""

    name: str
    x: float | None
    y: float | None
    floor: int | None


class IngestSummary(Struct, frozen=True):
    """What one ingest added. Its id also names its checks' report."""

    id: str
    time: float
    tracks: int
    readings: int
    such_as: str
    excluded: bool = False


class HeldTrack(Struct, frozen=True):
    """A track that is kept out of training until a person accepts it."""

    track: str
    name: str
    reason: str


class SurveyMap(Stamped, frozen=True):
    dataset: str = ""
    cell_m: float = 1.0
    cells: tuple[Cell, ...] = ()  # with the number of scans in each
    anchors: tuple[Landmark, ...] = ()
    zones: tuple[Landmark, ...] = ()
    surveys: tuple[IngestSummary, ...] = ()
    heights_m: tuple[tuple[int | None, float], ...] = ()  # each floor's mean z, if the survey has any
    held: tuple[HeldTrack, ...] = ()


class GateFigures(Struct, frozen=True):
    """How one version does on the gate tracks."""

    version: int
    metrics: dict[str, float]
    percentiles_m: list[float]  # of the error, from 0 to 100; none for a site without coordinates
    cells: list[Cell]  # with the mean error in each, in metres
    zones: dict[str, dict[str, int]] = {}  # the number of scans by their true zone, and then by the one given


class Reason(Struct, frozen=True):
    passed: bool
    text: str


class Comparison(Stamped, frozen=True):
    dataset: str
    time: float
    cell_m: float
    version: GateFigures
    champion: GateFigures | None  # None if the site had none, or the version itself was
    reasons: list[Reason]  # the gate's

    def holds_for(self, dataset: str, champion: int | None) -> bool:
        if self.dataset != dataset:
            return False
        if self.champion:
            return champion == self.champion.version
        was_champion = not self.reasons  # a champion is not put to the gate
        return champion == (self.version.version if was_champion else None)


class Checkup(Stamped, frozen=True):
    time: float
    health: Health
    canary: CanaryReport | None = None


class _Current(Struct, frozen=True):
    """What a dataset has in every format."""

    hash: str


Evidence = TypeVar("Evidence", SurveyMap, Comparison, Checkup)
_FILES = {SurveyMap: "survey-map.json", Comparison: "comparisons/{}.json", Checkup: "checkup.json"}


def evidence_path(settings: Settings, site: str, kind: type[Evidence], version: int | None = None) -> Stored:
    return site_folder(settings, site) / _FILES[kind].format(version)


def load_evidence(settings: Settings, site: str, kind: type[Evidence], version: int | None = None) -> Evidence | None:
    path = evidence_path(settings, site, kind, version)
    return read_document(path, kind) if path.exists() else None


def save_evidence(settings: Settings, site: str, evidence: Evidence, version: int | None = None) -> None:
    write_document(evidence_path(settings, site, type(evidence), version), evidence)


def dataset_hash(settings: Settings, site: str) -> str:
    """That of the current dataset, which tells whether evidence is up to date. It is empty before any survey."""
    path = site_folder(settings, site) / "dataset.json"
    return json.decode(path.read_bytes(), type=_Current).hash if path.exists() else ""
