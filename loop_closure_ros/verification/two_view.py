"""Whether two images show one scene: matches that are locally coherent and fit one epipolar geometry."""

import numpy as np
import poselib

from loop_closure_ros.features.matching import Matches, match
from loop_closure_ros.features.steering import aligned
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.coherence import coherent, distinct

MAX_EPIPOLAR_ERROR = 0.004  # Of the image's side: about 2 pixels at 640 x 480.
MOST_MATCHES = 400
RANSAC = {"min_iterations": 10, "max_iterations": 200, "success_prob": 0.99, "max_epipolar_error": MAX_EPIPOLAR_ERROR}
NO_REFINEMENT = {"max_iterations": 0}


def side(view: View) -> float:
    """The side of a square as large as the image: the unit that makes thresholds independent of resolution."""
    return float(view.size[0] * view.size[1]) ** 0.5


def spots(view: View, features: Array | slice = slice(None)) -> Array:
    """Feature positions as complex numbers, in units of the image's side."""
    return (view.features.pixels[features] / side(view)).astype(np.float64).view(np.complex128)[:, 0]


def find_inliers(a: View, b: View, least: int, seed: int) -> Matches:
    """One match for each spot, the most precise first; none if fewer than `least` are coherent."""
    found = match(aligned(a.features.descriptors, b.features.descriptors), b.features.descriptors)
    found = found.select(np.argsort(-found.quality, kind="stable")[:MOST_MATCHES])
    found = found.select(coherent(spots(a, found.a), spots(b, found.b)))
    found = found.select(np.argsort(a.features.sigmas[found.a] + b.features.sigmas[found.b], kind="stable"))
    found = found.select(distinct(spots(a, found.a)))
    if len(found.a) < least:
        return found.select(slice(0))
    flat_a, flat_b = _undistorted(a, found.a), _undistorted(b, found.b)
    valid = np.flatnonzero(np.isfinite(flat_a + flat_b).all(axis=1))
    _, info = poselib.estimate_fundamental(flat_a[valid], flat_b[valid], {**RANSAC, "seed": seed}, NO_REFINEMENT)
    return found.select(valid[np.flatnonzero(info["inliers"])])


def matched_pixels(a: View, b: View) -> tuple[Array, Array]:
    """The inliers' pixels in each view, for drawing."""
    inliers = find_inliers(a, b, 8, seed=0)
    return a.features.pixels[inliers.a], b.features.pixels[inliers.b]


def _undistorted(view: View, features: Array) -> Array:
    if view.camera is None:
        return view.features.pixels[features].astype(float) / side(view)
    rays = view.camera.rays(view.features.pixels[features])
    return rays[:, :2] / rays[:, 2:] * (view.camera.focal / side(view))
