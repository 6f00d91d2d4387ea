"""Values from a calibration file's keys, and the keys that several tools share."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.lenses import SHAPE_COEFFICIENTS
from loop_closure_ros.geometry.poses import Array, Pose, inverse, make_pose
from loop_closure_ros.pixels import check_size
from loop_closure_ros.recordings.files.matrices import numbers, rigid
from loop_closure_ros.recordings.rig import Calibration, ImageSizeNeeded, Size, lens_model, make_camera

Document = dict[str, Any]

DISTORTION_KEYS = ("distortion_coefficients", "Distortion_Coefficients", "distortion_coeffs", "distCoeffs")
DISTORTION_KEYS_SHORT = ("dist_coeffs", "dist_coeff", "D", "d")
SIZE_KEYS = (
    ("image_width", "image_height"),
    ("image_Width", "image_Height"),
    ("width", "height"),
    ("Camera.width", "Camera.height"),
    ("Camera.cols", "Camera.rows"),
)
MOUNT_KEYS = ("T_BS", "T_imu_cam", "IMU.T_b_c1", "Tbc", "body_T_cam0")
DISTORTION_NAMES = {
    "equidistant": ["k1", "k2", "k3", "k4"],
    "mei": ["k1", "k2", "p1", "p2"],
    "double_sphere": [],
    "eucm": [],
}
VINS_UNKNOWN_MOUNT = "2"  # As `estimate_extrinsic`: the file's values are placeholders.


class Request(NamedTuple):
    """What the reader of a file is told."""

    path: Path
    image_size: Size | None = None  # Serves files that give none.
    rectified: bool = False  # Whether the result is to describe the rectified images.
    topic: str = ""  # Picks the camera, in a file that names topics.


def size(document: Document, request: Request) -> Size:
    if "resolution" in document:
        width, height = numbers(document["resolution"], "resolution", 2)
        return round(width), round(height)
    for keys in SIZE_KEYS:
        if keys[0] in document:
            width, height = values(document, *keys)
            return round(width), round(height)
    if request.image_size is None:
        raise ImageSizeNeeded("gives no image size; add image_width and image_height")
    return request.image_size


def distortion(document: Document) -> Array:
    """The coefficients that one key lists. A misspelt key must not pass for a perfect lens."""
    value = first(document, *DISTORTION_KEYS, *DISTORTION_KEYS_SHORT)
    if value is not None:
        return numbers(value, "distortion_coefficients")
    for key in document:
        if "dist" in key.lower() and key != "distortion_model":
            raise InputError(f"the key '{key}' is unknown; call it distortion_coefficients")
    if document.get("distortion_model", "none") not in ("", "none"):
        raise InputError("distortion_coefficients is missing")
    return np.zeros(0)


def named_camera(lens: Document, model: object, image_size: Size) -> Camera:
    """A camera from one key for each number. Those of k1 to k6, p1 and p2 that are zero may be left out."""
    family = lens_model(model)
    if family == "equirectangular":
        check_size(*image_size)
        return Camera.panorama(*image_size)
    if family in DISTORTION_NAMES:
        names = DISTORTION_NAMES[family]
    elif values(dict.fromkeys(["k4", "k5", "k6"], 0) | lens, "k4", "k5", "k6").any():
        names = ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]
    else:
        names = ["k1", "k2", "p1", "p2", "k3"]
    coefficients = values(dict.fromkeys(names, 0) | lens, *SHAPE_COEFFICIENTS.get(family, ()), *names)
    return make_camera(image_size, values(lens, "fx", "fy", "cx", "cy"), model, coefficients)


def mount(document: Document) -> Pose | None:
    """`T_body_camera`, under any tool's name for it."""
    if document.get("estimate_extrinsic") == VINS_UNKNOWN_MOUNT:
        return None
    if "extrinsicRotation" in document or "extrinsicTranslation" in document:
        rotation = rigid(document.get("extrinsicRotation"), "extrinsicRotation")[:3, :3]
        return make_pose(rotation, numbers(document.get("extrinsicTranslation"), "extrinsicTranslation", 3))
    T_camera_body = pose(document, "T_cam_imu")
    return pose(document, *MOUNT_KEYS) if T_camera_body is None else inverse(T_camera_body)


def rectified_mount(T_body_camera: Pose | None, raw: Calibration) -> Pose | None:
    """A file's mount is that of the raw camera, and rectification turns the camera."""
    if T_body_camera is None or raw.T_rig_camera is None:
        return T_body_camera
    return T_body_camera @ make_pose(raw.T_rig_camera[:3, :3].T, [0, 0, 0])


def first(document: Document, *keys: str) -> Any:
    return next((document[key] for key in keys if key in document), None)


def pose(document: Document, *keys: str) -> Pose | None:
    return next((rigid(document[key], key) for key in keys if key in document), None)


def values(document: Document, *keys: str) -> Array:
    return np.concatenate([numbers(document.get(key), key, 1) for key in keys])


def section(document: Document, key: str) -> Document:
    return mapping(document.get(key), key)


def mapping(value: Any, name: str) -> Document:
    if not isinstance(value, dict):
        raise InputError(f"{name} is missing, or holds no keys")
    return value


def prefixed(document: Document, prefix: str) -> Document:
    return {key.removeprefix(prefix): value for key, value in document.items() if key.startswith(prefix)}
