"""Views that are too wide for an image plane, as bearings on the unit sphere."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry import ray_table
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array

WIDE = math.radians(85)  # From the optical axis. An image plane stretches a ray there over a hundred times.
PINHOLE_REACH = math.radians(65)  # From the axis of a virtual pinhole camera.
GRID = 48  # Cells along each side of the image, over which its extent is summed.
SAMPLE = 8  # Matches that give an epipolar geometry.


class Extent(NamedTuple):
    """The part of the sphere that a camera sees."""

    is_wide: bool
    side: float  # The root of its solid angle, in radians.
    centre: Array  # Its mean ray: of length 1 for a narrow view, 0.5 for a hemisphere and 0 for the sphere.


@lru_cache(maxsize=64)
def extent(camera: Camera) -> Extent:
    x, y = np.meshgrid(*(np.linspace(-0.5, length - 0.5, GRID + 1) for length in (camera.width, camera.height)))
    rays = camera.rays(np.column_stack([x.ravel(), y.ravel()])).reshape(*x.shape, 3)
    # Each cell's solid angle, from its diagonals, as a vector along its ray.
    cells = np.nan_to_num(np.cross(rays[1:, 1:] - rays[:-1, :-1], rays[1:, :-1] - rays[:-1, 1:]) / 2)
    solid_angle = max(np.linalg.norm(cells, axis=2).sum(), 1e-9)
    centre = cells.sum(axis=(0, 1)) * np.sign(camera.fx * camera.fy) / solid_angle
    return Extent(_leave_the_plane(rays), math.sqrt(solid_angle), centre)


def is_wide(camera: Camera | None) -> bool:
    return camera is not None and extent(camera).is_wide


def turn_cost(camera: Camera | None) -> float:
    """How much of the view is lost by turning, against an ordinary camera. A panorama loses none."""
    if camera is None or not is_wide(camera):
        return 1.0
    return float(np.linalg.norm(extent(camera).centre))


def facing(direction: Array) -> Array:
    """A rotation whose z axis points that way."""
    z = direction / np.linalg.norm(direction)
    x = np.cross(np.eye(3)[np.abs(z).argmin()], z)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(z, x), z])


def local_rolls(camera: Camera, pixels: Array, other: Camera, R_other_camera: Array) -> Array:
    """The radians by which the patch at each pixel is turned in another camera's image; 0 where it is not there."""
    steps = pixels + np.array([(0, 0), (1, 0), (0, 1)], np.float32)[:, None]
    moved = other.project(ray_table.rays(camera, steps.reshape(-1, 2)) @ R_other_camera.T)
    centre, right, down = (moved @ (1, 1j)).reshape(3, -1)
    return np.nan_to_num(np.angle((right - centre) - 1j * (down - centre)))


def virtual_pinholes(*views: Array) -> tuple[Array, list[Array]]:
    """Given each view's rays to the same points: which points pinhole cameras can see, and `R_view_pinhole` of each.

    Those look to where the first view has most points, unless the views' own image planes hold them all.
    """
    if not any(map(_leave_the_plane, views)):
        return np.arange(len(views[0])), [np.eye(3)] * len(views)
    together = views[0] @ views[0].T > math.cos(PINHOLE_REACH)
    densest = together[together.sum(axis=1).argmax()]
    rotations = [facing(rays[densest].sum(axis=0)) for rays in views]
    seen = [rays @ rotation[:, 2] > math.cos(PINHOLE_REACH) for rays, rotation in zip(views, rotations, strict=True)]
    return np.flatnonzero(np.all(seen, axis=0)), rotations


def epipolar_matrix(a: Array, b: Array, limit: float, iterations: int) -> Array | None:
    """F with `b F a = 0` for most pairs of rays: the eight-point algorithm in RANSAC, and then on all its inliers."""
    if len(a) < SAMPLE:
        return None
    equations = (b[:, :, None] * a[:, None, :]).reshape(-1, 9)
    samples = np.random.default_rng(0).random((iterations, len(a))).argsort(axis=1)[:, :SAMPLE]
    errors = epipolar_errors(_eight_point(equations[samples]), a, b)
    inliers = errors[np.fmin(errors, limit).sum(axis=1).argmin()] < limit
    return _eight_point(equations[inliers]) if inliers.sum() >= SAMPLE else None


def epipolar_errors(matrices: Array, a: Array, b: Array) -> Array:
    """Sampson's distance of each pair of rays in radians, for one matrix or for each of several."""
    normals_b = a @ matrices.swapaxes(-1, -2)
    normals_a = b @ matrices
    gradients = np.sqrt((normals_a**2 + normals_b**2).sum(axis=-1))
    return np.abs((normals_b * b).sum(axis=-1)) / (gradients + 1e-12)


def _eight_point(equations: Array) -> Array:
    _, vectors = np.linalg.eigh(equations.swapaxes(-1, -2) @ equations)
    left, values, right = np.linalg.svd(vectors[..., 0].reshape(*equations.shape[:-2], 3, 3))
    return (left * values[..., None, :] * (1, 1, 0)) @ right


def _leave_the_plane(rays: Array) -> bool:
    return bool((rays[..., 2] < math.cos(WIDE)).any())
