"""Which features of two views are the same points: matches that are locally coherent and fit one epipolar geometry."""

from typing import NamedTuple

import cv2
import numpy as np

from loop_closure_ros.features.coherence import MIN_SUPPORT, coherent, distinct
from loop_closure_ros.features.keypoints import need_sphere, side, surfaces
from loop_closure_ros.features.matching import Matches, match
from loop_closure_ros.features.steering import roll, turned
from loop_closure_ros.geometry.bundle_adjustment import Observations
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.ray_table import rays
from loop_closure_ros.geometry.relative_pose import rotation_alone
from loop_closure_ros.geometry.sphere import epipolar_errors, epipolar_matrix, extent, local_rolls
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.records.loops import FailedTest

PREMATCH_FEATURES = 420
UPRIGHT_SCORE = 15.0  # Reached without turning the descriptors, it shows that the camera has hardly rolled.
MAX_EPIPOLAR_ERROR = 0.004  # Of the image's side: about 2 pixels at 640 x 480. Coarse features get their own sigma.
MOST_MATCHES = 350
MIN_TOTAL_QUALITY = 2.5  # Below it, matches cannot score above chance.
RANSAC_MATCHES = 64
RANSAC_CONFIDENCE, RANSAC_ITERATIONS = 0.98, 60  # Coherent matches hold few outliers.
RANSAC_SIDE = 500.0  # OpenCV's tests for degenerate samples expect pixels.


class Prematch(NamedTuple):
    """A quick match of the strongest features: enough to rank candidates and drop the hopeless."""

    score: float  # The summed quality of the coherent matches.
    descriptors: Array  # All those of a, turned to suit b.
    matches: Matches  # The coherent ones.


class Correspondences(NamedTuple):
    inliers: Matches  # One for each distinct keypoint, the most precise first.
    zoom: float  # From a's normalised keypoints to b's.
    turn: Array  # The rotation between those, times the zoom.
    descriptors: Array  # Those of a, turned to suit b.


def prematch(a: View, b: View) -> Prematch:
    best = _prematch(a.features.descriptors, a, b)
    if best.score < UPRIGHT_SCORE:
        best = _better(best, roll(a.features.descriptors, b.features.descriptors), a, b)
    if need_sphere(a, b) and len(best.matches.a) >= MIN_SUPPORT:
        best = _better(best, _rolls_on_sphere(a, b, best.matches), a, b)
    return best


def coherent_matches(a: View, b: View, descriptors: Array, most: int | None = None) -> Matches:
    """The matches that move with their neighbours, the most precise first. `descriptors` stand for a's."""
    found = match(descriptors, b.features.descriptors).select(slice(most))
    found = found.select(_supported(a, b, found))
    sigmas = a.features.sigmas[found.a] + b.features.sigmas[found.b]
    return found.select(sigmas.argsort(kind="stable"))


def correspondences(
    a: View, b: View, descriptors: Array, least: int, most: int | None = MOST_MATCHES
) -> Correspondences | FailedTest:
    """From the `most` least ambiguous matches. It fails with fewer than `least` inliers."""
    here, there = surfaces(a, b)
    found = coherent_matches(a, b, descriptors, most)
    found = found.select(distinct(here.keypoints[found.a]))
    if len(found.a) < least:
        return FailedTest("coherent matches", len(found.a), least)
    if found.quality.sum() < MIN_TOTAL_QUALITY:
        return FailedTest("summed match quality", float(found.quality.sum()), MIN_TOTAL_QUALITY)
    found = epipolar_inliers(a, b, found)
    if len(found.a) < least:
        return FailedTest("epipolar inliers", len(found.a), least)
    zoom, turn, _ = here.similarity(here.keypoints[found.a], there.keypoints[found.b])
    return Correspondences(found, zoom, turn, descriptors)


def epipolar_inliers(a: View, b: View, matches: Matches) -> Matches:
    """Each RANSAC is seeded alike on every call, so the result depends on the matches alone."""
    if need_sphere(a, b):
        return _inliers_on_sphere(a, b, matches)
    points_a = _undistorted(a, matches.a)
    points_b = _undistorted(b, matches.b)
    valid = np.flatnonzero(np.isfinite(points_a[:, 0] + points_b[:, 0]))
    best = valid[np.argsort(-matches.quality[valid], kind="stable")[:RANSAC_MATCHES]]
    limit = MAX_EPIPOLAR_ERROR * RANSAC_SIDE
    matrix = _fundamental_matrix(points_a[best], points_b[best], limit)
    if matrix is None:
        return matches.select(slice(0))
    lines_b = points_a @ matrix[:, :2].T + matrix[:, 2]
    lines_a = points_b @ matrix[:2, :2] + matrix[2, :2]
    misses = (lines_b[:, :2] * points_b).sum(axis=1) + lines_b[:, 2]
    limits = np.maximum(limit, a.features.sigmas[matches.a] * (RANSAC_SIDE / side(a)))
    return matches.select(misses**2 <= limits**2 * (lines_b[:, :2] ** 2 + lines_a**2).sum(axis=1))  # Sampson's test.


