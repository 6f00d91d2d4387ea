"""A calibrated camera or stereo pair, whichever file or message it came from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import COEFFICIENT_COUNTS, Camera
from loop_closure_ros.geometry.poses import Array, Pose, between, distance, make_pose
from loop_closure_ros.recordings.files.matrices import numbers, rigid
from loop_closure_ros.recordings.pixels import check_size

Size = tuple[int, int]  # Width and height.

LENS_MODELS = {
    **dict.fromkeys(["", "none", "pinhole", "plumb_bob", "rational_polynomial", "brown_conrady"], "plumb_bob"),
    **dict.fromkeys(["radtan", "radial_tangential", "rectified"], "plumb_bob"),
    **dict.fromkeys(["equidistant", "equi", "fisheye", "kannala_brandt", "kannalabrandt8"], "equidistant"),
}
MIN_BASELINE_METRES = 0.001
MAX_INTRINSIC = 1e9


@dataclass(frozen=True)
class Calibration:
    camera: Camera | None = None
    right_camera: Camera | None = None
    T_camera_right: Pose | None = None
    T_body_camera: Pose | None = None
    T_rig_camera: Pose | None = None  # Where a ROS calibration puts the camera, from the rectified left one.
    depth_scale: float | None = None  # Units per metre of 16-bit depth.

    def with_right(self, right: "Calibration") -> "Calibration":
        """Add the second camera of a pair, and its pose where the two calibrations give one."""
        links = [(self.T_body_camera, right.T_body_camera), (self.T_rig_camera, right.T_rig_camera)]
        poses = [
            between(T_camera, T_right) for T_camera, T_right in links if T_camera is not None and T_right is not None
        ]
        T_camera_right = next((pose for pose in poses if distance(pose) > MIN_BASELINE_METRES), None)
        return replace(self, right_camera=right.camera, T_camera_right=T_camera_right)

    def over(self, other: "Calibration") -> "Calibration":
        """This calibration, with what it lacks taken from `other`."""
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})


def lens_model(name: object) -> str:
    """Our name for a family of lens models."""
    spelling = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if spelling not in LENS_MODELS:
        raise InputError(f"the camera model '{name}' is not supported; use {', '.join(COEFFICIENT_COUNTS)}")
    return LENS_MODELS[spelling]


def make_camera(size: Size, intrinsics: Array, model: object = "", distortion: Any = (), skew: float = 0.0) -> Camera:
    """A camera from `fx fy cx cy`. The number of coefficients tells plumb_bob from rational_polynomial."""
    family, coefficients = lens_model(model), [float(value) for value in distortion]
    if family == "equidistant":
        if not any(coefficients[4:]):  # Drivers pad the four to plumb_bob's five.
            coefficients = [*coefficients, 0.0, 0.0, 0.0, 0.0][:4]
    elif not any(coefficients):
        family, coefficients = "pinhole", []
    elif len(coefficients) > 5:
        family = "rational_polynomial"
    if np.abs([*intrinsics, skew, *coefficients]).max() > MAX_INTRINSIC:
        raise InputError(f"the calibration holds a value past the limit of {MAX_INTRINSIC:g}")
    check_size(*size)
    fx, fy, cx, cy = map(float, intrinsics)
    return Camera(*size, fx, fy, cx, cy, family, tuple(coefficients), float(skew))


def from_matrices(size: Size, K: Any, model: object, D: Any, R: Any, P: Any, rectified: bool) -> Calibration:
    """From a CameraInfo's matrices: K, D and R describe the raw image, P the rectified one. R and P may be None."""
    projection = numbers(np.zeros(12) if P is None else P, "the projection matrix", 12).reshape(3, 4)
    if np.abs(projection).max() > MAX_INTRINSIC:
        raise InputError(f"the projection matrix holds a value past the limit of {MAX_INTRINSIC:g}")
    projects = min(abs(projection[0, 0]), abs(projection[1, 1])) >= 1
    offset = -np.linalg.solve(np.triu(projection[:2, :2]), projection[:2, 3]) if projects else np.zeros(2)
    rotation = np.eye(3)
    if rectified and projects:
        matrix, model, D = projection, "", []
    else:
        matrix = numbers(K, "the camera matrix", 9).reshape(3, 3)
        if not matrix.any():
            raise InputError("the camera matrix is all zero, so the camera is not calibrated")
        if matrix[2, :2].any():
            raise InputError(f"the camera matrix must end in the row 0 0 1, not {matrix[2].tolist()}")
        if rectified:
            model, D = "", []
        elif R is not None and numbers(R, "the rectification matrix").any():
            rotation = rigid(R, "the rectification matrix")[:3, :3]
    camera = make_camera(size, matrix[[0, 1, 0, 1], [0, 1, 2, 2]], model, numbers(D, "the distortion"), matrix[0, 1])
    return Calibration(camera, T_rig_camera=make_pose(rotation, [*offset, 0]))
