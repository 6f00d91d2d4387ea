"""A calibrated camera or stereo pair, whichever file or message it came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.lenses import LENSES
from loop_closure_ros.geometry.poses import Array, Pose, between, distance, make_pose
from loop_closure_ros.pixels import check_size
from loop_closure_ros.recordings.files.matrices import numbers, rigid

Size = tuple[int, int]  # Width and height.
Window = tuple[int, int, int, int]  # Left, top, width and height.

LENS_MODELS = {
    **dict.fromkeys(["", "none", "pinhole", "plumb_bob", "rational_polynomial", "brown_conrady"], "plumb_bob"),
    **dict.fromkeys(["radtan", "radial_tangential", "rectified", "perspective", "pinhole_radtan8"], "plumb_bob"),
    **dict.fromkeys(["equidistant", "equi", "fisheye", "kannala_brandt", "kannalabrandt8", "kb4"], "equidistant"),
    **dict.fromkeys(["double_sphere", "ds"], "double_sphere"),
    **dict.fromkeys(["mei", "omni"], "mei"),
    "eucm": "eucm",
    "equirectangular": "equirectangular",
}
MIN_BASELINE_METRES = 0.001
MAX_INTRINSIC = 1e9


class ImageSizeNeeded(InputError):
    """A calibration file that can be read only once the size of the images is known."""


@dataclass(frozen=True)
class Calibration:
    camera: Camera | None = None
    right_camera: Camera | None = None
    T_camera_right: Pose | None = None
    T_body_camera: Pose | None = None
    T_rig_camera: Pose | None = None  # Where a ROS calibration puts the camera, from the rectified left one.
    depth_scale: float | None = None  # Units per metre of 16-bit depth.

    def with_right(self, right: "Calibration", is_left: bool = True) -> "Calibration":
        """Add the second camera of a pair, and its pose where the two calibrations give one.

        `is_left` is false if the second camera is known to be the left one.
        """
        T_rig_camera, T_rig_right = self.T_rig_camera, right.T_rig_camera
        if is_left and T_rig_camera is not None and T_rig_right is not None:
            T_rig_camera, T_rig_right = _with_baseline_on_the_right(T_rig_camera, T_rig_right)
        for T_base_camera, T_base_right in (self.T_body_camera, right.T_body_camera), (T_rig_camera, T_rig_right):
            if T_base_camera is None or T_base_right is None:
                continue
            T_camera_right = between(T_base_camera, T_base_right)
            if distance(T_camera_right) > MIN_BASELINE_METRES:
                return replace(self, right_camera=right.camera, T_camera_right=T_camera_right)
        return replace(self, right_camera=right.camera, T_camera_right=None)

    def over(self, other: "Calibration") -> "Calibration":
        """This calibration, with what it lacks taken from `other`."""
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})


def _with_baseline_on_the_right(T_rig_left: Pose, T_rig_right: Pose) -> tuple[Pose, Pose]:
    """depthai-ros gives the left camera the Tx that ROS gives the right one, which would mirror the pair."""
    if T_rig_left[0, 3] <= 0 or T_rig_right[:3, 3].any():
        return T_rig_left, T_rig_right
    return make_pose(T_rig_left[:3, :3], [0, 0, 0]), make_pose(T_rig_right[:3, :3], T_rig_left[:3, 3])


def lens_model(name: object) -> str:
    """Our name for a family of lens models."""
    spelling = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if spelling not in LENS_MODELS:
        raise InputError(f"the camera model '{name}' is not supported; use {', '.join(LENSES)}")
    return LENS_MODELS[spelling]


def make_camera(size: Size, intrinsics: Array, model: object = "", distortion: Any = (), skew: float = 0.0) -> Camera:
    """A camera from `fx fy cx cy`. The number of coefficients tells plumb_bob from rational_polynomial."""
    family = lens_model(model)
    coefficients = [float(value) for value in distortion]
    if family == "equidistant":
        coefficients = _fisheye_coefficients(coefficients)
    elif family == "plumb_bob" and not any(coefficients):
        family = "pinhole"
        coefficients = []
    elif family == "plumb_bob" and len(coefficients) > 5:
        family = "rational_polynomial"
    if np.abs([*intrinsics, skew, *coefficients]).max() > MAX_INTRINSIC:
        raise InputError(f"the calibration holds a value past the limit of {MAX_INTRINSIC:g}")
    check_size(*size)
    fx, fy, cx, cy = map(float, intrinsics)
    return Camera(*size, fx, fy, cx, cy, family, tuple(coefficients), float(skew))


def _fisheye_coefficients(given: list[float]) -> list[float]:
    """k1 to k4. Drivers pad them with zeros, and Orbbec's lays them out as `k1 k2 p1 p2 k3 k4 k5 k6`."""
    if not any(given[4:]):
        return [*given, 0.0, 0.0, 0.0, 0.0][:4]
    if len(given) == 8 and not any(given[2:4] + given[6:]):
        return given[:2] + given[4:6]
    return given


