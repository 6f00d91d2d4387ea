import cv2
import numpy as np
import pytest

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.recordings.calibration import read_calibration

EUROC = (752, 480, 458.654, 248.375, "plumb_bob", -0.28340811)
EUROC_RIGHT = (752, 480, 457.587, 255.238, "plumb_bob", -0.28368365)
REAL = {  # Width, height, fx, cy, model and the first coefficient, as the files give them.
    "euroc/cam0_sensor.yaml": EUROC,
    "euroc/cam1_sensor.yaml": EUROC_RIGHT,
    "kalibr/camchain_mrastgoo.yaml": (752, 480, 461.48725, 231.1572, "equidistant", -0.001651),
    "kalibr/openvins_euroc_mav.yaml": EUROC,
    "kalibr/openvins_rs_d455.yaml": (848, 480, 416.85223, 237.76181, "plumb_bob", -0.0457619),
    "kalibr/openvins_tum_vi.yaml": (512, 512, 190.97848, 256.89744, "equidistant", 0.0034824),
    "opencv/orbslam2_EuRoC.yaml": EUROC,
    "opencv/orbslam2_TUM1.yaml": (640, 480, 517.306408, 255.313989, "plumb_bob", 0.262383),
    "opencv/vins_cam0_mei.yaml": (752, 480, 2138.76191, 248.27645, "mei", 3.6313355),
    "opencv/vins_cam0_pinhole.yaml": (752, 480, 461.15862, 248.52106, "plumb_bob", -0.2954565),
    "ros/calib5.ini": (640, 480, 369.344588, 203.59245, "plumb_bob", 0.189544),
    "ros/calib8.ini": (640, 480, 369.344588, 203.59245, "rational_polynomial", 0.189544),
    "ros/ost_tui-abdul.yaml": (1920, 1080, 1774.69494, 509.99436, "plumb_bob", -0.034137),
    "ros/ost_wennycooper.yaml": (1920, 1080, 1588.052924, 538.015331, "plumb_bob", -0.130096),
    "ros/rtabmap_euroc_left.yaml": EUROC,
    "ros/rtabmap_euroc_right.yaml": EUROC_RIGHT,
    "ros/test_calibration.yaml": (640, 480, 1168.68, 252.247, "plumb_bob", -1.04482),
}

