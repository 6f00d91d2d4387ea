"""The covariance of metric loops, on robots whose lens, mount and clock have the usual small errors."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2
from support.faults import misreported, turned
from support.scenes import SENSORS, SMALL, run, small

from loop_closure_ros.simulation.buildings import hall
from loop_closure_ros.simulation.routes import laps, mount

ROBOTS = 3
FOCAL_SHARE, CENTRE_PIXELS, MOUNT_DEGREES, CLOCK_SECONDS = 0.008, 1.0, 0.7, 0.01  # Standard deviations.


def loops_of_a_random_robot(sensor, seed):
    random = np.random.default_rng([seed, list(SENSORS).index(sensor), 7])
    route = laps(1.7, int(random.integers(46, 56)), offset=random.uniform(0.1, 0.5), start=random.random())
    T_body_camera = mount(pitch=random.uniform(0, 0.35), yaw=random.uniform(-0.6, 0.6))
    settings = {"route": route, "T_body_camera": T_body_camera, "pixel_noise": random.uniform(2, 5)}
    simulation = small(seed, scene=hall(seed % 2), **settings, **SENSORS[sensor])
    focal = SMALL.fx * (1 + random.normal(0, FOCAL_SHARE))
    cx, cy = random.normal((SMALL.cx, SMALL.cy), CENTRE_PIXELS)
    lens = replace(SMALL, fx=focal, fy=focal, cx=cx, cy=cy)
    told = T_body_camera @ turned(*random.normal(0, MOUNT_DEGREES, 3))
    events = misreported(simulation, told, lens, late=random.normal(0, CLOCK_SECONDS))
    outcome = run(simulation, events, **{"graph.enabled": False})
    assert all(np.linalg.eigvalsh(loop.covariance)[0] > 0 for loop in outcome.loops)
    return [(outcome.mahalanobis(loop), np.sqrt(loop.covariance[:3, :3].trace())) for loop in outcome.metric]


@pytest.mark.parametrize("sensor", SENSORS)
def test_errors_fall_inside_the_95_percent_ellipsoid_which_stays_useful(sensor):
    distances, sigmas = np.array([each for seed in range(ROBOTS) for each in loops_of_a_random_robot(sensor, seed)]).T
    inside = np.mean(distances <= chi2.ppf(0.95, 6))
    print(f"{inside:.1%} of {len(distances)} inside, median chi2 {np.median(distances):.1f}")
    assert len(distances) >= 60
    assert inside >= 0.85
    assert np.median(sigmas) < 0.08
    assert np.median(distances) > chi2.median(6) / 16, "deviations are four times too wide"
