"""What the keys of each tool's calibration file mean."""

from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array, Pose, inverse, make_pose
from loop_closure_ros.recordings.files.matrices import numbers, rigid
from loop_closure_ros.recordings.rig import Calibration, Size, from_matrices, lens_model, make_camera

Document = dict[str, Any]

MATRIX_KEYS = ("camera_matrix", "cameraMatrix", "Camera_Matrix", "K", "k")
DISTORTION_KEYS = ("distortion_coefficients", "Distortion_Coefficients", "distortion_coeffs", "distCoeffs")
DISTORTION_KEYS_SHORT = ("dist_coeffs", "dist_coeff", "D", "d")
SIZE_KEYS = (
    ("image_width", "image_height"),
    ("image_Width", "image_Height"),
    ("width", "height"),
    ("Camera.width", "Camera.height"),
)


def interpret(document: Document, image_size: Size | None, rectified: bool) -> Calibration:
    """Tell the format by its keys, and read it."""
    if any(key in document for key in MATRIX_KEYS):
        return _ros(document, image_size, rectified)
    if "LEFT.K" in document:
        left, right = (_ros(_prefixed(document, side), image_size, rectified) for side in ("LEFT.", "RIGHT."))
        return left.with_right(right)
    for key, read in FORMATS.items():
        if key in document:
            calibration = read(document, image_size)
            if rectified and calibration.camera and calibration.camera.distortion:
                raise InputError("describes raw images only, and gives no projection matrix for rectified ones")
            return calibration
    raise InputError("holds no calibration: it has no camera_matrix, cam0, intrinsics, Camera.fx or P0")


def chain_from(document: Document, topic: str) -> Document:
    """A Kalibr chain without the cameras before the one on `topic`. Any other document is returned as it is."""
    chain = list(takewhile(lambda camera: isinstance(camera, dict), (document.get(f"cam{n}") for n in count())))
    for start, camera in enumerate(chain):
        if camera and camera.get("rostopic") == topic:
            return {f"cam{n}": camera for n, camera in enumerate(chain[start:])}
    return document


def kitti_camera(document: Document, image_size: Size | None, number: int = 0) -> Calibration:
    """One of KITTI's rectified cameras and its right partner. Camera 0 is the body."""
    left, right = (
        from_matrices(_size(document, image_size), None, "", [], None, document.get(f"P{n}"), rectified=True)
        if f"P{n}" in document
        else Calibration()
        for n in (number, number + 1)
    )
    return replace(left.with_right(right), T_body_camera=left.T_rig_camera if number else None)


def _ros(document: Document, image_size: Size | None, rectified: bool) -> Calibration:
    """ROS's YAML and INI, an echoed CameraInfo, and what OpenCV's calibration samples write."""
    fisheye = document.get("fisheye_model") == "1"
    return from_matrices(
        _size(document, image_size),
        K=_first(document, *MATRIX_KEYS),
        model="fisheye" if fisheye else _first(document, "distortion_model", "camera_model") or "",
        D=_distortion(document),
        R=_first(document, "rectification_matrix", "R", "r"),
        P=_first(document, "projection_matrix", "P", "p"),
        rectified=rectified,
    )


def _kalibr(document: Document, image_size: Size | None) -> Calibration:
    calibration = _sensor(_section(document, "cam0"), image_size)
    if "cam1" not in document:
        return calibration
    right = _section(document, "cam1")
    calibration = calibration.with_right(_sensor(right, image_size))
    T_right_camera = _pose(right, "T_cn_cnm1")
    return calibration if T_right_camera is None else replace(calibration, T_camera_right=inverse(T_right_camera))


def _sensor(document: Document, image_size: Size | None) -> Calibration:
    """A EuRoC sensor.yaml, or one camera of a Kalibr chain."""
    lens_model(document.get("camera_model", ""))
    intrinsics = numbers(document.get("intrinsics"), "intrinsics", 4)
    model = document.get("distortion_model", "")
    camera = make_camera(_size(document, image_size), intrinsics, model, _distortion(document))
    T_camera_body = _pose(document, "T_cam_imu")
    T_body_camera = _pose(document, "T_BS", "T_imu_cam") if T_camera_body is None else inverse(T_camera_body)
    return Calibration(camera, T_body_camera=T_body_camera)


