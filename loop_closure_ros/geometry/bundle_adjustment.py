"""Two-view bundle adjustment in inverse depth (Civera, Davison and Montiel, 2008), with the pose's covariance.

A point is its ray in view a and its inverse depth along that ray, so points at infinity need no special case. The
residuals are the angle to its ray in view b, which serves every lens, and the inverse depths that each view already
holds. The points are marginalised by the Schur complement.

Errors that a whole part of the view shares, as from a thing that has moved, do not average out. So the covariance
also holds a block jackknife: how far the pose moves when each part in turn is left out.

GTSAM can do the same, but building its factors from Python takes longer than a whole keyframe may.
"""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import UNMEASURED, Array, Pose, inverse
from loop_closure_ros.geometry.triangulation import cross, dot, triangulate

ITERATIONS = 6
ROBUST_SIGMAS = 4.0  # The scale of Geman and McClure's loss, and the cut of the last iteration.
INLIER_SIGMAS = 3.0
MIN_NOISE, MAX_NOISE = 0.2, 2.0  # The rays' real deviation, as a multiple of the one that they claim.
PARTS = 6  # Three strips of the view, each in two halves.
FORMAL_WEIGHT, JACKKNIFE_WEIGHT = 0.5, 0.6  # Each alone would estimate the covariance.
MODEL_SIGMAS = 2.0  # Poses from real images err by so many times what their residuals show.
CURVATURE = 0.015  # Share of the variance that leaks into all directions: a long valley is not straight.
HELD = 1e12  # The information that keeps a parameter where it is.
SCALE = 6  # The parameters are a perturbation on the left of T_b_a, and then the logarithm of the scale.
DEPTH, VALUE = 7, 8  # Further columns of a linearised residual.


class Observations(NamedTuple):
    """How one view sees N points."""

    rays: Array  # (N, 3), of unit length.
    sigmas: Array  # (N,), radians.
    inverse_depths: Array  # (N, 2): as in Features; NaN where unknown.

    def select(self, chosen: Array | slice) -> "Observations":
        return Observations(self.rays[chosen], self.sigmas[chosen], self.inverse_depths[chosen])

    def without_depth(self) -> "Observations":
        return self._replace(inverse_depths=np.full_like(self.inverse_depths, np.nan))


class Adjustment(NamedTuple):
    """Lengths are in the unit of view a's inverse depths."""

    T_a_b: Pose
    covariance: Array
    scale: float  # The length of b's unit.
    scale_variance: float  # Of its logarithm.
    inliers: Array  # The points that lie ahead and fit both rays.
    depth_errors: Array  # Each point's largest disagreement with a view's inverse depth, in sigmas; NaN without one.
    inverse_depths_a: Array  # (N, 2), from all that both views hold. NaN for outliers.
    inverse_depths_b: Array
    noise: float


def adjust(
    a: Observations, b: Observations, T_a_b: Pose, *, scale: float | None = None, hold_pose: bool = False
) -> Adjustment:
    """Refine a pose by reweighted Gauss-Newton steps. With a first guess of the `scale`, refine that too.

    If neither view has inverse depths, the translation keeps its length.
    """
    T_b_a = inverse(T_a_b)
    held = np.zeros((7, 7))
    if scale is None:
        held[SCALE, SCALE] = HELD
    if np.isnan(a.inverse_depths[:, 0]).all() and np.isnan(b.inverse_depths[:, 0]).all():
        held[:3, :3] = HELD * np.outer(T_b_a[:3, 3], T_b_a[:3, 3])
    if hold_pose:
        held[:6, :6] = HELD * np.eye(6)
    points = _first_inverse_depths(a, b, T_b_a, triangulate(a.rays, b.rays, T_b_a))
    state = np.array([np.log(scale or 1.0), np.inf])
    try:
        covariance, errors, depths_a, depths_b = _solve(a, b, T_b_a, points, state, _parts(a.rays), held)
    except np.linalg.LinAlgError:  # The points settle no pose, so none of them is an inlier.
        unknown = a.without_depth().inverse_depths
        fitting = np.zeros(len(points), bool)
        return Adjustment(
            T_a_b, UNMEASURED * np.eye(6), 1.0, UNMEASURED, fitting, unknown[:, 0], unknown, unknown, np.inf
        )

    ahead = points > -INLIER_SIGMAS * depths_a[:, 1]
    inliers = (errors[:, 0] < (INLIER_SIGMAS * max(1.0, state[1])) ** 2) & ahead
    depths_a[~inliers] = np.nan
    depths_b[~inliers] = np.nan
    pose_covariance = covariance[:6, :6]
    leak = pose_covariance.diagonal().reshape(2, 3).sum(axis=1).repeat(3)
    return Adjustment(
        T_a_b=inverse(T_b_a),
        covariance=pose_covariance + CURVATURE * np.diag(leak),
        scale=float(np.exp(state[0])),
        scale_variance=float(covariance[SCALE, SCALE]),
        inliers=inliers,
        depth_errors=np.sqrt(errors[:, 1]),
        inverse_depths_a=depths_a,
        inverse_depths_b=depths_b,
        noise=float(state[1]),
    )


