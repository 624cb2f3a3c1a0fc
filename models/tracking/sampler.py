"""Which sequences a survey gives, and how many of them an epoch takes."""

import numpy as np

from radiofix.models.tracking.area import Area
from radiofix.models.tracking.generator import Generator
from radiofix.models.tracking.options import Options
from radiofix.models.tracking.resampling import WalkResampler
from radiofix.models.tracking.sequences import Sequences
from radiofix.models.tracks import Tracks

# Scans an epoch. Real walks are overfitted after about 160 passes; generated ones never are, and only time limits them.
PER_WALKED_SCAN, PER_UNWALKED_M2, PER_PLACE = 6, 280, 1_500
EPOCH_SCANS = 10_000, 110_000
ROOM_STAY_S = 60.0  # a survey of rooms has no moves between them but the jumps
MIN_SHARE = 0.2  # of a batch, for each source that a mixed survey has


class Sampler:
    """Walks are resampled. Points and single scans say nothing of motion, so walks are generated from their map."""

    def __init__(self, tracks: Tracks, options: Options) -> None:
        random = np.random.default_rng(options.seed)
        jumps_per_s = options.jumps_per_minute / 60
        self.sources: list[tuple[WalkResampler | Generator, float]] = []
        self.generator: Generator | None = None  # where nothing else is drawn from
        if not tracks.has_xy:
            self.sources.append((WalkResampler(tracks, options, max(jumps_per_s, 1 / ROOM_STAY_S), random), 1.0))
            scans = PER_PLACE * len(tracks.places)
        else:
            area, walks = Area(tracks), tracks.take(~tracks.standing)
            generated = float(np.clip(area.unwalked_share, MIN_SHARE, 1 - MIN_SHARE))
            if len(walks) in (0, len(tracks)):
                generated = float(len(walks) == 0)
            if generated < 1:
                self.sources.append((WalkResampler(walks, options, jumps_per_s, random), 1 - generated))
            if generated > 0:
                generator = Generator(tracks, area, jumps_per_s, random)
                self.sources.append((generator, generated))
                self.generator = None if len(walks) else generator
            scans = PER_WALKED_SCAN * len(walks) + round(PER_UNWALKED_M2 * area.unwalked_m2)
        self.epoch_scans = int(np.clip(scans, *EPOCH_SCANS))

    def draw(self, count: int, length: int) -> Sequences:
        return Sequences.join([source.draw(max(1, round(count * share)), length) for source, share in self.sources])
