"""The pose of a loop: as an edge for the gate and the graph, and as the strongest constraint that is honest."""

import math
from typing import NamedTuple

import numpy as np

from loop_closure_ros.features.correspondences import matched_observations
from loop_closure_ros.features.keypoints import need_sphere
from loop_closure_ros.features.matching import Matches
from loop_closure_ros.geometry.bundle_adjustment import MODEL_SIGMAS, Adjustment, Observations
from loop_closure_ros.geometry.poses import (
    IDENTITY,
    UNMEASURED,
    Array,
    Pose,
    adjoint,
    angle,
    between,
    distance,
    inverse,
    isotropic,
    log,
    make_pose,
    propagated,
)
from loop_closure_ros.geometry.relative_pose import MIN_POINTS, pose_from_depth, pose_from_rays, rotation_alone
from loop_closure_ros.geometry.similarity import from_pose
from loop_closure_ros.records.edges import Edge, EdgeKind
from loop_closure_ros.records.keyframes import Unit, View
from loop_closure_ros.records.loops import FailedTest, Kind, SetupErrors

MIN_FITTING_SHARE = 0.75  # Of the two-view inliers. Less means a wrong minimum, a moving thing or a skewed image.
MISFIT_POWER = 4  # The more points do not fit, the more of those that do are wrong as well.
# The largest deviations, from the images alone, at which each part of a pose is still worth publishing.
MAX_ROTATION_SIGMA = math.radians(1.75)
MAX_TRANSLATION_SIGMA = 0.025  # Of the scene's range, and no more than
MAX_TRANSLATION_SIGMA_METRES = 0.2
MAX_BEARING_SIGMA = 0.2
UNIT_SIGMAS = {Unit.SENSOR: 0.005, Unit.ODOMETRY: 0.03, Unit.ARBITRARY: 0.03}  # Of inverse depths, all alike.
FLOOR = 0.0005  # Radians, and of the scene's range: corners shift with the viewpoint.
SAME_VIEW_RADIANS = math.radians(15)  # How far two cameras whose images match are turned, and
SAME_VIEW_SHARE = 0.4  # how far they are apart, of the scene's range,
SAME_VIEW_METRES = 2.0  # or where that is unknown.
NO_PARALLAX = 2.5  # Calibrated views that give no pose are so many times closer.


class LoopPose(NamedTuple):
    kind: Kind
    T_match_query: Pose
    covariance: Array
    edge: Edge
    scene_range: float = math.nan


def loop_pose(match: View, query: View, inliers: Matches, setup: SetupErrors, ambiguity: float) -> LoopPose:
    """`inliers` go from the query to the match. `ambiguity` widens the covariance where the texture repeats."""
    if match.camera is None or query.camera is None:
        return _place(match, query, IDENTITY)
    b, a, _ = matched_observations(query, match, inliers)
    by_depth = _pnp(match, query, a, b)
    if by_depth is not None and _is_sound(by_depth):
        return _full_pose(match, query, _widened(by_depth, ambiguity), setup)

    has_rough_pose = by_depth is not None and by_depth.inliers.sum() >= MIN_POINTS
    T_rough = IDENTITY
    if by_depth is not None and has_rough_pose:
        T_rough = by_depth.T_a_b
    elif need_sphere(match, query):  # Wide views match without looking the same way.
        T_rough = rotation_alone(a, b).T_a_b
    by_rays = pose_from_rays(a, b) if len(a.rays) >= 8 else None
    if by_rays is None or not _is_sound(by_rays):
        return _place(match, query, T_rough)
    by_rays = _widened(by_rays, ambiguity)
    if has_rough_pose:
        by_rays = _doubted(by_rays, T_rough)
        if _largest_sigma(by_rays.covariance[3:, 3:]) > SAME_VIEW_RADIANS:
            return _place(match, query, T_rough)
    T_a_b = make_pose(by_rays.T_a_b[:3, :3], np.zeros(3))
    rotation_covariance = by_rays.covariance[3:, 3:] + FLOOR**2 * np.eye(3)
    edge = _rough_edge(match, query, T_a_b, _same_view_sigma(match, query), rotation_covariance)
    return LoopPose(Kind.DIRECTION, *_bearing(match, query, by_rays, setup), edge)


