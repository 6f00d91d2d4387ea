"""Whether two images show one scene: matches that are locally coherent and fit one epipolar geometry."""

from typing import NamedTuple

import numpy as np
import poselib

from loop_closure_ros.features.matching import Matches, match
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.ray_table import rays
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.coherence import coherent, distinct, side, spots
from loop_closure_ros.verification.glance import glance

MAX_EPIPOLAR_ERROR = 0.004  # Of the image's side: about 2 pixels at 640 x 480. Coarse features get their own sigma.
MOST_MATCHES = 350
MIN_TOTAL_QUALITY = 2.5  # Below it, `evidence` cannot score the matches above chance.
RANSAC_MATCHES = 64
RANSAC = {"min_iterations": 5, "max_iterations": 60, "success_prob": 0.98}  # Coherent matches hold few outliers.
RANSAC_SCALE = 500.0


class TwoView(NamedTuple):
    inliers: Matches  # One for each spot, the most precise first.
    zoom: complex  # The scale and turn from a's spots to b's.
    descriptors: Array  # Those of a, turned to suit b.


def compare(a: View, b: View, descriptors: Array, least: int) -> TwoView | None:
    """`descriptors` are a's, as `glance` has turned them. None with fewer than `least` inliers."""
    spots_a, spots_b = spots(a), spots(b)
    found = match(descriptors, b.features.descriptors).select(slice(MOST_MATCHES))
    kept = coherent(spots_a[found.a], spots_b[found.b]).nonzero()[0]
    kept = kept[(a.features.sigmas[found.a[kept]] + b.features.sigmas[found.b[kept]]).argsort(kind="stable")]
    found = found.select(kept[distinct(spots_a[found.a[kept]])])
    if len(found.a) < least or found.quality.sum() < MIN_TOTAL_QUALITY:
        return None
    found = epipolar_inliers(a, b, found)
    if len(found.a) < least:
        return None
    offsets = spots_a[found.a] - spots_a[found.a].sum() / len(found.a)
    return TwoView(found, complex(np.vdot(offsets, spots_b[found.b]) / np.vdot(offsets, offsets)), descriptors)


def epipolar_inliers(a: View, b: View, matches: Matches) -> Matches:
    """PoseLib seeds its RANSAC alike on every call, so the result depends on the matches alone."""
    flat_a, flat_b = _undistorted(a, matches.a), _undistorted(b, matches.b)
    valid = np.flatnonzero(np.isfinite(flat_a[:, 0] + flat_b[:, 0]))
    best = valid[np.argsort(-matches.quality[valid], kind="stable")[:RANSAC_MATCHES]]
    limit = MAX_EPIPOLAR_ERROR * RANSAC_SCALE
    options = {**RANSAC, "max_epipolar_error": limit}
    matrix, found = poselib.estimate_fundamental(flat_a[best], flat_b[best], options, {"max_iterations": 2})
    if found["num_inliers"] < 8:
        return matches.select(slice(0))
    lines_b, lines_a = flat_a @ matrix[:, :2].T + matrix[:, 2], flat_b @ matrix[:2, :2] + matrix[2, :2]
    misses = (lines_b[:, :2] * flat_b).sum(axis=1) + lines_b[:, 2]
    limits = np.maximum(limit, a.features.sigmas[matches.a] * (RANSAC_SCALE / side(a)))
    return matches.select(misses**2 <= limits**2 * (lines_b[:, :2] ** 2 + lines_a**2).sum(axis=1))  # Sampson's test.


def matched_pixels(a: View, b: View) -> tuple[Array, Array]:
    """The inliers' pixels in each view, for drawing."""
    if (found := compare(a, b, glance(a, b).descriptors, least=8)) is None:
        return np.empty((0, 2)), np.empty((0, 2))
    return a.features.pixels[found.inliers.a], b.features.pixels[found.inliers.b]


def _undistorted(view: View, features: Array) -> Array:
    if view.camera is None:
        return view.features.pixels[features].astype(float) * (RANSAC_SCALE / side(view))
    seen = rays(view.camera, view.features.pixels[features])
    return seen[:, :2] / seen[:, 2:] * (view.camera.focal * RANSAC_SCALE / side(view))
