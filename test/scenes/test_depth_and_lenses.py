from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.cameras import CAMERAS
from support.scenes import SENSORS, run, small, with_frames, with_pixels

from loop_closure_ros.records.loops import Kind

LENSES = [name for name in CAMERAS if name != "pinhole"]


@pytest.mark.parametrize("lens", LENSES)
def test_every_lens_gives_the_right_pose(lens):
    run(small(camera=CAMERAS[lens])).assert_closes()


@pytest.mark.parametrize(
    ("lens", "sensor"),
    [
        ("equidistant", "rgbd"),
        ("negative_fy", "rgbd"),
        ("equidistant", "unrectified"),
        ("plumb_bob", "unrectified"),
        ("negative_fy", "stereo"),
    ],
)
def test_depth_and_stereo_give_the_pose_through_a_lens_without_odometry(lens, sensor):
    run(small(camera=CAMERAS[lens], drift=None, **SENSORS[sensor])).assert_closes()


@pytest.mark.parametrize("holes", ["patches", "far", "everywhere"])
def test_features_without_depth_still_count(holes):
    def holed(index, pixels):
        coarse = np.random.default_rng(index).random((12, 16), np.float32)
        order = pixels.depth + 99 * (pixels.depth == 0) if holes == "far" else cv2.resize(coarse, (320, 240))
        invalid = order >= np.quantile(order, 0 if holes == "everywhere" else 0.4)
        return replace(pixels, depth=np.where(invalid, np.float32((0, np.nan, np.inf)[index % 3]), pixels.depth))

    simulation = small(depth=True)
    outcome = run(simulation, with_pixels(simulation, holed))
    outcome.assert_closes()
    assert median_inliers(outcome) > 0.8 * median_inliers(run(small()))


def median_inliers(outcome):
    return np.median([loop.inliers for loop in outcome.loops])


def test_depth_at_half_the_resolution_gives_the_right_pose():
    def halved(_, pixels):
        return replace(pixels, depth=cv2.resize(pixels.depth, (160, 120), interpolation=cv2.INTER_NEAREST_EXACT))

    simulation = small(depth=True, drift=None)
    run(simulation, with_pixels(simulation, halved)).assert_closes()


def test_without_calibration_loops_are_places_and_the_log_says_why(caplog):
    simulation = small()
    outcome = run(simulation, with_frames(simulation, lambda _, frame: replace(frame, camera=None)))
    outcome.assert_closes(kind=Kind.PLACE)
    assert {loop.kind for loop in outcome.loops} == {Kind.PLACE}
    assert "calibration" in caplog.text
