"""What a sound reading is. The same rules set readings aside and make up the Great Expectations suite."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from radiofix.flows.readers import SurveyFiles
from radiofix.flows.readers.layouts import LOOSE
from radiofix.flows.readers.sequence import run_starts
from radiofix.store.sites import Site
from radiofix.types.scans import RSSI_CEILING_DBM, RSSI_FLOOR_DBM

TRUTH_SLACK_M = 1.0  # truth from cameras or tapped waypoints jitters by less
MAX_SPREAD_M = 120.0  # root mean square; it is 8 to 26 m in the five public surveys
MOMENTS_AT_ONCE = 10_000  # keeps the hash table of repeats small
STRONGEST_DBM = RSSI_CEILING_DBM - 1e-3  # ranges are closed, and 0 itself is a placeholder


@dataclass(frozen=True)
class Rule:
    """Readings whose `column` lies outside `low` to `high` break it. An empty value breaks nothing."""

    reason: str
    column: str
    low: float
    high: float
    mostly: float  # a survey in which a smaller share keeps the rule is refused
    fault: str
    remedy: str

    def broken(self, evidence: pd.DataFrame) -> np.ndarray:
        values = evidence[self.column].to_numpy()
        return (values < self.low) | (values > self.high)


def rules(site: Site) -> list[Rule]:
    too_fast = f"move faster than the site's limit of {site.max_speed_m_s:g} m/s"
    raise_limit = (
        f"If they do, raise it with `radiofix site set {site.name} max_speed_m_s=...` (or `site create --set`). "
        "If not, check that coordinates are in metres, and give each walk its own file or a track column."
    )
    in_dbm = "Signal strengths should be in dBm, such as -67."
    add_truth = "A survey needs columns x and y, or zone; and x and y throughout if any of it has them."
    return [
        Rule("no_truth", "has_truth", 1, 1, 0.05, "have no known position", add_truth),
        Rule("rssi_out_of_range", "rssi_dbm", RSSI_FLOOR_DBM, STRONGEST_DBM, 0.5, "are not a possible RSSI", in_dbm),
        Rule("duplicate", "repeats", 0, 0, 0.05, "repeat an earlier one", "Check that the times have enough digits."),
        Rule("impossible_speed", "speed_m_s", 0, site.max_speed_m_s, 0.8, too_fast, raise_limit),
    ]


def unit_doubt(survey: SurveyFiles) -> str | None:
    """Coordinates in centimetres or pixels, taken for metres, have anchors heard much further off than they can be."""
    unstated = [file.file for file in survey.files if file.unit == "m" and not file.unit_stated]
    readings = survey.readings.loc[survey.readings["file"].isin(unstated), ["anchor", "building", "x", "y"]]
    variance = readings.groupby(["anchor", "building"], dropna=False, observed=True)[["x", "y"]].var()
    spread_m = np.sqrt(variance["x"] + variance["y"])
    if not (usual_m := spread_m[spread_m > 0].median()) > MAX_SPREAD_M:
        return None
    return (
        f"If the coordinates of {unstated[0]} are metres, an anchor is usually heard {usual_m:,.0f} m from the "
        "middle of its range, which is too far for WiFi or Bluetooth. Give their unit, such as --unit cm; or --unit m "
        "if it is right."
    )


def evidence(readings: pd.DataFrame, site: Site) -> pd.DataFrame:
    """For each reading, the values that the rules are about."""
    track, scan, time_s = (readings[name].to_numpy() for name in ("track", "scan", "time_s"))
    starts_moment = run_starts(track, scan, time_s)
    first, moment = np.flatnonzero(starts_moment), np.cumsum(starts_moment, dtype=np.int32) - 1
    has_xy = (readings["x"].notna() & readings["y"].notna()).to_numpy()
    has_truth = has_xy if has_xy.any() else readings["zone"].notna().to_numpy()
    speed_m_s = np.zeros(len(first))
    known = first[has_xy[first]]
    xy_m = np.column_stack([readings["x"].to_numpy()[known], readings["y"].to_numpy()[known]])
    speed_m_s[has_xy[first]] = _speeds(xy_m, time_s[known], track[known], site.max_speed_m_s)
    repeats = _repeats(readings, first, moment)
    # Great Expectations checks the range of a 64-bit column at once, and of any other value by value.
    return readings[["time_s", "anchor"]].assign(
        rssi_dbm=readings["rssi_dbm"].astype(float),
        has_truth=has_truth.astype(np.int8),
        in_order=(~readings["out_of_order"]).astype(np.int8),
        repeats=repeats.astype(np.int8),
        speed_m_s=speed_m_s[moment],
    )


def _speeds(xy_m: np.ndarray, time_s: np.ndarray, track: np.ndarray, limit_m_s: float) -> np.ndarray:
    """The speed at which each moment was reached, in the plane, since lifts are fast."""

    def since(back: int) -> np.ndarray:
        distance_m = np.hypot(*(xy_m[back:] - xy_m[:-back]).T) - TRUTH_SLACK_M
        step_s = time_s[back:] - time_s[:-back]
        # Moments that share a time have a clock of whole seconds.
        speed_m_s = distance_m.clip(0) / np.where(step_s > 0, step_s, 1.0) * (track[back:] == track[:-back])
        return np.append(np.zeros(min(back, len(time_s))), speed_m_s)

    speed_m_s = since(1)
    # The way back from a single wrong position is not itself a mistake.
    return np.where(np.roll(speed_m_s, 1) > limit_m_s, np.minimum(speed_m_s, since(2)), speed_m_s)


def _repeats(readings: pd.DataFrame, first: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """A reading that its moment already holds, or a whole scan that its track already holds at that time."""
    content = pd.util.hash_pandas_object(readings[["anchor", "rssi_dbm"]], index=False).to_numpy()
    edges = [*first[::MOMENTS_AT_ONCE].tolist(), len(content)]
    keys = (content[start:stop] + moment[start:stop].astype(np.uint64) for start, stop in pairwise(edges))
    repeated = np.concatenate([pd.Series(part).duplicated().to_numpy() for part in keys])
    scans = readings[["track", "time_s"]].take(first).assign(content=np.add.reduceat(content, first))
    return repeated | (scans.duplicated().to_numpy() & (readings["scan"].to_numpy()[first] != LOOSE))[moment]
