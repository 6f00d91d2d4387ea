from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.streams import CAMERA, KEEP_ALL, along, frame, select, view

from loop_closure_ros.errors import InputError
from loop_closure_ros.records.inputs import Transform

DEPTH = np.full((240, 320), 2.0, np.float32)
STEREO = {"right": view(0.1), "right_camera": CAMERA, "right_frame": "right"}


@pytest.mark.parametrize(
    ("size", "working"),
    [
        ((160, 120), (320, 240)),
        ((640, 480), (640, 480)),
        ((1241, 376), (1241, 376)),
        ((1280, 720), (960, 540)),
        ((2049, 1537), (831, 624)),
        ((3840, 2160), (960, 540)),
    ],
)
def test_image_camera_and_depth_reach_the_working_size_together(size, working):
    camera, point = CAMERA.resized(*size), np.array([[0.7, -0.4, 2.0]])
    x, y = camera.project(point)[0]
    spot = [np.exp(-(((np.arange(n) - centre) / size[0] * 80) ** 2)) for n, centre in zip(size, (x, y), strict=True)]
    image = (255 * np.outer(spot[1], spot[0])).astype(np.uint8)
    (keyframe,) = select([frame(0, image, camera, depth=np.where(image > 99, np.float32(2), np.float32(5)))])
    assert keyframe.image.shape[::-1] == keyframe.depth.shape[::-1] == working
    moments = cv2.moments(keyframe.image)
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert np.allclose(keyframe.camera.project(point)[0], centre, atol=0.1)
    assert keyframe.depth[round(centre[1]), round(centre[0])] == 2
    assert set(np.unique(keyframe.depth)) == {2, 5}


def test_depth_and_calibration_of_another_resolution_are_scaled():
    (keyframe,) = select([frame(0, camera=CAMERA.resized(1280, 960), depth=DEPTH[::2, ::2])])
    assert keyframe.camera == CAMERA
    assert np.array_equal(keyframe.depth, DEPTH)


def test_depth_of_another_shape_is_refused_and_the_image_goes_on(caplog):
    (keyframe,) = select([frame(0, depth=DEPTH[:180])])
    assert (keyframe.depth, keyframe.camera) == (None, CAMERA)
    assert "depth image is 320 x 180 pixels" in caplog.text


@pytest.mark.parametrize(("camera", "words"), [(None, "no calibration"), (CAMERA.resized(640, 360), "640 x 360")])
def test_without_a_fitting_calibration_the_reason_is_given(caplog, camera, words):
    assert select([frame(0, camera=camera)])[0].camera is None
    assert words in caplog.text


@pytest.mark.parametrize(
    ("sensor", "depth", "expected"),
    [
        ("auto", DEPTH, (True, False)),
        ("auto", None, (False, True)),
        ("rgbd", DEPTH, (True, False)),
        ("rgbd", None, (False, False)),
        ("stereo", DEPTH, (False, True)),
        ("mono", DEPTH, (False, False)),
    ],
)
def test_the_sensor_parameter_chooses(sensor, depth, expected):
    (keyframe,) = select([frame(0, depth=depth, T_camera_right=along(0.1), **STEREO)], f"sensor:={sensor}")
    assert (keyframe.depth is not None, keyframe.right is not None) == expected


def test_the_baseline_comes_from_the_frame_tree_or_is_missed_by_name(caplog):
    (keyframe,) = select([frame(0, **STEREO), Transform(0, "right", "camera", along(-0.1))])
    assert np.allclose(keyframe.T_camera_right, along(0.1))
    assert select([frame(0, **STEREO)])[0].right is None
    assert "'camera' and 'right'" in caplog.text


def test_bad_images_are_refused_one_by_one(caplog):
    def broken():
        raise InputError("/image: step is 0")

    events = [replace(frame(0), load=broken), frame(1), frame(2, np.zeros((1, 1), np.uint8)), frame(3)]
    assert [(k.pose.frame, k.pose.id.number) for k in select(events, KEEP_ALL)] == [(1, 0), (3, 1)]
    assert "/image: step is 0" in caplog.text
    assert "1 x 1 pixels" in caplog.text


def test_a_camera_may_change_its_size_in_mid_run():
    wide = CAMERA.resized(640, 360)
    keyframes = select([frame(0), frame(1, cv2.resize(view(0), (640, 360)), wide), frame(2)])
    assert [keyframe.camera for keyframe in keyframes] == [CAMERA, wide, CAMERA]
