"""The settings files of other SLAM systems and vendors: each is read whole, or refused."""

import json

import cv2
import numpy as np
import pytest

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import between, exp, inverse, to_row
from loop_closure_ros.recordings.calibration import read_calibration

SIZE = (640, 480)
LEFT = Camera(*SIZE, 500.0, 510.0, 320.5, 240.5, "plumb_bob", (-0.2, 0.05, 0.001, 0.002, 0.0))
RIGHT = Camera(*SIZE, 505.0, 515.0, 322.5, 238.5, "plumb_bob", (-0.21, 0.06, 0.003, 0.004, 0.0))
T_BODY_LEFT = exp(np.array([0.1, -0.05, 0.02, 0.3, -1.2, 1.4]))
T_LEFT_RIGHT = exp(np.array([0.12, 0.002, -0.001, 0.01, -0.02, 0.015]))
T_BODY_RIGHT = T_BODY_LEFT @ T_LEFT_RIGHT
T_RIGHT_LEFT = inverse(T_LEFT_RIGHT)
R1, R2, P1, P2, *_ = cv2.stereoRectify(
    LEFT.matrix, LEFT.distortion, RIGHT.matrix, RIGHT.distortion, SIZE, T_RIGHT_LEFT[:3, :3], T_RIGHT_LEFT[:3, 3:]
)


def matrix(values):
    return {"data": np.ravel(values).tolist()}


def named(camera):
    lens = dict(zip(("k1", "k2", "p1", "p2"), camera.distortion, strict=False))
    return {"fx": camera.fx, "fy": camera.fy, "cx": camera.cx, "cy": camera.cy} | lens


def camodocal(camera):
    values = named(camera)
    return {
        "model_type": "PINHOLE",
        "image_width": 640,
        "image_height": 480,
        "projection_parameters": {key: values.pop(key) for key in ("fx", "fy", "cx", "cy")},
        "distortion_parameters": values,
    }


def orb_slam_side(side, camera, R, P):
    matrices = {"K": matrix(camera.matrix), "D": matrix(camera.distortion), "R": matrix(R), "P": matrix(P)}
    return {f"{side}.{key}": value for key, value in (matrices | {"width": 640, "height": 480}).items()}


def stella_side(side, camera, R):
    return {f"K_{side}": camera.matrix.tolist(), f"D_{side}": camera.distortion, f"R_{side}": R.tolist()}


def basalt_pose(pose):
    return dict(zip(("px", "py", "pz", "qx", "qy", "qz", "qw"), to_row(pose), strict=True))


def zed():
    text = ""
    for mode, scale in (("HD", 1), ("VGA", 0.5)):
        for side, camera in (("LEFT", LEFT), ("RIGHT", RIGHT)):
            values = named(camera) | {"fx": camera.fx * scale}
            text += f"[{side}_CAM_{mode}] \n" + "".join(f"{key}={value} \n" for key, value in values.items())
    return text + "[STEREO]\nBaseline=120\nTY=0.5\nRX_HD=0.01\nCV_HD=0.02\nRZ_HD=0.03\n"