def matched_observations(first: View, second: View, matches: Matches) -> tuple[Observations, Observations, Matches]:
    """How each view sees the matches, without those for which a lens gives no ray."""
    a = observations(first, matches.a)
    b = observations(second, matches.b)
    valid = np.isfinite(a.rays[:, 0] + b.rays[:, 0])
    return a.select(valid), b.select(valid), matches.select(valid)


def observations(view: View, chosen: Array) -> Observations:
    """How a calibrated view sees these of its features."""
    assert view.camera is not None
    features = view.features
    inverse_depths = np.full((len(chosen), 2), np.nan)
    if features.inverse_depths is not None:
        inverse_depths[:] = features.inverse_depths[chosen]
    sigmas = features.sigmas[chosen].astype(float) / view.camera.focal
    return Observations(rays(view.camera, features.pixels[chosen]), sigmas, inverse_depths)


def matched_pixels(a: View, b: View) -> tuple[Array, Array]:
    """The inliers' pixels in each view, for drawing."""
    found = correspondences(a, b, prematch(a, b).descriptors, least=8)
    if isinstance(found, FailedTest):
        return np.empty((0, 2)), np.empty((0, 2))
    return a.features.pixels[found.inliers.a], b.features.pixels[found.inliers.b]


def _prematch(descriptors: Array, a: View, b: View) -> Prematch:
    found = match(descriptors[:PREMATCH_FEATURES], b.features.descriptors[:PREMATCH_FEATURES])
    found = found.select(_supported(a, b, found))
    return Prematch(float(found.quality.sum()), descriptors, found)


def _better(best: Prematch, angles: Array | float, a: View, b: View) -> Prematch:
    """Try a's descriptors turned by these angles."""
    descriptors = turned(a.features.descriptors, angles)
    if descriptors is a.features.descriptors:
        return best
    rolled = _prematch(descriptors, a, b)
    return rolled if rolled.score > best.score else best


def _rolls_on_sphere(first: View, second: View, matches: Matches) -> Array:
    """When a wide camera turns, each part of its image rolls by its own angle. A few matches give them all."""
    assert first.camera is not None and second.camera is not None
    a, b, _ = matched_observations(first, second, matches)
    T_b_a = rotation_alone(b, a).T_a_b
    return local_rolls(first.camera, first.features.pixels, second.camera, T_b_a[:3, :3])


def _supported(a: View, b: View, matches: Matches) -> Array:
    here, there = surfaces(a, b)
    return coherent(here.keypoints.take(matches.a, 0), there.keypoints.take(matches.b, 0), here.is_sphere)


def _inliers_on_sphere(first: View, second: View, matches: Matches) -> Matches:
    a, b, matches = matched_observations(first, second, matches)
    best = np.argsort(-matches.quality, kind="stable")[:RANSAC_MATCHES]
    limit = MAX_EPIPOLAR_ERROR * max(extent(view.camera).side for view in (first, second))
    matrix = epipolar_matrix(a.rays[best], b.rays[best], limit, RANSAC_ITERATIONS)
    if matrix is None:
        return matches.select(slice(0))
    return matches.select(epipolar_errors(matrix, a.rays, b.rays) <= np.maximum(limit, a.sigmas))


def _fundamental_matrix(a: Array, b: Array, limit: float) -> Array | None:
    """By RANSAC, and then from all its inliers. OpenCV's USAC is no faster here, and raises on some planar scenes."""
    if len(a) < 8:
        return None
    matrix, inliers = cv2.findFundamentalMat(a, b, cv2.FM_RANSAC, 1.5 * limit, RANSAC_CONFIDENCE, RANSAC_ITERATIONS)
    if matrix is None or inliers.sum() < 8:
        return None
    refined, _ = cv2.findFundamentalMat(a[inliers[:, 0] > 0], b[inliers[:, 0] > 0], cv2.FM_8POINT)
    return matrix if refined is None else refined


def _undistorted(view: View, chosen: Array) -> Array:
    if view.camera is None:
        return view.features.pixels[chosen].astype(float) * (RANSAC_SIDE / side(view))
    seen = rays(view.camera, view.features.pixels[chosen])
    return seen[:, :2] / seen[:, 2:] * (view.camera.focal * RANSAC_SIDE / side(view))
