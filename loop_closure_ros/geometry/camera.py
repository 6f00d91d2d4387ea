"""Camera intrinsics: from pixels to rays and back, through the lens."""

import math
from dataclasses import dataclass, replace

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.lenses import LENSES, SHAPE_COEFFICIENTS, SHAPE_RANGES, unit
from loop_closure_ros.geometry.poses import Array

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
        if self.model not in LENSES:
            raise InputError(f"the camera model '{self.model}' is not supported; use {', '.join(LENSES)}")
        if len(self.distortion) not in (counts := LENSES[self.model].counts):
            wanted = " or ".join(map(str, counts))
            raise InputError(f"the camera model '{self.model}' takes {wanted} coefficients, not {len(self.distortion)}")
        if not np.isfinite([self.fx, self.fy, self.cx, self.cy, self.skew, *self.distortion]).all():
            raise InputError("the calibration holds a value that is not finite")
        if min(abs(self.fx), abs(self.fy)) < 1:  # Some simulators flip an axis with a negative focal length.
            raise InputError(f"the focal lengths are {self.fx} and {self.fy} pixels, so the camera is not calibrated")
        if min(self.width, self.height) < 1:
            raise InputError(f"the calibration is for an image of {self.width} x {self.height} pixels")
        for name, value in zip(SHAPE_COEFFICIENTS.get(self.model, ()), self.distortion, strict=False):
            least, greatest = SHAPE_RANGES[name]
            if not least <= value <= greatest:
                raise InputError(
                    f"the camera model '{self.model}' takes {name} from {least} to {greatest}, not {value}"
                )

    @classmethod
    def panorama(cls, width: int, height: int) -> "Camera":
        """An equirectangular image of the whole sphere, whose centre looks along z."""
        centre = (width - 1) / 2, (height - 1) / 2
        return cls(width, height, width / math.tau, height / math.pi, *centre, "equirectangular")

    @property
    def is_panorama(self) -> bool:
        return self.model == "equirectangular"

    @property
    def focal(self) -> float:
        """Pixels per radian at the image centre."""
        return (abs(self.fx) + abs(self.fy)) / 2 * LENSES[self.model].magnification(*self.distortion)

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
        image = np.column_stack([x, y])
        lens = LENSES[self.model]
        rays = lens.unproject(image, *self.distortion)
        if any(self.distortion):
            round_trip = np.abs(lens.project(rays, *self.distortion) - image).max(axis=1)
            rays[~(round_trip * abs(self.fx) <= MAX_ROUND_TRIP_PIXELS)] = np.nan
        return unit(rays)

    def project(self, points: Array) -> Array:
        """Pixels (N, 2) of points (N, 3) in the optical frame; NaN where the lens model does not reach."""
        x, y = LENSES[self.model].project(points, *self.distortion).T
        return np.column_stack([self.fx * x + self.skew * y + self.cx, self.fy * y + self.cy])

    def depth_per_range(self, rays: Array) -> Array:
        """What a depth image holds for a point at 1 m along each ray; NaN where it can hold nothing.

        Depth is along the optical axis. A panorama has no such axis, and holds the range itself.
        """
        if self.is_panorama:
            return np.ones(len(rays))
        return np.where(rays[:, 2] > 0, rays[:, 2], np.nan)
