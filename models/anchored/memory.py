"""What a stored model has learnt, for the next version to go on from.

Scans expire and files of traffic are not kept, so a later training may have less to learn from than an earlier one had.
It then takes the shortfall from the earlier map. No scan is in a model: only the map, and how used each cell was.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from radiofix.models.anchored.layout import SiteLayout, storey_of
from radiofix.models.anchored.maps import RegionMap, load_maps
from radiofix.models.anchored.samples import Samples
from radiofix.types.anchors import AnchorPosition, Contradiction, Learnt

FINDINGS_FILE = "anchors.json"
READINGS = 2.0  # behind each recalled level; a map that was learnt without places is less sure than a survey
MOST_MOVED = 0.25  # of the anchors; with more, the site has a new frame or a new installation
AUDIBLE_LOG_SILENCE = np.log(0.5)


class Findings(msgspec.Struct, frozen=True):
    """It is stored beside the maps, whose format covers it."""

    positions: tuple[AnchorPosition, ...]  # as they were stated
    origin_m: tuple[float, ...]
    floors: tuple[int | None, ...]
    device_z_m: tuple[float, ...]
    learnt: Learnt


@dataclass(frozen=True)
class Memory:
    findings: Findings
    maps: list[RegionMap]

    @property
    def anchors(self) -> tuple[str, ...]:
        return tuple(at.anchor for at in self.findings.positions)


def save_findings(folder: Path, positions: Sequence[AnchorPosition], layout: SiteLayout, learnt: Learnt) -> None:
    origin_m, device_z_m = tuple(layout.origin_m.tolist()), tuple(layout.device_z_m.tolist())
    findings = Findings(tuple(positions), origin_m, layout.floors, device_z_m, learnt)
    (folder / FINDINGS_FILE).write_bytes(msgspec.json.encode(findings))


def load_memory(folder: Path) -> Memory | None:
    """None for a model of another method."""
    if not (folder / FINDINGS_FILE).exists():
        return None
    maps = load_maps(folder)
    return Memory(msgspec.json.decode((folder / FINDINGS_FILE).read_bytes(), type=Findings), maps)


def remembered_contradictions(
    memory: Memory | None, positions: Sequence[AnchorPosition], fresh: int
) -> dict[str, Contradiction]:
    """Those that nobody has corrected, unless there are enough `fresh` samples to judge the anchors anew."""
    if memory is None or fresh >= memory.findings.learnt.unlabelled:
        return {}
    return {one.stated.anchor: one for one in memory.findings.learnt.contradicted if one.stated in positions}


def remembered_samples(
    memory: Memory | None, positions: Sequence[AnchorPosition], layout: SiteLayout, fresh: int
) -> Samples:
    """Samples read off the earlier map where it was used, as many as `fresh` ones fall short of what it had.

    They leave out anchors that have been moved since.
    """
    column = {at: number for number, at in enumerate(positions)}
    parts = [_samples(np.empty((0, len(positions))), np.empty((0, len(positions))), np.empty((0, 3)))]
    if memory is None or fresh >= memory.findings.learnt.unlabelled:
        return parts[0]
    findings = memory.findings
    now = np.array([column.get(at, -1) for at in findings.positions])
    if (now < 0).mean() > MOST_MOVED:
        return parts[0]
    used = [one.used.sum() for one in memory.maps]
    share = (1 - fresh / findings.learnt.unlabelled) * min(1, findings.learnt.unlabelled / max(sum(used), 1))
    for one, total in zip(memory.maps, used, strict=True):
        count, kept = round(share * total), now[one.anchors] >= 0
        cells = np.searchsorted(one.used.cumsum(), (np.arange(count) + 0.5) / max(count, 1) * total)
        level_db, readings = np.zeros((2, count, len(positions)))
        level_db[:, now[one.anchors[kept]]] = one.level_db[kept][:, cells].T
        readings[:, now[one.anchors[kept]]] = READINGS * (one.log_silence[kept][:, cells] < AUDIBLE_LOG_SILENCE).T
        storey = storey_of(one.cells_m[cells])
        xyz_m = np.column_stack(
            [(one.cells_m[cells] + findings.origin_m)[:, :2], np.array(findings.device_z_m)[storey]]
        )
        parts.append(_samples(level_db, readings, layout.points_m(xyz_m, np.array(findings.floors, float)[storey])))
    recalled = Samples.join(parts)
    return recalled.take(recalled.labelled)


def _samples(level_db: np.ndarray, count: np.ndarray, at_m: np.ndarray) -> Samples:
    return Samples(level_db.astype(np.float32), count.astype(np.float32), at_m, np.ones(len(at_m), bool))