def _parts(rays: Array) -> Array:
    """For each point, its part of the view. All parts hold about as many."""
    shares = np.arange(len(rays)) * PARTS // len(rays)
    parts = np.empty(len(rays), np.int64)
    parts[rays[:, 0].argsort()] = shares // 2
    parts[np.lexsort((rays[:, 1], parts))] = shares
    return parts


@compiled
def _first_inverse_depths(a: Observations, b: Observations, T_b_a: Pose, triangulated: tuple[Array, ...]) -> Array:
    """A view's own inverse depth where it has one, since that does not depend on the pose's first guess."""
    points = np.zeros(len(a.rays))
    for k in range(len(points)):
        known = a.inverse_depths[k, 0]
        seen_from_b = b.inverse_depths[k, 0]
        if not np.isnan(known):
            points[k] = known
        elif triangulated[1][k] > 10 * a.sigmas[k] * max(seen_from_b, 0.0) or np.isnan(seen_from_b):
            points[k] = triangulated[0][k] if np.isfinite(triangulated[0][k]) else 0.0
        else:
            points[k] = seen_from_b
    return points


@compiled
def _solve(
    a: Observations, b: Observations, T_b_a: Pose, points: Array, state: Array, parts: Array, held: Array
) -> tuple[Array, Array, Array, Array]:
    """Update the pose, the points and `state`, which holds the log scale and the noise."""
    count = len(points)
    hessians = np.empty((PARTS, 7, 7))
    gradients = np.empty((PARTS, 7))
    eliminated = np.empty((count, 9))  # A point's coupling to the parameters, its own Hessian and its gradient.
    errors = np.empty((count, 3))  # Squared: off the ray, off an inverse depth, and the ray's degrees of freedom.
    # A loose prior on inverse depth. Over a short baseline, a wrong match could pass for a point at the lens.
    ordered = np.sort(points)
    prior = ordered[count // 2], 2 * abs(ordered[count * 9 // 10]) + 1e-3

    state[1] = MAX_NOISE
    _reduce(a, b, T_b_a, points, state, parts, prior, np.inf, hessians, gradients, eliminated, errors)
    state[1] = max(MAX_NOISE, np.sqrt(np.median(errors[:, 0])))  # The first step forgives the first guess.
    for left in range(ITERATIONS - 1, -1, -1):
        cut = np.inf if left else ROBUST_SIGMAS
        _reduce(a, b, T_b_a, points, state, parts, prior, cut, hessians, gradients, eliminated, errors)
        hessian = hessians.sum(axis=0) + held + 1e-6 * np.eye(7)
        formal = np.linalg.inv(hessian)
        step = formal @ gradients.sum(axis=0)
        _move(T_b_a, step)
        state[0] += step[SCALE]
        for k in range(count):
            pulled = 0.0
            for i in range(7):
                pulled += eliminated[k, i] * step[i]
            points[k] += (eliminated[k, VALUE] - pulled) / eliminated[k, DEPTH]
        noise = np.sqrt(np.median(errors[:, 0] / errors[:, 2]))
        state[1] = min(max(noise, MIN_NOISE), MAX_NOISE * max(1, left - 1))

    covariance = FORMAL_WEIGHT * formal
    for part in range(PARTS):
        jump = np.linalg.inv(hessian - hessians[part]) @ (gradients[part] - hessians[part] @ step)
        covariance += JACKKNIFE_WEIGHT * np.outer(jump, jump)
    depths_a = np.empty((count, 2))
    depths_b = np.empty((count, 2))
    for k in range(count):
        length = np.sqrt(dot(_in_b(T_b_a, a.rays[k], points[k]), _in_b(T_b_a, a.rays[k], points[k])))
        depths_a[k, 0] = points[k]
        depths_a[k, 1] = eliminated[k, DEPTH] ** -0.5
        depths_b[k, 0] = points[k] / length
        depths_b[k, 1] = depths_a[k, 1] / length**2
    return covariance, errors, depths_a, depths_b


@compiled
def _reduce(
    a: Observations,
    b: Observations,
    T_b_a: Pose,
    points: Array,
    state: Array,
    parts: Array,
    prior: tuple[float, float],
    cut: float,
    hessians: Array,
    gradients: Array,
    eliminated: Array,
    errors: Array,
) -> None:
    """Fill each part's normal equations in the pose and scale alone."""
    hessians[:] = 0
    gradients[:] = 0
    eliminated[:] = 0
    rows = np.empty((4, 9))
    scale = np.exp(state[0])
    noise = state[1]
    for k in range(len(points)):
        linearise(T_b_a, scale, points[k], a, b, k, noise, rows)
        off_ray = rows[0, VALUE] ** 2 + rows[1, VALUE] ** 2
        errors[k, 0] = off_ray * noise**2
        errors[k, 1] = np.nan
        own = eliminated[k]
        own[DEPTH] = prior[1] ** -2
        own[VALUE] = (prior[0] - points[k]) * own[DEPTH]
        hessian = hessians[parts[k]]
        gradient = gradients[parts[k]]
        for r in range(4):
            error = off_ray if r < 2 else rows[r, VALUE] ** 2
            if np.isnan(error):
                continue
            if r >= 2 and not errors[k, 1] > error:
                errors[k, 1] = error
            weight = 1 / (1 + error / ROBUST_SIGMAS**2) ** 2 if error < cut**2 else 0.0
            for i in range(7):
                weighted = weight * rows[r, i]
                gradient[i] -= weighted * rows[r, VALUE]
                own[i] += weighted * rows[r, DEPTH]
                for j in range(7):
                    hessian[i, j] += weighted * rows[r, j]
            own[DEPTH] += weight * rows[r, DEPTH] ** 2
            own[VALUE] -= weight * rows[r, DEPTH] * rows[r, VALUE]
        for i in range(7):
            share = own[i] / own[DEPTH]
            gradient[i] -= share * own[VALUE]
            for j in range(7):
                hessian[i, j] -= share * own[j]
        absorbed = min(1.0, (rows[0, DEPTH] ** 2 + rows[1, DEPTH] ** 2) / own[DEPTH])
        errors[k, 2] = 1.386 - 0.931 * absorbed  # The median of chi-squared, from two degrees of freedom to one.


@compiled
def linearise(
    T_b_a: Pose, scale: float, point: float, a: Observations, b: Observations, k: int, noise: float, rows: Array
) -> None:
    """Fill `rows` with point k's whitened residuals and their Jacobians: two across b's ray, b's depth, a's depth."""
    ray = b.rays[k]
    t = T_b_a[0, 3], T_b_a[1, 3], T_b_a[2, 3]
    p = _in_b(T_b_a, a.rays[k], point)
    length = np.sqrt(dot(p, p))
    unit = p[0] / length, p[1] / length, p[2] / length
    sigma = noise * np.sqrt(a.sigmas[k] ** 2 + b.sigmas[k] ** 2)
    sideways = np.sqrt(ray[0] ** 2 + ray[2] ** 2)
    right = ray[2] / sideways, 0.0, -ray[0] / sideways
    rows[:] = 0
    for r in range(3):
        if r < 2:
            axis = right if r == 0 else cross(ray, right)
            off = dot(axis, unit)
            gain = 1 / (sigma * length)
            by_p = gain * (axis[0] - off * unit[0]), gain * (axis[1] - off * unit[1]), gain * (axis[2] - off * unit[2])
            rows[r, VALUE] = off / sigma if dot(ray, p) > 0 else 1 / sigma
        else:
            predicted = scale * point / length
            gain = -predicted / (length * b.inverse_depths[k, 1])
            by_p = gain * unit[0], gain * unit[1], gain * unit[2]
            rows[r, VALUE] = (predicted - b.inverse_depths[k, 0]) / b.inverse_depths[k, 1]
            rows[r, SCALE] = predicted / b.inverse_depths[k, 1]
            rows[r, DEPTH] = scale / (length * b.inverse_depths[k, 1])
        by_turn = cross(p, by_p)
        for i in range(3):
            rows[r, i] = point * by_p[i]
            rows[r, 3 + i] = by_turn[i]
        rows[r, DEPTH] += dot(by_p, t)
    rows[3, VALUE] = (point - a.inverse_depths[k, 0]) / a.inverse_depths[k, 1]
    rows[3, DEPTH] = 1 / a.inverse_depths[k, 1]


@compiled
def _in_b(T_b_a: Pose, ray: Array, point: float) -> tuple[float, float, float]:
    """The point in view b's frame, times its inverse depth in a."""
    return (
        dot(T_b_a[0], ray) + point * T_b_a[0, 3],
        dot(T_b_a[1], ray) + point * T_b_a[1, 3],
        dot(T_b_a[2], ray) + point * T_b_a[2, 3],
    )


@compiled
def _move(T_b_a: Pose, step: Array) -> None:
    """Apply a step on the left, with Cayley's form of the rotation."""
    turn = step[3:6]
    for column in range(4):
        once = cross(turn, T_b_a[:, column])
        twice = cross(turn, once)
        for i in range(3):
            T_b_a[i, column] += (once[i] + twice[i] / 2) / (1 + dot(turn, turn) / 4)
    for i in range(3):
        T_b_a[i, 3] += step[i]
