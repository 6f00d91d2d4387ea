"""A wrong mount, clock or lens is noticed, and mended or made harmless."""

from dataclasses import replace

import numpy as np
import pytest
from support.faults import PlanarDrift, misreported, stop_and_go, turned
from support.scenes import SENSORS, SMALL, run, small

from loop_closure_ros.geometry.poses import between, distance, to_row
from loop_closure_ros.records.inputs import Odometry, Transform
from loop_closure_ros.simulation.recording import BODY_FRAME


def findings(outcome):
    return {subject: text for (_, subject), text in outcome.pipeline.place.findings.items()}


def worst_pose(outcome):
    return max(
        (
            distance(between(loop.T_match_query, outcome.true_pose(loop)))
            for loop in outcome.standing
            if loop in outcome.metric
        ),
        default=0,
    )


@pytest.mark.parametrize("sensor", ["mono", "rgbd"])
def test_a_sound_set_up_gives_no_finding(sensor):
    outcome = run(small(**SENSORS[sensor]))
    assert not findings(outcome)
    assert outcome.pipeline.counts["place"]["steps.confirmed"] > 60


@pytest.mark.parametrize(("sensor", "degrees"), [("mono", (0, 0, 180)), ("mono", (90, 0, 0)), ("rgbd", (0, 90, 0))])
def test_a_mount_with_wrong_axes_is_estimated_and_used(sensor, degrees):
    simulation = small(**SENSORS[sensor])
    outcome = run(simulation, misreported(simulation, simulation.scenario.T_body_camera @ turned(*degrees)))
    assert "odometry.mount" in findings(outcome)["mount"]
    assert len(outcome.metric) >= 8
    assert worst_pose(outcome) < 0.3
    before, after = outcome.trajectory_errors()
    assert after < before


def test_late_images_are_reported_with_their_delay_and_do_no_harm():
    simulation = small(route=stop_and_go(1.4, 80), rate=5)
    outcome = run(simulation, misreported(simulation, late=0.4))
    assert float(findings(outcome)["clock"].split()[4]) == pytest.approx(0.4, abs=0.06)
    before, after = outcome.trajectory_errors()
    assert after < before


def test_the_parameters_for_mount_and_delay_take_the_faults_away():
    simulation = small(route=stop_and_go(1.4, 80), rate=5)
    mount = " ".join(map(str, to_row(simulation.scenario.T_body_camera)))
    events = misreported(simulation, np.eye(4), late=0.4)
    outcome = run(simulation, events, **{"odometry.mount": mount, "odometry.image_delay": 0.4})
    assert not findings(outcome)
    outcome.assert_closes(range(82, 112), share=0.5)


def test_a_focal_length_that_is_half_the_real_one_is_reported_and_no_pose_rests_on_it():
    simulation = small(depth=True)
    outcome = run(simulation, misreported(simulation, camera=replace(SMALL, fx=SMALL.fx / 2, fy=SMALL.fy / 2)))
    assert "focal length" in findings(outcome)["lens"]
    assert outcome.standing
    assert worst_pose(outcome) == 0
    before, after = outcome.trajectory_errors()
    assert after <= 1.02 * before


def test_odometry_whose_frames_have_one_name_takes_its_child_from_tf():
    simulation = small()

    def events():
        for event in simulation.events():
            if isinstance(event, Odometry):
                yield Transform(event.stamp, "world", BODY_FRAME, event.T_odom_body, static=False)
                yield Odometry(event.stamp, event.T_odom_body, "world", "world")
            else:
                yield event

    run(simulation, events()).assert_closes()


def test_a_ground_robot_stays_on_the_floor_although_its_mount_is_a_little_off():
    simulation = small(drift=PlanarDrift())
    outcome = run(simulation, misreported(simulation, turned(3, 0, 0) @ simulation.scenario.T_body_camera))
    assert len(outcome.metric) >= 8
    assert np.abs(np.array(outcome.pipeline.trajectory()[1])[:, 2, 3]).max() < 0.02