def looks_elsewhere(match: View, query: View, edge: Edge) -> FailedTest | None:
    """Whether, by the edge, the middle of the match's scene lies outside the query's field of view."""
    scene_range = _scene_range(match)
    if query.camera is None or not scene_range:
        return None
    S_a_b = between(match.pose.T_body_camera, edge.S_source_target @ query.pose.T_body_camera)
    x, y, z, _ = np.linalg.solve(S_a_b, (0, 0, scene_range, 1))
    off_axis = math.degrees(math.atan2(math.hypot(x, y), z))
    half_field = math.degrees(math.atan(max(query.size) / 2 / query.camera.focal))
    if off_axis <= half_field:
        return None
    return FailedTest("degrees from the axis to the other view's middle", off_axis, half_field)


def _pnp(match: View, query: View, a: Observations, b: Observations) -> Adjustment | None:
    found = pose_from_depth(a, b, same_unit=match.unit is query.unit is Unit.SENSOR)
    if found is None or found.scale_variance < UNMEASURED or Unit.ARBITRARY not in (match.unit, query.unit):
        return found
    # An arbitrary unit is of use only through its ratio to the other.
    metric_a = a.without_depth() if match.unit is Unit.ARBITRARY else a
    metric_b = b.without_depth() if query.unit is Unit.ARBITRARY else b
    return pose_from_depth(metric_a, metric_b, same_unit=False)


def _place(match: View, query: View, T_rough: Pose) -> LoopPose:
    """A pose that is too poor to publish still tells the gate from which side the query sees the place."""
    position_sigma = _same_view_sigma(match, query)
    if match.camera is not None:  # Rays from far apart would have settled a bearing.
        position_sigma /= NO_PARALLAX
    rotation_covariance = np.diag([SAME_VIEW_RADIANS, SAME_VIEW_RADIANS, math.pi]) ** 2  # Matching allows any roll.
    edge = _rough_edge(match, query, T_rough, position_sigma, rotation_covariance)
    return LoopPose(Kind.PLACE, IDENTITY, UNMEASURED * np.eye(6), edge)


def _full_pose(match: View, query: View, found: Adjustment, setup: SetupErrors) -> LoopPose:
    scene_range = 1 / max(float(np.median(found.inverse_depths_a[found.inliers, 0])), 1e-9)
    along = np.append(found.T_a_b[:3, :3].T @ found.T_a_b[:3, 3], np.zeros(3))
    covariance: Array = found.covariance + isotropic(FLOOR * scene_range, FLOOR)
    scale_variance = found.scale_variance + (UNIT_SIGMAS[match.unit] ** 2 + UNIT_SIGMAS[query.unit] ** 2)
    if match.unit is query.unit is Unit.SENSOR:
        scale_variance = 0.0
    unit_sigma = UNIT_SIGMAS[match.unit] if found.scale_variance < UNMEASURED else 2 * UNIT_SIGMAS[Unit.ODOMETRY]
    own = MODEL_SIGMAS**2 * covariance + unit_sigma**2 * np.outer(along, along) + setup.of_edge(found.T_a_b)
    own += _between_mounts(match, query, setup)
    edge = _edge(match, query, found.T_a_b, own, found.scale, scale_variance)

    metres = _metres_per_unit(match, query, found)
    limit = min(MAX_TRANSLATION_SIGMA * scene_range, MAX_TRANSLATION_SIGMA_METRES / (metres or 1))
    # Where the two units differ, either may be right.
    unit_doubt = 0.0 if Unit.SENSOR in (match.unit, query.unit) else abs(math.log(found.scale)) / 2
    translation_sigma = max(_largest_sigma(found.covariance[:3, :3]), unit_doubt * distance(found.T_a_b) / 2)
    # The gate and the graph weigh a pose by its covariance. A user's graph may not, so less of it is published.
    if MODEL_SIGMAS * _largest_sigma(found.covariance[3:, 3:]) > MAX_ROTATION_SIGMA:
        return LoopPose(Kind.PLACE, IDENTITY, UNMEASURED * np.eye(6), edge, scene_range)
    if metres is None or translation_sigma > limit:
        return LoopPose(Kind.DIRECTION, *_bearing(match, query, found, setup), edge, scene_range)
    unit_sigma = math.hypot(unit_sigma, unit_doubt)
    covariance = MODEL_SIGMAS**2 / 2 * covariance + unit_sigma**2 * np.outer(along, along)
    T_a_b = make_pose(found.T_a_b[:3, :3], metres * found.T_a_b[:3, 3])
    covariance = propagated(np.diag(np.repeat([metres, 1], 3)), covariance) + _setup_error(match, query, T_a_b, setup)
    T_match_query = match.pose.T_body_camera @ T_a_b @ inverse(query.pose.T_body_camera)
    covariance = propagated(adjoint(query.pose.T_body_camera), covariance)
    return LoopPose(Kind.METRIC, T_match_query, covariance, edge, scene_range)


