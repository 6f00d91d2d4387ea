import json

import numpy as np
import pytest

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.recordings.calibration import read_calibration

INTRINSICS = (640, 480, 300, 301, 320, 240)
MEI = Camera(*INTRINSICS, "mei", (1.5, -0.1, 0.2, 0.001, 0.002))
DOUBLE_SPHERE = Camera(*INTRINSICS, "double_sphere", (-0.2, 0.6))
EUCM = Camera(*INTRINSICS, "eucm", (0.6, 1.1))
OMNIDIR = """\
image_width: 640
image_height: 480
camera_matrix: [300, 0, 320, 0, 301, 240, 0, 0, 1]
distortion_coefficients: [-0.1, 0.2, 0.001, 0.002]
xi: 1.5
"""
VINS = """\
%YAML:1.0
---
model_type: MEI
image_width: 640
image_height: 480
mirror_parameters:
   xi: 1.5e+00
distortion_parameters: {k1: -0.1, k2: 0.2, p1: 0.001, p2: 0.002}
projection_parameters: {gamma1: 300, gamma2: 301, u0: 320, v0: 240}
"""


def kalibr(model, shape, distortion_model="none", distortion=""):
    return (
        f"cam0:\n  cam_overlaps: []\n  camera_model: {model}\n  distortion_coeffs: [{distortion}]\n"
        f"  distortion_model: {distortion_model}\n  intrinsics: [{shape} 300, 301,\n    320, 240]\n"
        "  resolution: [640, 480]\n"
    )


def basalt(model, **shape):
    lens = {"camera_type": model, "intrinsics": {"fx": 300, "fy": 301, "cx": 320, "cy": 240} | shape}
    mount = dict.fromkeys(["px", "py", "pz", "qx", "qy", "qz"], 0) | {"qw": 1}
    return json.dumps({"value0": {"T_imu_cam": [mount], "intrinsics": [lens], "resolution": [[640, 480]]}})


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "lens").write_text(content)
        return read_calibration(tmp_path / "lens").camera

    return read


@pytest.mark.parametrize(
    ("content", "camera"),
    [
        (kalibr("omni", "1.5,", "radtan", "-0.1, 0.2, 0.001, 0.002"), MEI),
        (kalibr("omni", "1.5,"), Camera(*INTRINSICS, "mei", (1.5, 0, 0, 0, 0))),
        (kalibr("ds", "-0.2, 0.6,"), DOUBLE_SPHERE),
        (kalibr("eucm", "0.6, 1.1,"), EUCM),
        (basalt("ds", xi=-0.2, alpha=0.6), DOUBLE_SPHERE),
        (basalt("eucm", alpha=0.6, beta=1.1), EUCM),
        (basalt("ucm", alpha=0.6), Camera(*INTRINSICS, "eucm", (0.6, 1))),
        (VINS, MEI),
        (OMNIDIR, MEI),
        (kalibr("equirectangular", ""), Camera.panorama(640, 480)),
        ('Camera:\n  model: "equirectangular"\n  cols: 1920\n  rows: 960\n', Camera.panorama(1920, 960)),
        ('Camera.model: "equirectangular"\nCamera.cols: 1920\nCamera.rows: 960\n', Camera.panorama(1920, 960)),
    ],
    ids=lambda value: getattr(value, "model", ""),
)
def test_each_tool_has_its_own_layout(read, content, camera):
    assert read(content) == camera


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (kalibr("ds", ""), "holds 4 numbers, not 6"),
        (kalibr("ds", "0.6, -0.2,"), "alpha from 0 to 1"),
        (kalibr("ds", "-0.2, 0.6,", "radtan", "0.1, 0, 0, 0"), "'ds' is not supported with the distortion 'radtan'"),
        (kalibr("omni", "1.5,", "equidistant", "0.1, 0, 0, 0"), "with the distortion 'equidistant'"),
        (basalt("ds", alpha=0.6), "xi"),
        (basalt("fov", w=0.9), "'fov' is not supported"),
        (VINS.replace("mirror_", "mirrors_"), "mirror_parameters is missing"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_lens_that_is_not_whole_is_refused(read, content, words):
    with pytest.raises(InputError, match=words):
        read(content)


def test_three_models_of_one_real_lens_agree(data):
    """EuRoC's left camera, as its makers, VINS and Basalt have calibrated it."""
    files = (
        "calibration/euroc/cam0_sensor.yaml",
        "calibration/opencv/vins_cam0_mei.yaml",
        "calibration_other/basalt_ds.json",
    )
    pixels = np.random.default_rng(0).uniform((100, 40), (650, 440), (200, 2))
    plumb_bob, *others = (read_calibration(data / file).camera.rays(pixels) for file in files)
    for rays in others:
        assert np.degrees(np.linalg.norm(rays - plumb_bob, axis=1)).max() < 1
