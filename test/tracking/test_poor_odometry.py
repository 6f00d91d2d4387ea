"""The images witness every step."""

from dataclasses import replace

import numpy as np
import pytest
from support.faults import PlanarDrift, rescaled, slipped
from support.scenes import LAP, SENSORS, run, small, with_pixels

from loop_closure_ros.geometry.poses import angle, between, distance, make_pose
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.routes import laps, mount, standing
from loop_closure_ros.simulation.textures import collage
from loop_closure_ros.tools.evaluation.trajectory_error import trajectory_error

RAISED = make_pose(np.eye(3), [0, 0, 1])  # Monocular odometry follows the camera itself.
each_sensor = pytest.mark.parametrize("sensor", ["mono", "rgbd"])


def scaled_error(outcome, truth=None):
    """After the best similarity, for a trajectory of an arbitrary unit."""
    stamps, poses = outcome.pipeline.trajectory()
    true = [(truth or outcome.simulation.truth)[outcome.simulation.stamps.index(stamp)] for stamp in stamps]
    found, wanted = (np.array(each)[:, :3, 3] - np.mean(each, axis=0)[:3, 3] for each in (poses, true))
    u, spread, vt = np.linalg.svd(found.T @ wanted)
    return np.sqrt(((spread.sum() / (found**2).sum() * found @ u @ vt - wanted) ** 2).sum(axis=1).mean())


@each_sensor
def test_a_slip_is_mended_where_it_happened_without_any_loop(sensor):
    simulation = slipped(small(route=laps(0.6, LAP), **SENSORS[sensor]), 18, standing(0.5, 0.1, 0.3))
    outcome = run(simulation)
    poses = outcome.pipeline.trajectory()[1]
    error = between(between(poses[17], poses[18]), between(simulation.truth[17], simulation.truth[18]))
    assert not outcome.loops
    assert outcome.pipeline.counts["place"]["steps.corrected"] >= 1
    assert distance(error) < 0.08
    assert np.degrees(angle(error)) < 1.5


@each_sensor
def test_excellent_odometry_stays_excellent(sensor):
    outcome = run(small(drift=Drift(0.0005, 0, 0), **SENSORS[sensor]))
    assert outcome.metric
    assert outcome.trajectory_errors()[1] < 0.02


@each_sensor
def test_a_lorry_that_slides_across_the_view_does_not_move_the_robot(sensor):
    simulation = small(drift=PlanarDrift(), **SENSORS[sensor])
    side = collage(8, 3, seed=9)

    def hidden(index, pixels):
        if not 25 <= index < 37:
            return pixels
        image = pixels.image.copy()
        image[:190] = np.roll(side, -16 * index, axis=1)[:190, :320]
        depth = None if pixels.depth is None else np.where(np.arange(240)[:, None] < 190, 1.3, pixels.depth)
        return replace(pixels, image=image, depth=depth)

    outcome = run(simulation, with_pixels(simulation, hidden))
    outcome.assert_closes()
    before, after = outcome.trajectory_errors()
    assert after < before


def test_a_scale_that_wanders_is_held_by_the_images():
    simulation = small()
    simulation = rescaled(simulation, np.linspace(1, 1.15, simulation.frames))
    outcome = run(simulation)
    assert outcome.standing
    assert scaled_error(outcome) < 0.12


@pytest.mark.parametrize("unit", [0.02, 40])
def test_odometry_of_an_arbitrary_unit_closes_loops_but_none_is_metric(unit):
    simulation = small(T_body_camera=mount(ahead=0, height=0), route=[RAISED @ pose for pose in small().truth])
    outcome = run(rescaled(simulation, [unit] * simulation.frames), **{"odometry.metric": False})
    assert len(outcome.standing) >= 5
    assert not outcome.metric
    assert scaled_error(outcome) < 0.15


@pytest.mark.parametrize("sensor", ["mono", "rgbd", "stereo"])
def test_a_calibrated_camera_alone_gives_a_trajectory(sensor):
    simulation = small(drift=None, **SENSORS[sensor])
    outcome = run(simulation)
    cameras = [pose @ simulation.scenario.T_body_camera for pose in simulation.truth]
    assert len(outcome.pipeline.trajectory()[0]) >= 0.9 * simulation.frames
    if sensor == "mono":
        assert {loop.kind for loop in outcome.loops} <= {Kind.DIRECTION, Kind.PLACE}
        assert scaled_error(outcome, cameras) < 0.4
    else:
        assert trajectory_error(outcome.pipeline.trajectory(), (simulation.stamps, cameras)) < 0.1
