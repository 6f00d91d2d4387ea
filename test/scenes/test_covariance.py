"""The covariance of metric loops, checked against exact poses."""

import numpy as np
from scipy.stats import chi2
from support.scenes import SENSORS, SMALL, run, small

from loop_closure_ros.simulation.buildings import hall
from loop_closure_ros.simulation.recording import CAMERA
from loop_closure_ros.simulation.routes import laps, mount

SETTINGS = [
    {"camera": CAMERA, "route": laps(1.6, 50)},
    {"camera": SMALL, "route": laps(2.1, 46, offset=0.5, start=0.4), "pixel_noise": 5},
    {"camera": SMALL, "route": laps(2, 54, offset=0.1, start=0.7), "T_body_camera": mount(pitch=0.35, yaw=-0.6)},
]


def squared_distances(sensor):
    simulations = (small(k, scene=hall(k % 2), **setting, **SENSORS[sensor]) for k, setting in enumerate(SETTINGS))
    outcomes = [run(simulation, **{"graph.enabled": False}) for simulation in simulations]
    return np.array([outcome.mahalanobis(loop) for outcome in outcomes for loop in outcome.metric])


def test_errors_fall_inside_the_95_percent_ellipsoid_about_as_often_as_they_should():
    distances = {sensor: squared_distances(sensor) for sensor in SENSORS}
    inside = {sensor: values <= chi2.ppf(0.95, 6) for sensor, values in distances.items()}
    together = np.concatenate(list(inside.values()))
    lines = [
        f"{s}: {inside[s].mean():.1%} of {len(d)} inside, median chi2 {np.median(d):.1f}" for s, d in distances.items()
    ]
    print(*lines, f"all: {together.mean():.1%} of {len(together)} inside", sep="\n")

    assert len(together) >= 500
    assert 0.9 <= together.mean() <= 0.995
    for sensor, values in inside.items():  # No sensor hides behind the others.
        assert len(values) >= 100, sensor
        assert values.mean() >= 0.85, sensor
        assert np.median(distances[sensor]) > chi2.median(6) / 9, f"{sensor}: deviations are three times too wide"
