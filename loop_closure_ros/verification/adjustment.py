"""Bundle adjustment of a few views, with the covariance that follows from it.

View 0 is the anchor and does not move. A point is a ray from the anchor and a nearness (1 / range), so points at
infinity are as welcome as any. Rays are compared by angle, which serves every lens. Points are marginalised, so
their uncertainty, and that of the scale, ends up in the poses' covariance.

Errors that a whole part of the view shares, as from a thing that has moved or a pattern matched one period along, do
not average out. So the covariance also holds how far the result moves when each part in turn is left out.

GTSAM can do the same, but building its factors from Python takes longer than a whole keyframe may.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array, Pose, inverse
from loop_closure_ros.geometry.triangulation import cross, dot

ROBUST_SIGMAS = 4.0  # The scale of Geman and McClure's loss.
OUTLIER_SIGMAS = 4.0
INLIER_SIGMAS = 3.0
ITERATIONS = 5
NOISE = 0.2, 2.0  # Least and most of the rays' real deviation, as a multiple of the one that they claim.
STRIPS = 3  # The view is cut into this many strips of two parts each.
FORMAL_WEIGHT, PARTS_WEIGHT = 0.25, 0.6  # Each alone would estimate the covariance. Set by simulation.
CURVATURE = 0.015  # Share of the variance that leaks into all directions: a long valley is not straight.
MISFIT_POWER = 6  # The more points do not fit, the more of those that do are wrong as well.


class Sightings(NamedTuple):
    """N points in V views."""

    rays: Array  # (N, V, 3), of unit length; NaN where unseen.
    sigmas: Array  # (N, V), radians.
    nearness: Array  # (N, V, 2): as in Features; NaN where unmeasured.


class Link(NamedTuple):
    """What is known of the motion between two views without looking."""

    a: int
    b: int
    T_a_b: Pose
    information: Array


class Adjusted(NamedTuple):
    """How view 1 lies from the anchor."""

    T_anchor_view: Pose
    covariance: Array
    inliers: Array  # The points that fit both, and lie ahead.
    nearness: Array


def adjust(T_view_anchor: Array, points: Array, sightings: Sightings, links: Sequence[Link]) -> Adjusted:
    """Refine by reweighted Gauss-Newton steps. The first steps forgive large errors; the last ignores outliers."""
    poses, points, parts = T_view_anchor.copy(), points.copy(), _parts(points)
    errors, noise = np.full(sightings.sigmas.shape, np.nan), NOISE[1]
    # A loose prior on nearness. Over a short baseline, a wrong match could pass for a point at the tip of the lens.
    ordered = np.sort(points[:, 3])
    depths = ordered[len(points) // 2], 2 * abs(ordered[len(points) * 9 // 10]) + 1e-3
    for left in reversed(range(ITERATIONS)):
        cut = np.inf if left else OUTLIER_SIGMAS
        hessians, gradients, pull, shift = _reduce(poses, points, parts, *sightings, depths, noise, cut, errors)
        hessian, gradient = hessians.sum(axis=0), gradients.sum(axis=0)
        for link in links:
            _add_link(poses, *link, hessian, gradient)
        covariance = np.linalg.inv(hessian[6:, 6:])
        step = covariance @ gradient[6:]
        _move(poses, points, step, pull, shift)
        noise = min(max(NOISE[0], _noise(errors)), NOISE[1])
    hessians, gradients = hessians[:, 6:, 6:], gradients[:, 6:]
    jumps = np.linalg.solve(hessian[6:, 6:] - hessians, (gradients - hessians @ step)[..., None])[:, :6, 0]
    ahead = points[:, 3] > -0.2 * np.abs(points[:, 3]).mean()
    inliers = (errors[:, 0] < INLIER_SIGMAS**2) & (errors[:, 1] < INLIER_SIGMAS**2) & ahead
    covariance = FORMAL_WEIGHT * covariance[:6, :6] + PARTS_WEIGHT * jumps.T @ jumps
    covariance += CURVATURE * np.diag(covariance.diagonal().reshape(2, 3).sum(axis=1).repeat(3))
    return Adjusted(inverse(poses[1]), covariance / max(0.5, inliers.mean()) ** MISFIT_POWER, inliers, points[:, 3])


def _parts(points: Array) -> Array:
    """For each point, its part of the view. All parts hold about as many."""
    shares, parts = np.arange(len(points)) * (2 * STRIPS) // len(points), np.empty(len(points), int)
    parts[points[:, 0].argsort()] = shares // 2
    parts[np.lexsort((points[:, 1], parts))] = shares
    return parts


@compiled
def _noise(errors: Array) -> float:
    """A point takes up three of its residuals; what is left shows how precise the rays are."""
    ratios = np.zeros(len(errors))
    for k in range(len(errors)):
        freedom = -3
        for error in errors[k]:
            if error >= 0:
                ratios[k], freedom = ratios[k] + error, freedom + 2
        ratios[k] /= freedom * (1 - 2 / (9 * freedom)) ** 3  # The median of chi-squared.
    return np.sqrt(np.median(ratios))


@compiled
def _tangents(ray: Array) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """Two unit vectors across a ray that points ahead."""
    length = np.sqrt(ray[0] ** 2 + ray[2] ** 2)
    right = ray[2] / length, 0.0, -ray[0] / length
    return right, cross(ray, right)


@compiled
def _reduce(
    poses: Array,
    points: Array,
    parts: Array,
    rays: Array,
    sigmas: Array,
    nearness: Array,
    depths: tuple[float, float],
    noise: float,
    cut: float,
    errors: Array,
) -> tuple[Array, Array, Array, Array]:
    """Each part's normal equations in the poses alone. A point's step is `shift - pull @ (the poses' step)`."""
    size = 6 * len(poses)
    hessians, gradients = np.zeros((2 * STRIPS, size, size)), np.zeros((2 * STRIPS, size))
    for i in range(size):
        hessians[:, i, i] = 1e-6
    pull, shift = np.zeros((len(points), 3, size)), np.zeros((len(points), 3))
    own, coupling, own_gradient = np.empty((3, 3)), np.empty((3, size)), np.empty(3)
    rows = np.empty((3, 10))  # For each residual of one sighting: by pose (6), by point (3), and its value.
    for k in range(len(points)):
        own[:], coupling[:], own_gradient[:] = 0, 0, 0
        own[2, 2], own_gradient[2] = depths[1] ** -2, (depths[0] - points[k, 3]) / depths[1] ** 2
        hessian, gradient = hessians[parts[k]], gradients[parts[k]]
        for view in range(len(poses)):
            if np.isnan(rays[k, view, 0]):
                continue
            count = _linearise(poses[view], points[k], rays[k, view], noise * sigmas[k, view], nearness[k, view], rows)
            off_ray = rows[0, 9] ** 2 + rows[1, 9] ** 2
            errors[k, view] = off_ray * noise**2
            for r in range(count):
                error, at = off_ray if r < 2 else rows[2, 9] ** 2, 6 * view
                weight = 1 / (1 + error / ROBUST_SIGMAS**2) ** 2 if error < cut**2 else 0.0
                for i in range(6):
                    gradient[at + i] -= weight * rows[r, i] * rows[r, 9]
                    for j in range(6):
                        hessian[at + i, at + j] += weight * rows[r, i] * rows[r, j]
                for i in range(3):
                    own_gradient[i] -= weight * rows[r, 6 + i] * rows[r, 9]
                    for j in range(3):
                        own[i, j] += weight * rows[r, 6 + i] * rows[r, 6 + j]
                    for j in range(6):
                        coupling[i, at + j] += weight * rows[r, 6 + i] * rows[r, j]
        for i in range(3):
            own[i, i] += 1e-2 + 1e-6 * own[i, i]
        cofactors = cross(own[1], own[2]), cross(own[2], own[0]), cross(own[0], own[1])
        reciprocal = 1 / dot(own[0], cofactors[0])
        for i in range(3):
            shift[k, i] = dot(cofactors[i], own_gradient) * reciprocal
            for j in range(size):
                pull[k, i, j] = dot(cofactors[i], (coupling[0, j], coupling[1, j], coupling[2, j])) * reciprocal
        for i in range(6, size):
            c0, c1, c2 = coupling[0, i], coupling[1, i], coupling[2, i]
            if c0 != 0:
                gradient[i] -= dot((c0, c1, c2), shift[k])
                for j in range(size):
                    hessian[i, j] -= c0 * pull[k, 0, j] + c1 * pull[k, 1, j] + c2 * pull[k, 2, j]
    return hessians, gradients, pull, shift


@compiled
def _linearise(T: Array, point: Array, ray: Array, sigma: float, nearness: Array, rows: Array) -> int:
    """Fill `rows` for one sighting, and return how many residuals it has."""
    near, t = point[3], (T[0, 3], T[1, 3], T[2, 3])
    p = dot(T[0], point) + near * t[0], dot(T[1], point) + near * t[1], dot(T[2], point) + near * t[2]
    length, across, own_across = np.sqrt(dot(p, p)), _tangents(ray), _tangents(point)
    count = 2 if np.isnan(nearness[0]) else 3
    for r in range(count):
        if r < 2:
            gain = 1 / (sigma * length)
            by_p, by_near = (gain * across[r][0], gain * across[r][1], gain * across[r][2]), 0.0
            rows[r, 9] = dot(by_p, p) if dot(ray, p) > 0 else 1 / sigma
        else:
            gain = -near / (nearness[1] * length**3)
            by_p, by_near = (gain * p[0], gain * p[1], gain * p[2]), 1 / (nearness[1] * length)
            rows[r, 9] = (near / length - nearness[0]) / nearness[1]
        by_turn = cross(p, by_p)
        by_ray = dot(by_p, T[:, 0]), dot(by_p, T[:, 1]), dot(by_p, T[:, 2])
        for i in range(3):
            rows[r, i], rows[r, 3 + i] = near * by_p[i], by_turn[i]
        rows[r, 6], rows[r, 7] = dot(by_ray, own_across[0]), dot(by_ray, own_across[1])
        rows[r, 8] = dot(by_p, t) + by_near
    return count


@compiled
def _add_link(poses: Array, a: int, b: int, T_a_b: Pose, information: Array, hessian: Array, gradient: Array) -> None:
    T_b_a = poses[b] @ np.linalg.inv(poses[a])
    off = T_b_a @ T_a_b  # Near the identity, so its skew part is its rotation vector.
    turn = (off[2, 1] - off[1, 2]) / 2, (off[0, 2] - off[2, 0]) / 2, (off[1, 0] - off[0, 1]) / 2
    jacobian = np.zeros((len(gradient), 6))  # Transposed: the adjoint of T_b_a for a, minus the identity for b.
    for i in range(3):
        lever = cross(T_b_a[:, 3], T_b_a[:, i])
        jacobian[6 * b + i, i] = jacobian[6 * b + 3 + i, 3 + i] = -1
        for j in range(3):
            jacobian[6 * a + i, j] = jacobian[6 * a + 3 + i, 3 + j] = T_b_a[j, i]
            jacobian[6 * a + 3 + i, j] = lever[j]
    weighted = jacobian @ information
    hessian += weighted @ jacobian.T
    gradient += weighted @ np.array([off[0, 3], off[1, 3], off[2, 3], turn[0], turn[1], turn[2]])


@compiled
def _move(poses: Array, points: Array, step: Array, pull: Array, shift: Array) -> None:
    for view in range(1, len(poses)):
        slide, turn = step[6 * view - 6 : 6 * view - 3], step[6 * view - 3 : 6 * view]
        for column in range(4):  # Cayley's form of the rotation.
            once = cross(turn, poses[view, :, column])
            twice = cross(turn, once)
            for i in range(3):
                by_turn = (once[i] + twice[i] / 2) / (1 + dot(turn, turn) / 4)
                poses[view, i, column] += by_turn + slide[i] if column == 3 else by_turn
    for k in range(len(points)):
        for i in range(3):
            for j in range(len(step)):
                shift[k, i] -= pull[k, i, 6 + j] * step[j]
        right, down = _tangents(points[k])
        for i in range(3):
            points[k, i] += shift[k, 0] * right[i] + shift[k, 1] * down[i]
        points[k, 3] += shift[k, 2]
        length = np.sqrt(dot(points[k], points[k]))
        for i in range(4):
            points[k, i] /= length
