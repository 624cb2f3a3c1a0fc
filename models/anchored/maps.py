"""A region's radio map: each anchor's level in each cell, and how well samples match it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from radiofix.errors import RadiofixError
from radiofix.models.anchored.samples import PASSING_DB2, Samples

MAPS_FILE, MAPS_FORMAT = "maps.npz", 1
# Silence is evidence too. An anchor is heard down to about the weakest level, and is missed now and then even above it.
HEARING_DB, MISSED = 4.0, 0.15
LOUD_DB = 20.0  # anchors within this much of the loudest say which region a device is in
DEVICE_DB = 4.0  # the deviation of a device's gain, where a map is judged


@dataclass(frozen=True)
class RegionMap:
    anchors: np.ndarray  # [M] indices into the model's
    votes: np.ndarray  # [M] how much hearing each of them says that a device is in this region
    cells_m: np.ndarray  # [K, 3]
    log_prior: np.ndarray  # [K]
    level_db: np.ndarray  # [M, K]
    log_silence: np.ndarray  # [M, K] of the chance that the anchor is not heard
    lasting_db2: np.ndarray  # [M] the variance about the map that more readings do not average away
    used: np.ndarray  # [K] how many unlabelled samples it learnt from, spread over the cells where they may have been
    trust: np.ndarray  # [] from 0 for the law alone, to 1 where the samples cover the region

    def weights(self, samples: Samples) -> np.ndarray:
        return samples.count / (self.lasting_db2 * samples.count + PASSING_DB2)

    def locate(self, samples: Samples, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For samples of this region's anchors: each cell's probability [S, K], and the device's likely gain [S]."""
        log_odds, gain_db = match(samples.level_db, weight, self.level_db, np.float32(DEVICE_DB))
        probability = softmax(log_odds + self.log_prior + (samples.count == 0) @ self.log_silence)
        return probability, (probability * gain_db).sum(axis=1)

    def each_hidden(self, samples: Samples) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Each anchor, the samples that heard it, and what `locate` makes of those from the other anchors alone."""
        for column in range(len(self.anchors)):
            rows = np.flatnonzero(samples.count[:, column])
            weight = self.weights(heard := samples.take(rows))
            weight[:, column] = 0
            yield column, rows, *self.locate(heard, weight)


def match(
    level_db: np.ndarray, weight: np.ndarray, map_db: np.ndarray, device_db: np.ndarray | np.float32
) -> tuple[np.ndarray, np.ndarray]:  # [S, M], [S, M], [M, K] to [S, K] twice
    """The log odds of each cell whatever the device's gain, which deviates by `device_db`; and that gain there."""
    weighted_db = weight * level_db
    excess = weighted_db.sum(axis=1, keepdims=True) - weight @ map_db
    gain_db = excess / (weight.sum(axis=1, keepdims=True) + device_db**-2)
    return weighted_db @ map_db - weight @ (np.square(map_db) / 2) + excess * gain_db / 2, gain_db


def softmax(log_odds: np.ndarray) -> np.ndarray:
    odds = np.exp(np.maximum(log_odds - log_odds.max(axis=1, keepdims=True), -40))  # denormal numbers are slow
    return odds / odds.sum(axis=1, keepdims=True)


def log_silence(level_db: np.ndarray, weakest_db: float) -> np.ndarray:
    return np.log(MISSED + (1 - MISSED) / (1 + np.exp(((level_db - weakest_db) / HEARING_DB).clip(max=30))))


def region_votes(samples: Samples, anchors: Sequence[np.ndarray], votes: Sequence[np.ndarray]) -> np.ndarray:
    """[S, regions]. Several anchors have a say, so one whose place is mistyped cannot carry a device off."""
    level_db = np.where(samples.count > 0, samples.level_db, -1e3)
    loudness = (level_db - level_db.max(axis=1, keepdims=True) + LOUD_DB).clip(0) * (samples.count > 0)
    return np.column_stack([loudness[:, columns] @ vote for columns, vote in zip(anchors, votes, strict=True)])


def by_region(samples: Samples, maps: Sequence[RegionMap]) -> Iterator[tuple[RegionMap, np.ndarray]]:
    """Each map that has any of the samples, with their rows."""
    region = region_votes(samples, [one.anchors for one in maps], [one.votes for one in maps]).argmax(axis=1)
    return ((maps[number], np.flatnonzero(region == number)) for number in np.unique(region))


def unexplained_db(
    samples: Samples, anchors: Sequence[str], maps: Sequence[RegionMap], mapped: Sequence[str]
) -> np.ndarray:
    """[S, A] how far each level is from what the maps expect, given the sample's other anchors. NaN where not judged.

    `anchors` name the samples' columns, and are among `mapped`, which name the maps' anchors.
    """
    number = {anchor: number for number, anchor in enumerate(mapped)}
    columns = np.array([number[anchor] for anchor in anchors], int)
    level_db, count = np.zeros((2, len(samples), len(mapped)), np.float32)
    level_db[:, columns], count[:, columns] = samples.level_db, samples.count
    samples, missed_db = replace(samples, level_db=level_db, count=count), np.full(count.shape, np.nan)
    for radio_map, members in by_region(samples, maps):
        own = samples.take(members, radio_map.anchors)
        for column, rows, probability, gain_db in radio_map.each_hidden(own):
            expected_db = probability @ radio_map.level_db[column] + gain_db
            missed_db[members[rows], radio_map.anchors[column]] = np.abs(own.level_db[rows, column] - expected_db)
    return missed_db[:, columns]


def save_maps(folder: Path, maps: Sequence[RegionMap]) -> None:
    arrays = {f"{number} {name}": value for number, one in enumerate(maps) for name, value in vars(one).items()}
    np.savez_compressed(folder / MAPS_FILE, allow_pickle=False, format_version=MAPS_FORMAT, regions=len(maps), **arrays)


def load_maps(folder: Path) -> list[RegionMap]:
    with np.load(folder / MAPS_FILE) as stored:
        if (found := stored["format_version"]) > MAPS_FORMAT:
            raise RadiofixError(f"The model's maps have format {found}; this radiofix reads up to {MAPS_FORMAT}.")
        names = [field.name for field in fields(RegionMap)]
        return [RegionMap(*(stored[f"{number} {name}"] for name in names)) for number in range(stored["regions"])]
