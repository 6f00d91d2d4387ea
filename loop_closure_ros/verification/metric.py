"""The full pose between two keyframes, with scale from depth, stereo or the odometry to their neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import poselib

from loop_closure_ros.geometry.drift import step_covariance
from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose, inverse, make_pose
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.adjustment import Adjusted, Link, Sightings, adjust
from loop_closure_ros.verification.tracks import NORMALISED, camera_motion, followed, fused_nearness, sighted, stacked

MIN_POINTS = 10
MIN_NEARNESS_SIGMAS = 3.0
MAX_RESECTION_ERROR = 0.015  # Radians. Loose, since the points are rough until they are adjusted.
RANSAC = {"min_iterations": 20, "max_iterations": 200, "success_prob": 0.99, "max_reproj_error": MAX_RESECTION_ERROR}
# Images fix the rotation between neighbours far better than odometry does, and a late stamp or a rough mounting angle
# must not fight them. So odometry's rotation only steadies the adjustment.
ROTATION_SLACK = 0.01
DEPTH_SCALE_SIGMA = 0.005


@dataclass(frozen=True)
class Side:
    """One end of a loop."""

    view: View
    features: Array
    neighbours: Sequence[View]


def metric_pose(match: Side, query: Side, odometry: OdometryParameters, seed: int) -> Adjusted | None:
    """The query's camera as seen from the match's, or None where no scale can be had."""
    ends = [sighted(side.view, side.features) for side in (match, query)]
    around = [_around(side, seen) for side, seen in zip((match, query), ends, strict=True)]
    structures = [fused_nearness(seen, others) for seen, others in zip(ends, around, strict=True)]
    ranged = [near > MIN_NEARNESS_SIGMAS * sigma for near, sigma in structures]
    best = int(ranged[1].sum() > 1.5 * ranged[0].sum())
    if ranged[best].sum() < MIN_POINTS:
        return None
    chosen = ranged[best]
    pose = resect(ends[best].rays[chosen] / structures[best][0][chosen, None], ends[1 - best].rays[chosen], seed)
    if pose is None:
        return None
    poses = [IDENTITY, inverse(pose) if best else pose]
    seen, links = list(ends), []
    for end, side in enumerate((match, query)):
        for neighbour, (sightings, T_neighbour_end) in zip(side.neighbours, around[end], strict=False):
            links.append(Link(end, len(poses), *_link(side.view, neighbour, odometry)))
            poses.append(T_neighbour_end @ poses[end])
            seen.append(sightings)
    near, _ = fused_nearness(seen[0], list(zip(seen[1:], poses[1:], strict=True)))
    result = adjust(np.array(poses), np.column_stack([seen[0].rays, near]), stacked(seen), links)
    # A steady error of scale is common to all the links, or all the depths, so the adjustment cannot see it.
    along = np.concatenate([inverse(result.T_anchor_view)[:3, 3], np.zeros(3)])
    along *= odometry.translation_drift / 2 if links else DEPTH_SCALE_SIGMA
    return result._replace(covariance=result.covariance + np.outer(along, along))


def _around(side: Side, seen: Sightings) -> list[tuple[Sightings, Pose]]:
    if np.isfinite(seen.nearness[:, 0]).mean() > 0.5:
        return []
    return [
        (followed(side.view, side.features, seen.rays, view), camera_motion(view, side.view))
        for view in side.neighbours
    ]


def _link(view: View, neighbour: View, odometry: OdometryParameters) -> tuple[Pose, Array]:
    T_view_neighbour = camera_motion(view, neighbour)
    variances = np.diag(step_covariance(T_view_neighbour, odometry)) + np.repeat([0, ROTATION_SLACK**2], 3)
    return T_view_neighbour, np.diag(1 / variances)


def resect(points: Array, rays: Array, seed: int) -> Pose | None:
    """The transform from the points' frame to that of the camera that sees them along `rays`."""
    options = {"max_iterations": 2, "loss_scale": MAX_RESECTION_ERROR / 2}
    pose, info = poselib.estimate_absolute_pose(
        rays[:, :2] / rays[:, 2:], points, NORMALISED, {**RANSAC, "seed": seed}, options
    )
    return make_pose(pose.R, pose.t) if info["num_inliers"] >= MIN_POINTS - 2 else None
