"""The strongest kind of pose that a match honestly supports, between the body frames."""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose, adjoint, distance, inverse, make_pose
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.loops import UNMEASURED, Kind
from loop_closure_ros.verification.adjustment import Adjusted
from loop_closure_ros.verification.direction import direction
from loop_closure_ros.verification.metric import Side, metric_pose
from loop_closure_ros.verification.tracks import sighted

MIN_FITTING_SHARE = 0.75  # Of the two-view inliers. Less means a wrong minimum, a moving thing or a skewed image.
MAX_ROTATION_SIGMA = np.radians(1.75)
MAX_METRIC_ROTATION_SIGMA = np.radians(1.0)
MAX_TRANSLATION_SIGMA = 0.025  # Of the scene's range,
MAX_TRANSLATION_SIGMA_METRES = 0.3  # and at most this.
MAX_BEARING_SIGMA = 0.2
# What no residual shows: errors of calibration and timing, and corners that shift with the viewpoint.
ROTATION_FLOOR = 0.0001
TRANSLATION_FLOOR = 0.0001  # Of the scene's range.


class RelativePose(NamedTuple):
    kind: Kind
    T_match_query: Pose
    covariance: Array
    scene_range: float | None = None  # Median distance to the matched points, if even roughly known.
    rough: Pose | None = None  # The full pose, even where it is too uncertain to publish.


UNPOSED = RelativePose(Kind.PLACE, IDENTITY, UNMEASURED * np.eye(6))


def relative_pose(match: Side, query: Side, odometry: OdometryParameters, seed: int) -> RelativePose:
    if match.view.camera is None or query.view.camera is None:
        return UNPOSED
    T_match_camera, T_query_camera = match.view.pose.T_body_camera, query.view.pose.T_body_camera
    found = metric_pose(match, query, odometry, seed)
    if found is None or not (near := np.sort(found.nearness)[len(found.nearness) // 2]) > 0:
        found = direction(sighted(match.view, match.features), sighted(query.view, query.features), seed)
        return _bearing(found, T_match_camera, T_query_camera) if found and _is_sound(found) else UNPOSED
    scene_range = 1 / float(near)
    if not _is_sound(found):
        return UNPOSED._replace(scene_range=scene_range)
    T_match_query = T_match_camera @ found.T_anchor_view @ inverse(T_query_camera)
    limit = min(MAX_TRANSLATION_SIGMA * scene_range, MAX_TRANSLATION_SIGMA_METRES)
    if (
        _largest_sigma(found.covariance[:3, :3]) > limit
        or _largest_sigma(found.covariance[3:, 3:]) > MAX_METRIC_ROTATION_SIGMA
    ):
        return _bearing(found, T_match_camera, T_query_camera)._replace(scene_range=scene_range, rough=T_match_query)
    floor = np.diag(np.repeat([TRANSLATION_FLOOR * scene_range, ROTATION_FLOOR], 3) ** 2)
    covariance = _carried(found.covariance + floor, T_query_camera)
    return RelativePose(Kind.METRIC, T_match_query, covariance, scene_range, T_match_query)


def _bearing(found: Adjusted, T_match_camera: Pose, T_query_camera: Pose) -> RelativePose:
    """Forget the length of the translation, and its direction too if that is unsure."""
    length = distance(found.T_anchor_view) or 1.0
    T_anchor_view = make_pose(found.T_anchor_view[:3, :3], found.T_anchor_view[:3, 3] / length)
    along, scaling = inverse(T_anchor_view)[:3, 3], np.eye(6)
    scaling[:3, :3] = (np.eye(3) - np.outer(along, along)) / length
    covariance = scaling @ found.covariance @ scaling.T + ROTATION_FLOOR**2 * np.eye(6)
    if _largest_sigma(covariance[:3, :3]) < MAX_BEARING_SIGMA:
        covariance[:3, :3] += UNMEASURED * np.outer(along, along)
    else:
        T_anchor_view[:3, 3] = covariance[:3] = covariance[:, :3] = 0
        covariance[:3, :3] = UNMEASURED * np.eye(3)
    # A bearing has no length, so only the axes change, and the cameras' offsets do not come in.
    match_axes, query_axes = (make_pose(T[:3, :3], np.zeros(3)) for T in (T_match_camera, T_query_camera))
    return RelativePose(Kind.DIRECTION, match_axes @ T_anchor_view @ query_axes.T, _carried(covariance, query_axes))


def _is_sound(found: Adjusted) -> bool:
    return bool(
        found.inliers.mean() >= MIN_FITTING_SHARE
        and np.isfinite(found.covariance).all()
        and np.linalg.eigvalsh(found.covariance)[0] > 0
        and _largest_sigma(found.covariance[3:, 3:]) < MAX_ROTATION_SIGMA
    )


def _largest_sigma(covariance: Array) -> float:
    return float(np.sqrt(np.linalg.eigvalsh(covariance)[-1]))


def _carried(covariance: Array, T_body_camera: Pose) -> Array:
    carried = adjoint(T_body_camera) @ covariance @ adjoint(T_body_camera).T
    return (carried + carried.T) / 2