def _orb_slam(document: Document, image_size: Size | None) -> Calibration:
    model = document.get("Camera.type", "")
    names = ("k1", "k2", "k3", "k4") if lens_model(model) == "equidistant" else ("k1", "k2", "p1", "p2", "k3")

    def camera(prefix: str) -> Any:
        lens = _prefixed(document, prefix)
        distortion = _values(dict.fromkeys(names, 0) | lens, *names)
        return make_camera(_size(document, image_size), _values(lens, "fx", "fy", "cx", "cy"), model, distortion)

    left = camera("Camera1." if "Camera1.fx" in document else "Camera.")
    right, T_camera_right = None, None
    if "Camera2.fx" in document:
        right, T_camera_right = camera("Camera2."), _pose(document, "Stereo.T_c1_c2", "Tlr")
    elif not left.distortion and (key := next((key for key in ("Stereo.b", "Camera.bf") if key in document), None)):
        baseline = _values(document, key)[0] / (left.fx if key == "Camera.bf" else 1)
        right, T_camera_right = left, make_pose(np.eye(3), [baseline, 0, 0])
    scales = [_values(document, key)[0] for key in ("DepthMapFactor", "RGBD.DepthMapFactor") if key in document]
    depth_scale = next((float(scale) for scale in scales if scale > 1), None)  # 1 stands for depth in metres.
    return Calibration(left, right, T_camera_right, _pose(document, "IMU.T_b_c1", "Tbc"), depth_scale=depth_scale)


def _vins(document: Document, image_size: Size | None) -> Calibration:
    model = document["model_type"]
    fisheye = lens_model(model) == "equidistant"
    projection = _section(document, "projection_parameters")
    if fisheye:
        intrinsics, distortion = (
            _values(projection, "mu", "mv", "u0", "v0"),
            _values(projection, "k2", "k3", "k4", "k5"),
        )
    else:
        intrinsics = _values(projection, "fx", "fy", "cx", "cy")
        distortion = _values(_section(document, "distortion_parameters"), "k1", "k2", "p1", "p2")
    return Calibration(make_camera(_size(document, image_size), intrinsics, model, distortion))


FORMATS = {
    "cam0": _kalibr,
    "intrinsics": _sensor,
    "Camera.fx": _orb_slam,
    "Camera1.fx": _orb_slam,
    "model_type": _vins,
    "P0": kitti_camera,
}


def _size(document: Document, image_size: Size | None) -> Size:
    if "resolution" in document:
        width, height = numbers(document["resolution"], "resolution", 2)
    elif keys := next((keys for keys in SIZE_KEYS if keys[0] in document), None):
        width, height = _values(document, *keys)
    elif image_size:
        width, height = image_size
    else:
        raise InputError("gives no image size; add image_width and image_height")
    return round(width), round(height)


def _distortion(document: Document) -> Array:
    """A misspelt key must not pass for a perfect lens."""
    value = _first(document, *DISTORTION_KEYS, *DISTORTION_KEYS_SHORT)
    if value is None and (unknown := [key for key in document if "dist" in key.lower() and key != "distortion_model"]):
        raise InputError(f"the key '{unknown[0]}' is unknown; call it distortion_coefficients")
    if value is None and document.get("distortion_model", "none") not in ("", "none"):
        raise InputError("distortion_coefficients is missing")
    return numbers([] if value is None else value, "distortion_coefficients")


def _first(document: Document, *keys: str) -> Any:
    return next((document[key] for key in keys if key in document), None)


def _pose(document: Document, *keys: str) -> Pose | None:
    return next((rigid(document[key], key) for key in keys if key in document), None)


def _values(document: Document, *keys: str) -> Array:
    return np.concatenate([numbers(document.get(key), key, 1) for key in keys])


def _section(document: Document, key: str) -> Document:
    if not isinstance(section := document.get(key), dict):
        raise InputError(f"{key} is missing, or holds no keys")
    return section


def _prefixed(document: Document, prefix: str) -> Document:
    return {key.removeprefix(prefix): value for key, value in document.items() if key.startswith(prefix)}