VINS_MONO = camodocal(LEFT) | {
    "estimate_extrinsic": 0,
    "extrinsicRotation": matrix(T_BODY_LEFT[:3, :3]),
    "extrinsicTranslation": matrix(T_BODY_LEFT[:3, 3]),
}
VINS_FUSION = {
    "num_of_cam": 2,
    "image1_topic": "/cam1/image_raw",
    "cam0_calib": "left.yaml",
    "cam1_calib": "right.yaml",
    "body_T_cam0": matrix(T_BODY_LEFT),
    "body_T_cam1": matrix(T_BODY_RIGHT),
}
ORB_SLAM = orb_slam_side("LEFT", LEFT, R1, P1) | orb_slam_side("RIGHT", RIGHT, R2, P2) | {"Tbc": matrix(T_BODY_LEFT)}
OPENCV = {"M1": matrix(LEFT.matrix), "D1": LEFT.distortion, "M2": matrix(RIGHT.matrix), "D2": RIGHT.distortion}
OPENCV |= {"R": matrix(T_RIGHT_LEFT[:3, :3]), "T": matrix(T_RIGHT_LEFT[:3, 3])}
STELLA_CAMERA = {"setup": "stereo", "model": "perspective", "cols": 640, "rows": 480, "focal_x_baseline": -P2[0, 3]}
STELLA = {
    "Camera": STELLA_CAMERA | {"fx": P1[0, 0], "fy": P1[1, 1], "cx": P1[0, 2], "cy": P1[1, 2]},
    "StereoRectifier": stella_side("left", LEFT, R1) | stella_side("right", RIGHT, R2),
}
BASALT = {
    "value0": {
        "T_imu_cam": [basalt_pose(T_BODY_LEFT), basalt_pose(T_BODY_RIGHT)],
        "intrinsics": [{"camera_type": "pinhole-radtan8", "intrinsics": named(each)} for each in (LEFT, RIGHT)],
        "resolution": [SIZE, SIZE],
    }
}


@pytest.fixture
def read(tmp_path):
    def read(content, image_size=SIZE, **options):
        (tmp_path / "left.yaml").write_text(json.dumps(camodocal(LEFT)))
        (tmp_path / "right.yaml").write_text(json.dumps(camodocal(RIGHT)))
        (tmp_path / "settings").write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return read_calibration(tmp_path / "settings", image_size, **options)

    return read


@pytest.mark.parametrize(
    ("content", "stereo", "mounted"),
    [
        pytest.param(VINS_MONO, False, True, id="VINS-Mono"),
        pytest.param(VINS_MONO | {"estimate_extrinsic": 2}, False, False, id="VINS-Mono without a mount"),
        pytest.param(VINS_FUSION, True, True, id="VINS-Fusion"),
        pytest.param(VINS_FUSION | {"num_of_cam": 1}, False, True, id="VINS-Fusion with one camera"),
        pytest.param(ORB_SLAM, True, True, id="ORB-SLAM"),
        pytest.param(OPENCV, True, False, id="OpenCV"),
        pytest.param(STELLA, True, False, id="stella_vslam"),
        pytest.param(BASALT, True, True, id="Basalt"),
        pytest.param({"K": OPENCV["M1"], "D": OPENCV["D1"], "T_BS": matrix(T_BODY_LEFT)}, False, True, id="ROS"),
    ],
)
def test_every_tool_gives_the_same_rig(read, content, stereo, mounted):
    rig = read(content)
    assert (rig.camera, rig.right_camera) == (LEFT, RIGHT if stereo else None)
    assert rig.T_camera_right == (pytest.approx(T_LEFT_RIGHT, abs=1e-6) if stereo else None)
    assert rig.T_body_camera == (pytest.approx(T_BODY_LEFT, abs=1e-6) if mounted else None)


def test_the_topic_picks_the_second_camera_of_vins_fusion(read):
    rig = read(VINS_FUSION, topic="/cam1/image_raw")
    assert (rig.camera, rig.right_camera) == (RIGHT, None)
    assert rig.T_body_camera == pytest.approx(T_BODY_RIGHT)


def test_rectification_turns_the_mount_so_that_the_right_camera_stays_where_it_is(read):
    rig = read(ORB_SLAM | {"DepthMapFactor": 5000}, rectified=True)
    assert (rig.camera.model, rig.depth_scale) == ("pinhole", 5000)
    assert (rig.T_body_camera @ rig.T_camera_right)[:3, 3] == pytest.approx(T_BODY_RIGHT[:3, 3], abs=1e-6)


def test_a_zed_file_gives_the_mode_of_the_images(read):
    rig = read(zed(), image_size=(1280, 720))
    assert (rig.camera.fx, rig.right_camera.distortion) == (LEFT.fx, RIGHT.distortion)
    T_right_left = exp(np.array([-0.12, -0.0005, 0, 0.01, 0.02, 0.03]))
    assert between(inverse(T_right_left), rig.T_camera_right) == pytest.approx(np.eye(4))


