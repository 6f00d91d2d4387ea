"""Self-calibration: the focal length and principal point that let the images fit their own motion best."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from loop_closure_ros.features.correspondences import observations
from loop_closure_ros.features.matching import Matches
from loop_closure_ros.geometry.bundle_adjustment import Observations, adjust
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose, inverse
from loop_closure_ros.geometry.relative_pose import MIN_POINTS, pose_from_depth, pose_from_rays
from loop_closure_ros.records.keyframes import Unit, View

POINTS = 120
EVALUATIONS = 70
FIRST_STEPS = np.diag([0.2, 0.08, 0.08])  # The log focal length, and the principal point as a share of the image.
MIN_GAIN = 0.8  # The share of the reprojection error that a better lens may leave.
POOR_FIT, MAX_ERROR = 1.5, 4.0  # Sigmas.


class Pair(NamedTuple):
    older: View
    newer: View
    matches: Matches


def better_lens(pairs: Sequence[Pair], turn_ratio: float | None) -> Camera | None:
    """A calibration that fits the pairs clearly better than their own, if there is one.

    The images alone decide. The odometry's `turn_ratio` says where to look; without one, only a poor fit is probed.
    """
    given = pairs[-1].newer.camera
    assert given is not None
    if given.is_panorama:  # Its size is all its calibration.
        return None
    size = np.array([given.width, given.height])
    pairs = [Pair(a, b, matches.select(slice(0, None, len(matches.a) // POINTS + 1))) for a, b, matches in pairs]

    def lens(values: Array) -> Camera:
        zoom = float(np.exp(np.clip(values[0], -2, 2)))
        cx, cy = (values[1:] * size).tolist()
        return replace(given, fx=given.fx * zoom, fy=given.fy * zoom, cx=cx, cy=cy)

    def cost(values: Array, guesses: Sequence[Pose]) -> float:
        errors = [_reprojection_error(pair, lens(values), guess) for pair, guess in zip(pairs, guesses, strict=True)]
        return float(np.log(errors).mean())

    def start_at(values: Array) -> tuple[float, Array, list[Pose]]:
        guesses = [_first_guess(pair, lens(values)) for pair in pairs]
        return cost(values, guesses), values, guesses

    own = start_at(np.array([0.0, given.cx / given.width, given.cy / given.height]))
    if turn_ratio is None and own[0] < np.log(POOR_FIT):
        return None
    proposed = start_at(np.array([-np.log(max(turn_ratio or 1.0, 0.1)), 0.5, 0.5]))
    _, start, guesses = min(own, proposed, key=lambda each: each[0])
    options = {"maxfev": EVALUATIONS, "initial_simplex": np.vstack([start, start + FIRST_STEPS])}
    best = minimize(cost, start, (guesses,), method="Nelder-Mead", options=options)
    return lens(best.x) if best.fun < own[0] + np.log(MIN_GAIN) else None


def _first_guess(pair: Pair, camera: Camera) -> Pose:
    a, b, _ = _observed(pair, camera)
    motion = None
    if len(a.rays) >= MIN_POINTS:
        motion = pose_from_depth(a, b, same_unit=True) or pose_from_rays(a, b)
    guess = IDENTITY.copy() if motion is None else motion.T_a_b
    if not guess[:3, 3].any():  # No parallax shows, so any direction serves.
        guess[0, 3] = 1
    return guess


def _reprojection_error(pair: Pair, camera: Camera, guess: Pose) -> float:
    """The mean, in the features' own deviations. It is taken in pixels, since angles shrink with a wider lens."""
    a, b, valid = _observed(pair, camera)
    if len(a.rays) < MIN_POINTS:
        return MAX_ERROR
    motion = adjust(a, b, guess)
    T_b_a = inverse(motion.T_a_b)
    points = a.rays @ T_b_a[:3, :3].T + motion.inverse_depths_a[:, :1] * T_b_a[:3, 3]
    features = pair.newer.features
    chosen = pair.matches.b[valid]
    errors = np.linalg.norm(camera.project(points) - features.pixels[chosen], axis=1) / features.sigmas[chosen]
    return float(np.fmin(errors, MAX_ERROR).mean())


def _observed(pair: Pair, camera: Camera) -> tuple[Observations, Observations, Array]:
    a = _through(camera, pair.older, pair.matches.a)
    b = _through(camera, pair.newer, pair.matches.b)
    valid = np.isfinite(a.rays[:, 0] + b.rays[:, 0])
    return a.select(valid), b.select(valid), valid


def _through(camera: Camera, view: View, features: Array) -> Observations:
    """What a view would have observed with another calibration. A sensor measures depth along the optical axis."""
    assert view.camera is not None
    given = observations(view, features)
    rays = camera.rays(view.features.pixels[features])
    sigmas = view.features.sigmas[features].astype(float) / camera.focal
    nearer = camera.depth_per_range(rays) / view.camera.depth_per_range(given.rays)
    seen = Observations(rays, sigmas, given.inverse_depths * nearer[:, None])
    return seen if view.unit is Unit.SENSOR else seen.without_depth()