def _metres_per_unit(match: View, query: View, found: Adjustment) -> float | None:
    """Of the unit that `found` is in, from the better of the two views. None if neither knows."""
    if found.scale_variance >= UNMEASURED:  # The view that gave the inverse depths gave the unit.
        return 1.0
    for unit in (Unit.SENSOR, Unit.ODOMETRY):
        if match.unit is unit:
            return 1.0
        if query.unit is unit:
            return 1 / found.scale
    return None


def _setup_error(match: View, query: View, T_a_b: Pose, setup: SetupErrors) -> Array:
    """What errors of the mount, the lens and the clock add. Both views share them, so they partly cancel."""
    carried = adjoint(inverse(T_a_b))
    mount = propagated(np.eye(6) - carried, isotropic(setup.mount_metres, setup.mount_radians))
    mount += _between_mounts(match, query, setup)
    lens = isotropic(setup.focal_share * distance(T_a_b), setup.focal_share * angle(T_a_b))
    lag = setup.clock_seconds * (query.velocity - carried @ match.velocity)
    jitter = np.stack([query.velocity, match.velocity]).reshape(2, 2, 3)
    speeds = np.sqrt((jitter**2).sum(axis=2).mean(axis=0))
    return mount + lens + np.outer(lag, lag) + isotropic(*(setup.clock_seconds / 3 * speeds))


def _between_mounts(match: View, query: View, setup: SetupErrors) -> Array:
    """Two cameras of a rig err each in its own way. In an arbitrary unit, even their distance is unknown."""
    if match.pose.view == query.pose.view:
        return np.zeros((6, 6))
    metres = setup.mount_metres
    if Unit.ARBITRARY in (match.unit, query.unit):
        metres += distance(between(match.pose.T_body_camera, query.pose.T_body_camera)) / 2
    return isotropic(metres, setup.mount_radians)


