"""Rotation and bearing between two calibrated views, without scale."""

import cv2
import numpy as np
import poselib
from scipy.spatial.transform import Rotation

from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose, between, inverse, log, make_pose
from loop_closure_ros.records.loops import UNMEASURED
from loop_closure_ros.verification.adjustment import Adjusted, Link, Sightings, adjust
from loop_closure_ros.verification.tracks import NORMALISED, fused_nearness, stacked

RANSAC = {"min_iterations": 20, "max_iterations": 100, "success_prob": 0.99}
MAX_ERROR_SIGMAS = 2.0
MIN_PARALLAX_SIGMAS = 1.5
MIN_OFF_PLANE = 8  # Points, and
MIN_OFF_PLANE_SHARE = 0.1
MIN_SHARE_AHEAD = 0.95
TWO_VIEW_WEIGHT = 1.5  # Of the covariance: two views show no error along the epipolar lines.


def direction(match: Sightings, query: Sightings, seed: int) -> Adjusted | None:
    """The query's camera as seen from the match's: at unit distance, or at none if there is no parallax."""
    sigmas = np.hypot(match.sigmas, query.sigmas)
    if (rotation := _rotation_only(match.rays, query.rays, sigmas)) is not None:
        return rotation
    if not (motions := _motions(match.rays, query.rays, MAX_ERROR_SIGMAS * float(np.median(sigmas)), seed)):
        return None
    match, query = (seen._replace(nearness=np.full_like(seen.nearness, np.nan)) for seen in (match, query))
    first, *others = (_adjusted(match, query, T_query_match) for T_query_match in motions)
    doubts = np.array([log(between(first.T_anchor_view, other.T_anchor_view)) for other in others]).reshape(-1, 6)
    return first._replace(covariance=TWO_VIEW_WEIGHT * first.covariance + doubts.T @ doubts)


def _motions(match: Array, query: Array, limit: float, seed: int) -> list[Pose]:
    """Each `T_query_match` that explains the rays. Points on one plane may leave two."""
    flat = [rays[:, :2] / rays[:, 2:] for rays in (match, query)]
    options = {**RANSAC, "seed": seed, "max_epipolar_error": limit, "max_reproj_error": 2 * limit}
    pose, motion = poselib.estimate_relative_pose(*flat, NORMALISED, NORMALISED, options, {"max_iterations": 0})
    homography, plane = poselib.estimate_homography(*flat, options, {"max_iterations": 0})
    on_plane = np.array(plane["inliers"], bool)
    off_plane = np.count_nonzero(np.array(motion["inliers"], bool) & ~on_plane)
    if off_plane >= max(MIN_OFF_PLANE, MIN_OFF_PLANE_SHARE * len(match)):
        found = [(pose.R, pose.t)]
    elif on_plane.any():
        _, *solutions = cv2.decomposeHomographyMat(homography, np.eye(3))
        found = [
            (R, t[:, 0])
            for R, t, normal in zip(*solutions, strict=True)
            if np.mean(match[on_plane] @ normal > 0) > MIN_SHARE_AHEAD
        ]
    else:
        return []
    return [make_pose(R, t / np.linalg.norm(t)) for R, t in found if np.linalg.norm(t) > 0]


def _adjusted(match: Sightings, query: Sightings, T_query_match: Pose) -> Adjusted:
    points = np.column_stack([match.rays, fused_nearness(match, [(query, T_query_match)])[0]])
    along = np.concatenate([T_query_match[:3, 3], np.zeros(3)])
    gauge = Link(0, 1, inverse(T_query_match), UNMEASURED * np.outer(along, along))  # Holds the distance at 1.
    result = adjust(np.array([IDENTITY, T_query_match]), points, stacked([match, query]), [gauge])
    result.T_anchor_view[:3, 3] /= np.linalg.norm(result.T_anchor_view[:3, 3])
    return result


def _rotation_only(match: Array, query: Array, sigmas: Array) -> Adjusted | None:
    weights = sigmas**-2.0
    for _ in range(2):
        rotation = Rotation.align_vectors(match, query, weights)[0].as_matrix()
        errors = np.linalg.norm(match - query @ rotation.T, axis=1) / sigmas
        weights = sigmas**-2.0 / (1 + errors**2)
    if np.median(errors) > MIN_PARALLAX_SIGMAS:
        return None
    # A small sideways step looks like a turn, up to a residual of about the step times the squared width of the view.
    width = np.mean(np.sum((query - query.mean(axis=0)) ** 2, axis=1))
    sigma = np.median(errors * sigmas) / (2 * width + 1e-9) + np.median(sigmas) / np.sqrt(len(sigmas) * width + 1e-9)
    covariance = np.diag(np.repeat([UNMEASURED, sigma**2], 3))
    return Adjusted(make_pose(rotation, np.zeros(3)), covariance, errors < 3, np.zeros(len(errors)))