def test_colmap_counts_pixels_from_their_corner(read):
    assert read("# Cameras\n1 OPENCV 640 480 500 510 321 241 -0.2 0.05 0.001 0.002\n").camera == LEFT
    fisheye = read("7 RADIAL_FISHEYE 640 480 300 321 241 0.1 0.2").camera
    assert fisheye == Camera(*SIZE, 300, 300, 320.5, 240.5, "equidistant", (0.1, 0.2, 0, 0))


def test_an_echoed_camera_info_keeps_its_region_of_interest(read):
    roi = {"x_offset": 100, "y_offset": 40, "width": 400, "height": 300, "do_rectify": False}
    camera = read({"k": OPENCV["M1"], "d": OPENCV["D1"], "roi": roi, "binning_x": 2, "binning_y": 2}).camera
    assert (camera.width, camera.height, camera.fx, camera.cx) == (200, 150, 250, 110)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            {key: VINS_MONO[key] for key in VINS_MONO if key != "extrinsicTranslation"},
            "extrinsicTranslation is missing",
        ),
        (VINS_FUSION | {"cam1_calib": "lost.yaml"}, "cannot read .*lost.yaml"),
        (VINS_FUSION | {"cam0_calib": "settings"}, "cam0_calib names .* projection_parameters is missing"),
        (OPENCV | {"T": [-120, 0, 0]}, "120.0 apart, which cannot be metres"),
        ({key: OPENCV[key] for key in OPENCV if key != "D2"}, "D2 is missing"),
        ({"Camera.model": "radial_division", "Camera.fx": 1}, "'radial_division' is not supported"),
        ({"value0": BASALT["value0"] | {"resolution": [SIZE]}}, "must each list every camera"),
        ("1 FOV 640 480 500 500 320 240 0.9", "'FOV' is not supported"),
        ("1 PINHOLE 640 480 500 500 320 240\n2 PINHOLE 640 480 400 400 320 240", "2 different cameras"),
        (zed(), "640 x 480 pixels, only for 1280 x 720, 672 x 376"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_file_that_cannot_be_read_whole_is_refused(read, content, words):
    with pytest.raises(InputError, match=f"settings: .*{words}"):
        read(content)


REAL = {  # The images' size, and then fx, cy, the first coefficient, the right camera's fx and the baseline.
    "basalt_ds.json": (None, [349.756002, 249.329956, -0.240957394, 361.671388, 0.11023242]),
    "camera_matrix.csv": ((1920, 1080), [1597.044557, 529.584556]),
    "colmap_cameras.txt": (None, [4361.9, 1687.5, -0.0617115]),
    "opencv_stereo_intrinsics.yml": ((1280, 960), [832.890828, 471.909691, -0.367223058, 833.942692]),
    "stella_equirectangular.yaml": (None, [305.577491, 479.5]),
    "stella_tum1.yaml": (None, [517.306408, 255.313989, 0.262383]),
    "vins_mono_euroc.yaml": (None, [461.6, 248.1, -0.2917]),
    "zed.conf": ((1280, 720), [700.357, 365.035, -0.173243, 699.581, 0.12]),
}


def test_each_real_file_is_read(data):
    folder = data / "calibration_other"
    assert {file.name for file in folder.iterdir()} == set(REAL)
    for name, (size, wanted) in REAL.items():
        rig = read_calibration(folder / name, size)
        found = [rig.camera.fx, rig.camera.cy, *rig.camera.distortion[:1]]
        found += [rig.right_camera.fx] if rig.right_camera else []
        found += [] if rig.T_camera_right is None else [np.linalg.norm(rig.T_camera_right[:3, 3])]
        assert found == pytest.approx(wanted), name
    assert read_calibration(folder / "stella_tum1.yaml").depth_scale == 5000
    euroc = read_calibration(data / "calibration/euroc/cam0_sensor.yaml").T_body_camera
    assert read_calibration(folder / "vins_mono_euroc.yaml").T_body_camera == pytest.approx(euroc)