CAMERA = Camera(640, 480, 500.0, 510.0, 320.5, 240.5, "plumb_bob", (-0.2, 0.05, 0.0, 0.0, 0.0))
ROS = """\
image_width: 640
image_height: 480
camera_matrix:
  rows: 3
  cols: 3
  data: [500, 0, 320.5, 0, 510, 240.5, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  data: [-0.2, 5e-2, 0, 0, 0]
"""
ECHOED = """\
height: 480
width: 640
distortion_model: plumb_bob
d:
- -0.2
- 0.05
- 0.0
- 0.0
- 0.0
k: [500.0, 0.0, 320.5, 0.0, 510.0, 240.5, 0.0, 0.0, 1.0]
---
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "camera.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_calibration(tmp_path / "camera.yaml", **options)

    return read


@pytest.mark.parametrize("name", REAL)
def test_real_files_give_the_numbers_in_them(data, name):
    camera = read_calibration(data / "calibration" / name).camera
    *numbers, model, first = REAL[name]
    assert [camera.width, camera.height, camera.fx, camera.cy] == pytest.approx(numbers)
    assert (camera.model, camera.distortion[0]) == (model, pytest.approx(first, rel=1e-4))


def test_no_real_file_is_left_out(data):
    folder = data / "calibration"
    assert {str(file.relative_to(folder)) for file in folder.glob("*/*")} == set(REAL)


def test_four_tools_agree_on_one_stereo_rig(data):
    def rig(left, right=None, **options):
        calibration = read_calibration(data / "calibration" / left, **options)
        return calibration.with_right(read_calibration(data / "calibration" / right)) if right else calibration

    euroc = rig("euroc/cam0_sensor.yaml", "euroc/cam1_sensor.yaml")
    assert euroc.T_camera_right[:3, 3] == pytest.approx([0.110, 0, 0], abs=0.001)
    for other in (
        rig("kalibr/openvins_euroc_mav.yaml"),
        rig("opencv/orbslam2_EuRoC.yaml"),
        rig("ros/rtabmap_euroc_left.yaml", "ros/rtabmap_euroc_right.yaml"),
    ):
        error = between(euroc.T_camera_right, other.T_camera_right)
        assert max(distance(error), angle(error)) < 1e-4
        assert other.right_camera.fx == euroc.right_camera.fx
    rectified = rig("opencv/orbslam2_EuRoC.yaml", rectified=True)
    assert (rectified.camera.model, rectified.camera.fx) == ("pinhole", pytest.approx(435.2047))
    assert angle(rectified.T_camera_right) == 0


def test_the_mount_is_read_in_either_direction(data):
    def mount(name):
        return read_calibration(data / "calibration" / name).T_body_camera

    np.testing.assert_allclose(mount("euroc/cam0_sensor.yaml"), mount("kalibr/openvins_euroc_mav.yaml"), atol=1e-9)
    assert mount("euroc/cam0_sensor.yaml")[:3, 3] == pytest.approx([-0.02164, -0.06468, 0.00981], abs=1e-5)
    assert mount("kalibr/openvins_rs_d455.yaml")[:3, 3] == pytest.approx([0.0276, 0.0033, 0.0235], abs=1e-4)


@pytest.mark.parametrize(
    "content",
    [
        ROS,
        ECHOED,
        "\ufeff" + ROS.replace("\n", "\r\n"),
        ROS.replace("  ", "\t"),
        ROS.replace(": ", ":\u00a0"),
        "%YAML:1.0\n---\n" + ROS.replace("matrix:", "matrix: !!opencv-matrix").replace("data: ", "data:"),
        ROS.replace("plumb_bob", "'Plumb Bob'  # From the calibrator."),
        '{"width": 640, "height": 480, "K": [[500, 0, 320.5], [0, 510, 240.5], [0, 0, 1]], "D": [-0.2,0.05,0,0,0]}',
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content).camera == CAMERA


@pytest.mark.parametrize("suffix", [".yaml", ".xml", ".json"])
def test_what_opencv_writes_takes_the_size_of_the_images(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"camera{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("cameraMatrix", CAMERA.matrix)
    storage.write("distCoeffs", np.array([CAMERA.distortion]))
    storage.release()
    assert read_calibration(path, image_size=(640, 480)).camera == CAMERA
    with pytest.raises(InputError, match="gives no image size"):
        read_calibration(path)


def test_fisheye_is_another_name_for_equidistant(read):
    camera = read(ROS.replace("plumb_bob", "fisheye")).camera
    assert (camera.model, camera.distortion) == ("equidistant", (-0.2, 0.05, 0, 0))


def test_rectified_images_take_the_projection_matrix(read):
    content = ROS + "projection_matrix: {data: [450, 0, 300, 0, 0, 450, 250, 0, 0, 0, 1, 0]}\n"
    assert read(content, rectified=True).camera == Camera(640, 480, 450, 450, 300, 250)
    assert read(content).camera == CAMERA


def test_a_path_may_start_at_the_home_folder(read, tmp_path, monkeypatch):
    read(ROS)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert read_calibration("~/camera.yaml").camera == CAMERA


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no calibration"),
        ("fx: 500\n", "has no camera_matrix"),
        (ROS.encode("utf-16"), "not UTF-8"),
        (ROS.replace("1]", "1"), "is not valid YAML"),
        (ROS.replace("320.5", "320,5"), "holds 10 numbers, not 9"),
        (ROS.replace("500", ".nan"), "must hold numbers"),
        (ROS.replace("500, 0, 320.5, 0, 510, 240.5, 0, 0, 1", "0, " * 8 + "0"), "not calibrated"),
        (ROS.replace("500, 0, 320.5, 0, 510, 240.5, 0, 0", "500, 0, 0, 0, 510, 0, 320.5, 240.5"), "row 0 0 1"),
        (ROS.replace("distortion_coefficients", "distorsion"), "'distorsion' is unknown"),
        (ROS.replace("plumb_bob", "scaramuzza"), "'scaramuzza' is not supported"),
        (ROS.replace("plumb_bob", "double_sphere"), "'double_sphere' takes 2 coefficients, not 5"),
        (ROS.replace("640", "64000"), "limit"),
        (ROS + "#" * 2**20, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_cause(read, content, words):
    with pytest.raises(InputError, match=rf"camera\.yaml.*{words}"):
        read(content)
