"""Where two rays meet."""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array, Pose


@compiled
def triangulate(rays_a: Array, rays_b: Array, T_b_a: Pose) -> tuple[Array, Array, Array]:
    """For each pair of unit rays: 1 / range along ray a, the radians that ray b turns per unit of that, and the
    radians by which ray b misses the epipolar plane. All are NaN without a baseline."""
    near = np.empty(len(rays_a))
    sensitivity = np.empty(len(rays_a))
    off_line = np.empty(len(rays_a))
    t = T_b_a[0, 3], T_b_a[1, 3], T_b_a[2, 3]
    for k in range(len(rays_a)):
        a = dot(T_b_a[0], rays_a[k]), dot(T_b_a[1], rays_a[k]), dot(T_b_a[2], rays_a[k])
        parallax = cross(rays_b[k], a)
        swing = cross(rays_b[k], t)
        normal = cross(a, t)
        near[k] = -dot(parallax, swing) / dot(swing, swing)  # The point lies along a + near * t.
        sensitivity[k] = np.sqrt(dot(swing, swing))
        off_line[k] = abs(dot(normal, rays_b[k])) / np.sqrt(dot(normal, normal))
    return near, sensitivity, off_line


Vector = Array | tuple[float, float, float]


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
