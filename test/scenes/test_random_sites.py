"""Warehouses and hotels drawn at random, with odometry that slips and a robot that is pushed.

SITE_SEEDS=0:200 runs more of them.
"""

import os

import numpy as np
import pytest
from support.faults import PlanarDrift, pushed, slipped
from support.scenes import SENSORS, run, small
from support.sites import hotel, warehouse

from loop_closure_ros.simulation.routes import standing

SEEDS = [0, 1, 14, 27]  # In 14, two aisles glimpse one wall. In 27, the robot is pushed in a turn.
if "SITE_SEEDS" in os.environ:
    SEEDS = range(*map(int, os.environ["SITE_SEEDS"].split(":")))


def drawn(seed):
    random = np.random.default_rng([seed, 1])
    length = int(random.integers(7, 12))
    unique = random.choice([0, 0.2, 0.5])
    if seed % 2:
        scene, route = hotel(random, length, unique)
    else:
        scene, route = warehouse(random, int(random.integers(3, 5)), length, unique)
    push = int(random.integers(20, len(route) - 20))
    skipped = random.choice([0, 2, 4])
    route = route[:push] + route[push + skipped :]
    drift = PlanarDrift(random.uniform(0.005, 0.02), random.normal(0, 0.01), random.normal(0, 0.002))
    simulation = small(seed, scene=scene, route=route, drift=drift, **SENSORS[random.choice(["mono", "rgbd"])])
    if skipped:
        simulation = pushed(simulation, push)
    for frame in random.integers(10, len(route), random.integers(3)):
        simulation = slipped(simulation, frame, standing(random.normal(0, 0.15), 0, random.normal(0, 0.1)))
    return simulation


@pytest.mark.parametrize("seed", SEEDS)
def test_no_false_loop_stands_and_the_trajectory_is_no_worse(seed):
    outcome = run(drawn(seed))
    before, after = outcome.trajectory_errors()
    print(f"{len(outcome.standing)} of {len(outcome.loops)} loops stand, {before:.3f} to {after:.3f} m")
    assert not outcome.misplaced()
    assert outcome.standing
    assert after <= before
