"""Lens models: between directions in the optical frame and the normalised image, where the focal length is 1.

Each gives NaN outside its domain. The unified models are those of Usenko, Demmel and Cremers, "The Double Sphere
Camera Model", 2018.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from loop_closure_ros.geometry.poses import Array

UNDISTORTION_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-6)
ANGLES = np.linspace(0, np.pi, 4096)  # From the optical axis. A fisheye's polynomial is inverted between these.

# OpenCV 5 folds undistortPointsIter into undistortPoints.
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


class Lens(NamedTuple):
    """The functions take the model's coefficients as their last arguments."""

    counts: tuple[int, ...]  # How many coefficients it may have.
    project: Callable[..., Array]  # From points (N, 3) to the image (N, 2).
    unproject: Callable[..., Array]  # And back, to directions of any length.
    magnification: Callable[..., float] = lambda *_: 1.0  # Of the image's centre, against a pinhole's.


def _project_perspective(points: Array, *distortion: float) -> Array:
    return _distorted(points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan), distortion)


def _unproject_perspective(image: Array, *distortion: float) -> Array:
    return np.column_stack([_undistorted(image, distortion), np.ones(len(image))])


def _distorted(image: Array, distortion: tuple[float, ...]) -> Array:
    if not any(distortion) or not len(image):
        return image
    points = np.column_stack([image, np.ones(len(image))])
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), np.eye(3), np.array(distortion, float))[0][:, 0]


def _undistorted(image: Array, distortion: tuple[float, ...]) -> Array:
    if not any(distortion) or not len(image):
        return image
    eye = np.eye(3)
    return _undistort(image[:, None], eye, np.array(distortion, float), R=eye, P=eye, criteria=UNDISTORTION_STOP)[:, 0]


def _project_equidistant(points: Array, *distortion: float) -> Array:
    """Kannala and Brandt, 2006. OpenCV's functions for it end at 90 degrees from the axis."""
    off_axis = np.hypot(points[:, 0], points[:, 1])
    radii = np.interp(np.arctan2(off_axis, points[:, 2]), *_fisheye_curve(*distortion), right=np.nan)
    return points[:, :2] * (radii / np.maximum(off_axis, 1e-300))[:, None]


def _unproject_equidistant(image: Array, *distortion: float) -> Array:
    radii = np.hypot(image[:, 0], image[:, 1])
    angles = np.interp(radii, *_fisheye_curve(*distortion)[::-1], right=np.nan)
    return np.column_stack([image * (np.sin(angles) / np.maximum(radii, 1e-300))[:, None], np.cos(angles)])


@lru_cache(maxsize=16)
def _fisheye_curve(*distortion: float) -> tuple[Array, Array]:
    """Angles from the axis and their radii in the image, up to where the polynomial turns back."""
    radii = ANGLES * Polynomial([1, *distortion])(ANGLES**2)
    rising = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
    return ANGLES[rising], radii[rising]


def _project_eucm(points: Array, alpha: float, beta: float) -> Array:
    """The extended unified model (Khomutenko, Garcia and Martinet, 2016)."""
    x, y, z = points.T
    length = np.sqrt(beta * (x**2 + y**2) + z**2)
    seen = max(alpha, 1 - alpha) * z > -min(alpha, 1 - alpha) * length
    return points[:, :2] / np.where(seen, alpha * length + (1 - alpha) * z, np.nan)[:, None]


def _unproject_eucm(image: Array, alpha: float, beta: float) -> Array:
    squared = beta * (image**2).sum(axis=1)
    z = (1 - alpha**2 * squared) / (alpha * _root(1 - (2 * alpha - 1) * squared) + 1 - alpha)
    return np.column_stack([image, z])


def _project_double_sphere(points: Array, xi: float, alpha: float) -> Array:
    return _project_eucm(points + np.outer(np.linalg.norm(points, axis=1), (0, 0, xi)), alpha, 1)


def _unproject_double_sphere(image: Array, xi: float, alpha: float) -> Array:
    from_second = unit(_unproject_eucm(image, alpha, 1))
    z = from_second[:, 2:]
    return from_second * (xi * z + _root(1 - xi**2 * (1 - z**2))) - (0, 0, xi)


def _project_mei(points: Array, xi: float, *distortion: float) -> Array:
    """The unified model with radial and tangential distortion (Mei and Rives, 2007)."""
    return _distorted(_project_eucm(points, xi / (1 + xi), 1) / (1 + xi), distortion)


def _unproject_mei(image: Array, xi: float, *distortion: float) -> Array:
    return _unproject_eucm(_undistorted(image, distortion) * (1 + xi), xi / (1 + xi), 1)


def _shifted_magnification(xi: float, *_: float) -> float:
    return 1 / (1 + xi)


def _project_equirectangular(points: Array) -> Array:
    x, y, z = points.T
    return np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])


def _unproject_equirectangular(image: Array) -> Array:
    right, down = image.T
    return np.column_stack([np.cos(down) * np.sin(right), np.sin(down), np.cos(down) * np.cos(right)])


def _root(values: Array) -> Array:
    return np.sqrt(np.where(values > 0, values, np.nan))


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]


LENSES = {
    "pinhole": Lens((0,), _project_perspective, _unproject_perspective),
    "plumb_bob": Lens((4, 5, 8), _project_perspective, _unproject_perspective),
    "rational_polynomial": Lens((8, 12, 14), _project_perspective, _unproject_perspective),
    "equidistant": Lens((4,), _project_equidistant, _unproject_equidistant),
    "double_sphere": Lens((2,), _project_double_sphere, _unproject_double_sphere, _shifted_magnification),
    "eucm": Lens((2,), _project_eucm, _unproject_eucm),
    "mei": Lens((5,), _project_mei, _unproject_mei, _shifted_magnification),
    "equirectangular": Lens((0,), _project_equirectangular, _unproject_equirectangular),
}
# The coefficients that come before those of any distortion.
SHAPE_COEFFICIENTS = {"double_sphere": ("xi", "alpha"), "eucm": ("alpha", "beta"), "mei": ("xi",)}
SHAPE_RANGES = {"xi": (-0.99, 100), "alpha": (0, 1), "beta": (0.01, 100)}
