"""Different places that look the same, and routes that should close nothing."""

from dataclasses import replace

import numpy as np
import pytest
from support.scenes import SENSORS, run, small, spliced, with_frames

from loop_closure_ros.simulation.buildings import box, hall, wall
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.recording import simulate
from loop_closure_ros.simulation.routes import laps, line, mount, standing
from loop_closure_ros.simulation.scene import Scene

FACING_LEFT = mount(pitch=0, yaw=np.pi / 2)


def corridor(contrast=1.0):
    return box((-3, -2, 0), (27, 2, 3), seed=1, contrast=contrast)


@pytest.mark.parametrize("sensor", ["mono", "rgbd"])
@pytest.mark.parametrize(("width", "contrast"), [(2, 1), (2, 0.05), (6, 1)], ids=["poster", "bare_walls", "mural"])
def test_the_same_poster_20_m_on_closes_no_loop(sensor, width, contrast):
    """The mural fills the view for ten frames, so only the odometry can tell the two apart."""
    posters = [wall((x - width / 2, 1.98), (x + width / 2, 1.98), 99, (0, 1.2 + width / 3)) for x in (2, 22)]
    scene, route = Scene(corridor(contrast) + posters), line((0, 0, 0), (24, 0, 0), 73)
    outcome = run(small(scene=scene, route=route, T_body_camera=FACING_LEFT, **SENSORS[sensor]))
    assert not [outcome.describe(loop) for loop in outcome.loops]
    assert outcome.pipeline.counts["place"]["candidates"] > 0


@pytest.mark.parametrize("sensor", ["mono", "rgbd"])
@pytest.mark.parametrize("drift", [Drift(), None], ids=["odometry", "images_only"])
def test_a_cart_seen_at_two_places_closes_no_loop(sensor, drift):
    """The cart fills up to half of the view, and the robot passes it in the same way both times."""

    def passing(x):
        cart = box((x, 0.5, 0), (x + 1.2, 1.5, 1.6), seed=50)
        scene, route = Scene(corridor(0.6) + cart), line((0, 0, 0), (18, 0, 0), 61)
        return small(scene=scene, route=route, drift=drift, T_body_camera=mount(yaw=0.3), **SENSORS[sensor])

    first = passing(4)
    outcome = run(first, spliced(first, passing(19), 25))
    assert not [outcome.describe(loop) for loop in outcome.loops if loop.query.frame - loop.match.frame > 40]
    outcome.assert_nothing_wrong()


@pytest.mark.parametrize("sensor", ["mono", "rgbd"])
def test_a_crate_that_was_pushed_aside_does_not_drag_the_pose(sensor):
    def with_crate(shift):
        crate = box((3.0 + shift, 3.1, 0), (4.2 + shift, 4.0, 1.8), seed=50)
        return small(scene=Scene([*hall().panels, *crate]), **SENSORS[sensor])

    first = with_crate(0)
    run(first, spliced(first, with_crate(0.4), 40)).assert_closes(share=0.5)


@pytest.mark.parametrize("drift", [Drift(), None], ids=["odometry", "images_only"])
def test_a_corridor_driven_out_and_back_closes_no_false_loop(drift):
    """Every 4 m both walls have the same door, so the way back looks much like the way out."""
    doors = [
        wall((x - side / 2, 1.18 * side), (x + side / 2, 1.18 * side), 7, (0, 2.1))
        for x in range(0, 16, 4)
        for side in (-1, 1)
    ]
    scene = Scene(box((-3, -1.2, 0), (17, 1.2, 2.6), seed=2, contrast=0.5) + doors)
    turn = line((13, 0, 0), (13, 0, np.pi), 12)[1:-1]
    route = line((0, 0, 0), (13, 0, 0), 40) + turn + line((13, 0, np.pi), (0, 0, np.pi), 40)
    run(small(scene=scene, route=route, drift=drift), **{"keyframes.keep_all": True}).assert_nothing_wrong()


@pytest.mark.parametrize("drift", [Drift(), None], ids=["odometry", "images_only"])
def test_standing_still_for_5000_frames_adds_nothing(drift):
    simulation = small(route=[standing(4.6, 0, 1.5)] * 5000, rate=30, drift=drift, pixel_noise=4)
    noisy = [simulation.pixels(index) for index in range(17)]
    outcome = run(simulation, with_frames(simulation, lambda k, frame: replace(frame, load=lambda: noisy[k % 17])))
    assert outcome.pipeline.counts["camera"]["frames"] == 5000
    assert len(outcome.pipeline.keyframes) == len(outcome.pipeline.place.map) == 1


def test_the_default_two_laps_close_with_the_defaults_and_the_counts_add_up():
    verdicts = []
    outcome = run(simulate(), None, lambda _, __, verdict: verdicts.append(verdict))
    second_lap = [pose.frame for pose in outcome.pipeline.keyframes if pose.frame >= len(laps(1))]
    assert len(second_lap) > 60
    outcome.assert_closes(second_lap, share=0.9, metres=0.03, degrees=0.3)
    before, after = outcome.trajectory_errors()
    assert after < before / 3
    rejections = [rejection.reason for verdict in verdicts for rejection in verdict.rejections]
    counts = outcome.pipeline.counts["verification"] + outcome.pipeline.counts["place"]
    assert rejections
    for reason in set(rejections):
        assert sum(count for name, count in counts.items() if name.endswith(reason)) == rejections.count(reason)