def _bearing(match: View, query: View, found: Adjustment, setup: SetupErrors) -> tuple[Pose, Array]:
    """Forget the length of the translation, and its direction too if that is unsure."""
    length = distance(found.T_a_b) or 1.0
    T_a_b = make_pose(found.T_a_b[:3, :3], found.T_a_b[:3, 3] / length)
    along = inverse(T_a_b)[:3, 3]
    scaling = np.eye(6)
    scaling[:3, :3] = (np.eye(3) - np.outer(along, along)) / length
    covariance: Array = propagated(scaling, found.covariance) + isotropic(setup.mount_radians, FLOOR)
    covariance[3:, 3:] += _setup_error(match, query, T_a_b, setup)[3:, 3:]
    if _largest_sigma(covariance[:3, :3]) < MAX_BEARING_SIGMA:
        covariance[:3, :3] += UNMEASURED * np.outer(along, along)
    else:
        T_a_b[:3, 3] = covariance[:3] = covariance[:, :3] = 0
        covariance[:3, :3] = UNMEASURED * np.eye(3)
    # A bearing has no length, so only the axes change, and the cameras' offsets do not come in.
    match_axes = make_pose(match.pose.T_body_camera[:3, :3], np.zeros(3))
    query_axes = make_pose(query.pose.T_body_camera[:3, :3], np.zeros(3))
    return match_axes @ T_a_b @ query_axes.T, propagated(adjoint(query_axes), covariance)


def _rough_edge(match: View, query: View, T_a_b: Pose, position_sigma: float, rotation_covariance: Array) -> Edge:
    """The position's deviation holds for the body itself, so that a free roll does not swing it around the camera."""
    covariance = np.zeros((6, 6))
    covariance[3:, 3:] = rotation_covariance
    edge = _edge(match, query, T_a_b, covariance)
    edge.covariance[:3] = 0
    edge.covariance[:, :3] = 0
    edge.covariance[:3, :3] = position_sigma**2 * np.eye(3)
    return edge


def _same_view_sigma(match: View, query: View) -> float:
    """How far apart two cameras may be, of which it is only known that their images match."""
    scene_range = _scene_range(match) or _scene_range(query)
    if scene_range:
        return SAME_VIEW_SHARE * scene_range
    return SAME_VIEW_METRES if query.unit is Unit.ODOMETRY else math.sqrt(UNMEASURED)


def _scene_range(view: View) -> float:
    """The median range of its points. Zero if none is known."""
    if view.features.inverse_depths is None:
        return 0.0
    known = view.features.inverse_depths[:, 0]
    known = np.sort(known[known > 0])
    return 1 / float(known[len(known) // 2]) if len(known) else 0.0


def _edge(
    match: View, query: View, T_a_b: Pose, covariance: Array, scale: float = 1.0, scale_variance: float = UNMEASURED
) -> Edge:
    """From the pose between the cameras. Each mount is in its own keyframe's unit."""
    T_b_query = inverse(query.pose.T_body_camera)
    T_b_query[:3, 3] *= scale
    T_match_query = match.pose.T_body_camera @ T_a_b @ T_b_query
    covariance = propagated(adjoint(inverse(T_b_query)), covariance)
    similarity = from_pose(T_match_query, covariance, scale, scale_variance)
    return Edge(match.pose.id, query.pose.id, EdgeKind.LOOP, *similarity)


def _widened(found: Adjustment, ambiguity: float) -> Adjustment:
    return found._replace(covariance=found.covariance * ambiguity / found.inliers.mean() ** MISFIT_POWER)


def _doubted(found: Adjustment, T_other: Pose) -> Adjustment:
    """Rays alone can absorb a moved thing into a wrong pose. Where the depths say otherwise, either may hold."""
    T_other = make_pose(T_other[:3, :3], T_other[:3, 3] * distance(found.T_a_b) / (distance(T_other) or 1))
    doubt = log(between(found.T_a_b, T_other))
    return found._replace(covariance=found.covariance + isotropic(*np.linalg.norm(doubt.reshape(2, 3), axis=1)))


def _is_sound(found: Adjustment) -> bool:
    return bool(
        found.inliers.mean() >= MIN_FITTING_SHARE
        and np.isfinite(found.covariance).all()
        and np.linalg.eigvalsh(found.covariance)[0] > 0
        and _largest_sigma(found.covariance[3:, 3:]) < MAX_ROTATION_SIGMA
    )


def _largest_sigma(covariance: Array) -> float:
    return float(np.sqrt(np.linalg.eigvalsh(covariance)[-1]))
