"""Views that settle a pose badly must give a wide covariance or a weaker kind, never a confident wrong pose."""

import numpy as np
import pytest
from support.scenes import SENSORS, run, small

from loop_closure_ros.simulation.buildings import box, wall
from loop_closure_ros.simulation.routes import line, mount
from loop_closure_ros.simulation.scene import Panel, Scene
from loop_closure_ros.simulation.textures import collage

FEW_RECENT = {"keyframes.keep_all": True, "search.skip_recent": 12}
FACING_LEFT = mount(ahead=0, pitch=0, yaw=np.pi / 2)
each_sensor = pytest.mark.parametrize("sensor", ["mono", "rgbd", "stereo"])


def there_and_back(length, closer, turn):
    """Along the x axis, then backwards on a track that is `closer` to the left and turned a little."""
    return line((0, 0, 0), (length, 0, 0), 20) + line((length, 0.1, 0), (0, closer, turn), 20)


def assert_honest(sensor, least_loops=5, **scenario):
    outcome = run(small(**scenario, **SENSORS[sensor]), **FEW_RECENT)
    outcome.assert_nothing_wrong()
    assert len(outcome.loops) >= least_loops, outcome.pipeline.counts
    return outcome


@each_sensor
def test_one_flat_wall(sensor):
    scene = Scene([wall((-6, 3), (12, 3), 1, (-2, 4))])
    assert_honest(sensor, scene=scene, route=there_and_back(4, 0.7, 0.3), T_body_camera=FACING_LEFT)


@each_sensor
def test_features_bunched_on_a_small_board_in_a_bare_room(sensor):
    board = Panel((0.5, 2.5, 1.4), (1, 0, 0), (0, 0, -0.8), collage(2, 1.6, seed=4))
    scene = Scene([*box((-3, -2, 0), (5, 3, 3), seed=1, contrast=0.02), board])
    assert_honest(sensor, 1, scene=scene, route=there_and_back(2, 0.5, -0.2), T_body_camera=FACING_LEFT)


@each_sensor
def test_a_chequerboard_that_matches_itself_a_square_along(sensor):
    squares = np.kron(np.indices((7, 9)).sum(axis=0) % 2 * 220 + 20, np.ones((16, 16))).astype(np.uint8)
    board = Panel((0.4, 2, 1.5), (1.35, 0, 0), (0, 0, -1.05), squares)
    scene = Scene([*box((-3, -2, 0), (5, 3, 3), seed=1, contrast=0.12), board])
    assert_honest(sensor, 1, scene=scene, route=there_and_back(2, 0.4, -0.2), T_body_camera=FACING_LEFT)


@each_sensor
def test_a_skyline_200_m_away(sensor):
    blocks = [
        Panel((80 * k - 200, 200 + 50 * (k % 3), 90), (90, 0, 0), (0, 0, -120), collage(3, 4, k)) for k in range(5)
    ]
    route = there_and_back(6, 2, 0.2)
    route[20:20] = line((6, 0, 0), (6, 0, 2 * np.pi), 16)  # Otherwise the skyline never leaves the view.
    assert_honest(sensor, scene=Scene(blocks), route=route, T_body_camera=FACING_LEFT)


@pytest.mark.parametrize("ahead", [0, 0.3], ids=["on_the_axis", "off_the_axis"])
@each_sensor
def test_turning_on_the_spot_invents_no_translation(sensor, ahead):
    route = line((4.4, 0, 0), (4.4, 0, 2.8 * np.pi), 46)
    outcome = assert_honest(sensor, route=route, T_body_camera=mount(ahead))
    assert all(np.linalg.norm(loop.T_match_query[:3, 3]) < 0.1 for loop in outcome.metric)


def test_two_turns_on_spots_half_a_metre_apart():
    """Within a turn, one camera has no baseline to triangulate with."""
    first, second = (line((x, 0, 0), (x, 0, 2 * np.pi), 28) for x in (4.2, 4.7))
    assert_honest("mono", route=first + second, T_body_camera=mount(ahead=0))