def from_matrices(size: Size, K: Any, model: object, D: Any, R: Any, P: Any, rectified: bool) -> Calibration:
    """From a CameraInfo's matrices: K, D and R describe the raw image, P the rectified one. R and P may be None."""
    projection = numbers(np.zeros(12) if P is None else P, "the projection matrix", 12).reshape(3, 4)
    if np.abs(projection).max() > MAX_INTRINSIC:
        raise InputError(f"the projection matrix holds a value past the limit of {MAX_INTRINSIC:g}")
    projects = min(abs(projection[0, 0]), abs(projection[1, 1])) >= 1
    offset = -np.linalg.solve(np.triu(projection[:2, :2]), projection[:2, 3]) if projects else np.zeros(2)
    rotation = np.eye(3)
    if rectified and projects:
        matrix = projection
    else:
        matrix = numbers(K, "the camera matrix", 9).reshape(3, 3)
        if not matrix.any():
            raise InputError("the camera matrix is all zero, so the camera is not calibrated")
        if matrix[2, :2].any():
            raise InputError(f"the camera matrix must end in the row 0 0 1, not {matrix[2].tolist()}")
    if rectified:
        model = "pinhole"
        D = []
    elif R is not None and numbers(R, "the rectification matrix").any():
        rotation = rigid(R, "the rectification matrix")[:3, :3]
    intrinsics = np.array([matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2]])
    camera = make_camera(size, intrinsics, model, numbers(D, "the distortion"), skew=matrix[0, 1])
    return Calibration(camera, T_rig_camera=make_pose(rotation, [*offset, 0]))


class Region(NamedTuple):
    """The part of the calibrated image that a driver sends: a CameraInfo's region of interest and binning."""

    window: Window = (0, 0, 0, 0)  # An empty one stands for the whole image.
    do_rectify: bool = False
    binning: tuple[int, int] = (0, 0)  # Along x and y. 0 stands for 1.


def in_region(read: Callable[[bool], Calibration], region: Region, rectified: bool) -> Calibration:
    """Crop and bin a camera. `read` gives the whole image's calibration, rectified or raw."""
    calibration = read(rectified)
    camera = calibration.camera
    assert camera
    size = camera.width, camera.height
    window = region.window if all(region.window[2:]) else (0, 0, *size)
    left, top, width, height = window
    if min(window) < 0 or left + width > camera.width or top + height > camera.height:
        raise InputError(f"the region of interest {window} lies outside the image of {size[0]} x {size[1]} pixels")
    if rectified and region.do_rectify and (width, height) != size:
        window = _rectified_window(window, read(False), camera)
    bin_x, bin_y = region.binning
    return replace(calibration, camera=_cropped(camera, window, max(1, bin_x), max(1, bin_y)))


def _rectified_window(window: Window, raw: Calibration, rectified: Camera) -> Window:
    """The box around the window's rectified corners, as image_geometry cuts it."""
    assert raw.camera and raw.T_rig_camera is not None
    left, top, width, height = window
    corners = np.array([[left + x, top + y] for x in (0, width) for y in (0, height)], dtype=float)
    moved = rectified.project(raw.camera.rays(corners) @ raw.T_rig_camera[:3, :3].T)
    if not np.isfinite(moved).all():
        raise InputError(f"the lens model cannot rectify the region of interest {window}")
    left, top = map(int, np.ceil(moved.min(axis=0)))
    right, bottom = map(int, np.floor(moved.max(axis=0)))
    return left, top, right - left, bottom - top


def _cropped(camera: Camera, window: Window, bin_x: int, bin_y: int) -> Camera:
    left, top, width, height = window
    columns, rows = width // bin_x, height // bin_y
    cropped = replace(camera, width=columns * bin_x, height=rows * bin_y, cx=camera.cx - left, cy=camera.cy - top)
    return cropped if bin_x == bin_y == 1 else cropped.resized(columns, rows)
