"""Walks, drives and stays that nobody made: a route, the radio map along it, and the survey's own noise."""

import numpy as np

from radiofix.models.tracking.area import Area
from radiofix.models.tracking.radio_map import RadioMap
from radiofix.models.tracking.sequences import Sequences, paces, usual_gaps_s
from radiofix.models.tracks import Tracks

ROUTE_STEPS, PASSES = 160, 30  # the routes pass each node of the area about this often
SLOWEST_M_S, FASTEST_M_S = 0.15, 1.5  # from a shuffle to a brisk walk; the public WiFi walks go at about 0.3
STAY_SHARE, SPELL_S = 0.25, 120.0  # a device starts or stops about once a spell
NOISE_SPREAD = 0.15  # devices and days differ in noisiness by about this share
FADE_M = 0.06  # half a wavelength at 2.4 GHz
SHADOW_DB, SHADOW_M = 1.5, 2.0  # what a map misses between its spots, and the distance over which that is alike


class Generator:
    def __init__(self, tracks: Tracks, area: Area, jumps_per_s: float, random: np.random.Generator) -> None:
        self.tracks, self.area, self.jumps_per_s, self.random = tracks, area, jumps_per_s, random
        self.map = radio_map = RadioMap(tracks, area)
        self.routes_m = area.routes_m(PASSES * len(area.nodes_m) // ROUTE_STEPS + 1, ROUTE_STEPS, random)
        self.gap_s = usual_gaps_s(tracks)
        heard = tracks.rssi_dbm < 0
        self.weakest_dbm = tracks.rssi_dbm.min()
        # Every departure from the map, anchor after anchor, each in time order.
        self.departures_db = (tracks.rssi_dbm - radio_map.left_out_dbm[radio_map.spot]).T[heard.T]
        self.departures = heard.sum(axis=0).clip(1)
        self.first_departure = (np.cumsum(heard.sum(axis=0)) - self.departures).clip(0)

    def draw(self, count: int, length: int, stay_share: float = STAY_SHARE) -> Sequences:
        slowness, speedup = paces(count, self.random)
        gap_s = self.random.choice(self.gap_s, (count, length)) * slowness
        xyz_m = self._move(gap_s, speedup, stay_share)
        node = self.area.node_at(xyz_m)
        noise_db = self._fading_db(xyz_m) + self._shadow_db(xyz_m)
        noise_db *= self.random.lognormal(0, NOISE_SPREAD, (count, 1, 1))
        rssi_dbm = (self.map.level_dbm[node] + noise_db).round().clip(self.weakest_dbm, -1)
        rssi_dbm *= self.random.random(rssi_dbm.shape, np.float32) < self.map.heard_share[node]
        return Sequences(rssi_dbm, gap_s, xyz_m.astype(np.float32), self.area.place[node])

    def _move(self, gap_s: np.ndarray, speedup: np.ndarray, stay_share: float) -> np.ndarray:
        random, count = self.random, len(gap_s)
        speed_m_s = speedup * SLOWEST_M_S * (FASTEST_M_S / SLOWEST_M_S) ** random.random((count, 1))
        spells = np.cumsum(random.random(gap_s.shape) < gap_s / SPELL_S, axis=1)
        moving = (spells + (random.random((count, 1)) >= stay_share)) % 2
        covered_m = np.cumsum(speed_m_s * random.lognormal(0, 0.15, gap_s.shape) * gap_s * moving, axis=1)
        end = ROUTE_STEPS - 1.001
        along = covered_m / self.area.step_m + random.uniform(0, 2 * end, (count, 1))
        share, point = np.modf(end - np.abs(along % (2 * end) - end))  # there and back again
        jumps = np.cumsum(random.random(gap_s.shape) < gap_s * self.jumps_per_s, axis=1)
        route = (random.integers(len(self.routes_m), size=(count, 1)) + jumps) % len(self.routes_m)
        before_m, after_m = (self.routes_m[route, point.astype(int) + ahead] for ahead in (0, 1))
        # What never moves may lie anywhere, also by a wall, where routes seldom go.
        spots_m = random.choice(self.area.nodes_m, gap_s.shape)[
            np.arange(count)[:, None], jumps.clip(max=gap_s.shape[1] - 1)
        ]
        return np.where(covered_m[:, -1:, None] > 0, before_m + share[:, :, None] * (after_m - before_m), spots_m)

    def _fading_db(self, xyz_m: np.ndarray) -> np.ndarray:
        """Each anchor replays a run of its real departures, and starts another once the device has left the fade.

        So a device that stands keeps its fade, as real ones do, and one that moves averages fades away.
        """
        random, (count, length, _) = self.random, xyz_m.shape
        covered_m = np.linalg.norm(np.diff(xyz_m, axis=1, prepend=xyz_m[:, :1]), axis=2).cumsum(axis=1)
        fade = np.floor(covered_m / FADE_M + random.random((count, 1)))
        entered = np.maximum.accumulate(np.arange(length) * (np.diff(fade, prepend=-1) > 0), axis=1)
        starts = random.integers(2**30, size=(count, length, len(self.departures)))[np.arange(count)[:, None], entered]
        return self.departures_db[self.first_departure + (starts + np.arange(length)[:, None]) % self.departures]

    def _shadow_db(self, xyz_m: np.ndarray) -> np.ndarray:
        """A wave for each anchor and sequence, so that the network does not trust the map's every ripple."""
        waves = self.random.standard_normal((len(xyz_m), 4, len(self.departures)), np.float32)
        return SHADOW_DB * 2**0.5 * np.sin(xyz_m.astype(np.float32) @ waves[:, :3] / SHADOW_M + np.pi * waves[:, 3:])
