"""Where features lie, for every test of distance: on the image plane, or as bearings on a sphere for a wide lens.

Both are points in space, in units of the side of a square as large as the view. So one threshold serves every
resolution and lens, and a panorama has no seam.
"""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.ray_table import rays
from loop_closure_ros.geometry.relative_pose import aligning_rotation
from loop_closure_ros.geometry.sphere import extent, is_wide
from loop_closure_ros.records.keyframes import View

AS_COMPLEX = np.array([1, 1j, 0])


class Similarity(NamedTuple):
    """From one view's keypoints to another's: `matrix @ keypoint + shift`."""

    zoom: float
    matrix: Array  # A rotation, times the zoom.
    shift: Array


class Plane:
    """A view's keypoints at z = 0."""

    is_sphere = False

    def __init__(self, view: View) -> None:
        self.keypoints = np.zeros((len(view.features), 3), np.float32)
        for axis in range(2):
            self.keypoints[:, axis] = view.features.pixels[:, axis] / np.float32(side(view))
        self._width = view.size[0] / side(view)
        self._height = view.size[1] / side(view)

    @property
    def centre(self) -> Array:
        return np.array([self._width / 2, self._height / 2, 0])

    def sees(self, points: Array) -> Array:
        x, y, _ = points.T
        return (x > 0) & (x < self._width) & (y > 0) & (y < self._height)

    def flattened(self) -> tuple[Array, Array]:
        """The keypoints' x and y, from the corner of a map that keeps areas."""
        return self.keypoints[:, 0], self.keypoints[:, 1]

    @staticmethod
    def similarity(a: Array, b: Array) -> Similarity:
        source = a @ AS_COMPLEX
        target = b @ AS_COMPLEX
        centre = source.sum() / len(source)
        zoom = complex(np.vdot(source - centre, target) / np.vdot(source - centre, source - centre))
        shift = complex(target.sum() / len(target) - zoom * centre)
        matrix = np.array([[zoom.real, -zoom.imag, 0], [zoom.imag, zoom.real, 0], [0, 0, abs(zoom)]])
        return Similarity(abs(zoom), matrix, np.array([shift.real, shift.imag, 0]))


class Sphere:
    """A calibrated view's keypoints around the origin. One for which the lens has no ray lies there, far from all."""

    is_sphere = True

    def __init__(self, view: View, radius: float) -> None:
        assert view.camera is not None
        self._camera = view.camera
        self._radius = radius
        self._rays = np.nan_to_num(rays(view.camera, view.features.pixels))
        self.keypoints = (radius * self._rays).astype(np.float32)

    @property
    def centre(self) -> Array:
        return self._radius * extent(self._camera).centre

    def sees(self, points: Array) -> Array:
        """A calibration does not say where a fisheye's image circle ends, but the features do."""
        x, y = self._camera.project(points).T + 0.5
        in_circle = points[:, 2] >= self._rays[:, 2].min() * np.linalg.norm(points, axis=1)
        return in_circle & (x >= 0) & (x <= self._camera.width) & (y >= 0) & (y <= self._camera.height)

    def flattened(self) -> tuple[Array, Array]:
        """As `Plane.flattened`, by Lambert's cylindrical projection."""
        x, y, z = self._rays.T
        return self._radius * (np.arctan2(x, z) + np.pi), self._radius * (y + 1)

    @staticmethod
    def similarity(a: Array, b: Array) -> Similarity:
        """Umeyama, 1991."""
        centre_a = a.mean(axis=0, dtype=float)
        centre_b = b.mean(axis=0, dtype=float)
        source = a - centre_a
        rotation = aligning_rotation(b - centre_b, source, np.ones(len(a)))
        zoom = float(np.vdot(source @ rotation.T, b - centre_b) / np.vdot(source, source))
        return Similarity(zoom, zoom * rotation, centre_b - zoom * rotation @ centre_a)


Surface = Plane | Sphere


def surfaces(*views: View) -> list[Surface]:
    """Of views that are to be compared. They share a sphere, the size of the widest, if any of them needs one."""
    if not need_sphere(*views):
        return [Plane(view) for view in views]
    radius = 1 / max(extent(view.camera).side for view in views)
    return [Sphere(view, radius) for view in views]


def need_sphere(*views: View) -> bool:
    cameras = [view.camera for view in views]
    return any(map(is_wide, cameras)) and all(camera is not None for camera in cameras)


def normalised_keypoints(view: View) -> Array:
    """(N, 3) float32."""
    return surfaces(view)[0].keypoints


def side(view: View) -> float:
    """The side of a square as large as the image, in pixels."""
    return float(view.size[0] * view.size[1]) ** 0.5
