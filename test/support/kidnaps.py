"""A robot that is carried about a mapped hall, unknown to its odometry."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.recording import Scenario, simulate
from loop_closure_ros.simulation.routes import laps, standing
from support.scenes import SMALL, with_pixels

LAP = 70
RATE = 4
T_WORLD_MAP = laps(1, LAP)[0]
WAYS = "driving", "covered", "at rest"
MOST_ERROR = 0.5


def map_hall(path, share=1.15, *overrides, **options):
    with Pipeline(load_config([], [f"map.path:={path}", *overrides])) as pipeline:
        pipeline.run(simulate(Scenario(route=laps(share, LAP), camera=SMALL, rate=RATE, **options)).events())
    return path


def stretch(start, frames):
    return laps(frames / LAP, LAP, start=start)


@dataclass
class Trip:
    """The true route, the one that the wheels feel, and the frames in which the lens is covered."""

    route: list
    felt: list
    covered: set

    @classmethod
    def along(cls, poses):
        return cls(list(poses), list(poses), set())

    def __len__(self):
        return len(self.route)

    def drive(self, poses, covered=False):
        for pose in poses:
            self._add(pose, between(self.route[-1], pose), covered)
        return self

    def rest(self, seconds, covered=False):
        return self.drive([self.route[-1]] * round(seconds * RATE), covered)

    def carry(self, pose, felt_metres=0.0):
        self._add(pose, standing(felt_metres, 0), False)
        return self

    def _add(self, pose, felt_step, covered):
        if covered:
            self.covered.add(len(self))
        self.route.append(pose)
        self.felt.append(self.felt[-1] @ felt_step)

    def error(self, frame, T_map_body):
        if T_map_body is None:
            return np.inf
        return distance(between(between(T_WORLD_MAP, self.route[frame]), T_map_body))

    def frames(self, seed=1, **options):
        """The events of each frame."""
        simulation = simulate(Scenario(route=self.route, camera=SMALL, rate=RATE, **options), seed)
        simulation = replace(simulation, odometry=Drift().odometry(self.felt, np.random.default_rng(seed)))

        def cover(index, pixels):
            return replace(pixels, image=pixels.image // 64) if index in self.covered else pixels

        return [list(events) for _, events in groupby(with_pixels(simulation, cover), lambda event: event.stamp)]


def kidnaps(seeds):
    """One trip with a kidnap for each seed, and for each its way and the first frame after it.

    The robot is put down beside the mapped route, at least a tenth of a lap away, and goes on for ten frames.
    """
    trip, turn, arrivals = Trip.along(stretch(1.0, 6)), 1 + 6 / LAP, []
    for seed in seeds:
        random, way = np.random.default_rng(seed), WAYS[seed % len(WAYS)]
        if way == "covered":
            trip.drive(stretch(turn, 3), covered=True)
        turn += random.uniform(0.15, 0.85)
        aside = standing(0, random.uniform(-0.25, 0.25), random.uniform(-0.15, 0.15))
        first, *rest = (pose @ aside for pose in stretch(turn, 10))
        arrivals.append((way, len(trip)))
        trip.carry(first, felt_metres=0.0 if way == "at rest" else 0.3)
        if way == "at rest":
            trip.rest(7)
        trip.drive(rest)
        turn += 10 / LAP
    return trip, arrivals


class Sample(NamedTuple):
    """What the robot says once a frame is dealt with."""

    keyframes: int
    state: str
    error: float

    @property
    def is_found(self):
        return self.state == "tracking" and self.error <= MOST_ERROR

    @property
    def is_deceived(self):
        return self.state == "tracking" and self.error > MOST_ERROR


class Outcome(NamedTuple):
    """In keyframes from the kidnap on."""

    way: str
    noticed: float  # Until the robot last said "tracking" with a wrong pose, and one more.
    recovered: float


def outcomes(samples, arrivals):
    found = []
    for (way, first), (_, end) in zip(arrivals, [*arrivals[1:], (None, len(samples))], strict=True):
        after = [
            sample._replace(keyframes=sample.keyframes - samples[first - 1].keyframes) for sample in samples[first:end]
        ]
        noticed = 1 + max((sample.keyframes for sample in after if sample.is_deceived), default=0)
        recovered = next((sample.keyframes for sample in after if sample.is_found), np.inf)
        found.append(Outcome(way, noticed, recovered))
    return found
