from dataclasses import replace

import numpy as np
import pytest
from support.scenes import LAP, REVISITS, SENSORS, run, small

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.records.inputs import Odometry, Transform
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.routes import mount


@pytest.mark.parametrize("yaw", [0, -90], ids=["ahead", "sideways"])
def test_constraints_are_in_base_link(yaw):
    outcome = run(small(T_body_camera=mount(ahead=0.3, pitch=np.radians(20), yaw=np.radians(yaw))))
    outcome.assert_closes(metres=0.05)
    assert {(loop.query.body_frame, loop.match.body_frame) for loop in outcome.loops} == {("base_link", "base_link")}


def test_a_missing_transform_is_named_and_never_taken_for_the_identity(caplog):
    simulation = small()
    outcome = run(simulation, (event for event in simulation.events() if not isinstance(event, Transform)))
    assert any("base_link" in message and "camera_optical" in message for message in caplog.messages)
    assert not outcome.metric
    assert not [loop for loop in outcome.loops if loop.kind is not Kind.PLACE and loop.query.body_frame == "base_link"]


def test_without_odometry_one_camera_gives_directions():
    outcome = run(small(drift=None))
    outcome.assert_closes(kind=Kind.DIRECTION)
    assert not outcome.metric


def test_odometry_that_drifts_two_percent_is_corrected():
    """The covariance that odometry claims never reaches the stages, so a claim of 1 mm cannot veto a loop."""
    outcome = run(small(drift=Drift(noise=0.02, scale_error=0.02, turn=0.005)))
    outcome.assert_closes()
    before, after = outcome.trajectory_errors()
    assert after < before / 2


@pytest.mark.parametrize("sensor", ["mono", "rgbd"])
def test_a_true_loop_gets_through_after_very_large_drift(sensor):
    simulation = small(drift=Drift(turn=0.03), **SENSORS[sensor])
    assert (
        distance(between(simulation.odometry[0], simulation.odometry[LAP])) > 2.5
    )  # A tenth of the lap, and 40 degrees.
    outcome = run(simulation)
    outcome.assert_closes(share=0.5)
    before, after = outcome.trajectory_errors()
    assert after < before / 3


@pytest.mark.parametrize(("sensor", "scale"), [("rgbd", 0.5), ("rgbd", 1.3), ("stereo", 2.0)])
def test_odometry_at_the_wrong_scale_is_reported_and_does_not_bend_the_loops(caplog, sensor, scale):
    outcome = run(small(drift=Drift(scale_error=scale - 1), **SENSORS[sensor]))
    assert any("odometry" in message and ("scale" in message or "metric" in message) for message in caplog.messages)
    outcome.assert_closes(share=0.5)


def test_odometry_that_resets_starts_a_session_which_the_next_loop_joins():
    simulation, lost = small(), 40

    def reset(event):
        if isinstance(event, Odometry) and event.stamp >= simulation.stamps[lost]:
            return replace(event, T_odom_body=between(simulation.odometry[lost], event.T_odom_body))
        return event

    outcome = run(simulation, map(reset, simulation.events()))
    assert [pose.id.session for pose in outcome.pipeline.keyframes] == [0] * lost + [1] * (LAP + REVISITS - lost)
    outcome.assert_closes()
    before, after = outcome.trajectory_errors()
    assert after < 2 * before
