"""Camera intrinsics: from pixels to rays and back, through the lens."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array

COEFFICIENT_COUNTS = {
    "pinhole": (0,),
    "plumb_bob": (4, 5, 8),
    "rational_polynomial": (8, 12, 14),
    "equidistant": (4,),
}
UNDISTORTION_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-6)
MAX_ROUND_TRIP_PIXELS = 0.5


@dataclass(frozen=True)
class Camera:
    """A calibrated camera. Its optical frame has x right, y down and z ahead; pixel centres are at whole numbers."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "pinhole"
    distortion: tuple[float, ...] = ()
    skew: float = 0.0

    def __post_init__(self) -> None:
        if self.model not in COEFFICIENT_COUNTS:
            raise InputError(f"the camera model '{self.model}' is not supported; use {', '.join(COEFFICIENT_COUNTS)}")
        if len(self.distortion) not in (counts := COEFFICIENT_COUNTS[self.model]):
            wanted = " or ".join(map(str, counts))
            raise InputError(f"the camera model '{self.model}' takes {wanted} coefficients, not {len(self.distortion)}")
        if not np.isfinite([self.fx, self.fy, self.cx, self.cy, self.skew, *self.distortion]).all():
            raise InputError("the calibration holds a value that is not finite")
        if min(abs(self.fx), abs(self.fy)) < 1:  # Some simulators flip an axis with a negative focal length.
            raise InputError(f"the focal lengths are {self.fx} and {self.fy} pixels, so the camera is not calibrated")
        if min(self.width, self.height) < 1:
            raise InputError(f"the calibration is for an image of {self.width} x {self.height} pixels")

    @property
    def focal(self) -> float:
        """Pixels per radian at the image centre."""
        return (abs(self.fx) + abs(self.fy)) / 2

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, self.skew, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=float)

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera after its images are scaled to another size."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(
            self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy, skew=self.skew * sx
        )

    def rays(self, pixels: Array) -> Array:
        """Unit vectors (N, 3) through pixels (N, 2); NaN where the lens model has no inverse."""
        y = (pixels[:, 1].astype(float) - self.cy) / self.fy
        x = (pixels[:, 0].astype(float) - self.cx - self.skew * y) / self.fx
        plane = np.column_stack([x, y])
        if self._has_lens and len(plane):
            seen, lens, eye = plane, np.array(self.distortion, dtype=float), np.eye(3)
            if self.model == "equidistant":
                plane = cv2.fisheye.undistortPoints(seen[:, None], eye, lens)[:, 0]
            else:
                plane = _undistort(seen[:, None], eye, lens, R=eye, P=eye, criteria=UNDISTORTION_STOP)[:, 0]
            plane[np.abs(self._distort(plane) - seen).max(axis=1) * self.focal > MAX_ROUND_TRIP_PIXELS] = np.nan
        rays = np.column_stack([plane, np.ones(len(plane))])
        return rays / np.sqrt(np.einsum("ij,ij->i", rays, rays))[:, None]

    def project(self, points: Array) -> Array:
        """Pixels (N, 2) of points (N, 3) in the optical frame; NaN for those behind the camera."""
        plane = points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
        x, y = (self._distort(plane) if self._has_lens and len(plane) else plane).T
        return np.column_stack([self.fx * x + self.skew * y + self.cx, self.fy * y + self.cy])

    @property
    def _has_lens(self) -> bool:
        return self.model == "equidistant" or any(self.distortion)

    def _distort(self, plane: Array) -> Array:
        lens = np.array(self.distortion, dtype=float)
        if self.model == "equidistant":
            return cv2.fisheye.distortPoints(np.ascontiguousarray(plane[:, None]), np.eye(3), lens)[:, 0]
        points = np.column_stack([plane, np.ones(len(plane))])
        return cv2.projectPoints(points, np.zeros(3), np.zeros(3), np.eye(3), lens)[0][:, 0]


# OpenCV 5 folds undistortPointsIter into undistortPoints.
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
