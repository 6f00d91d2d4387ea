"""Following a loop's matches into the neighbouring keyframes, whose odometry gives them a scale."""

from collections.abc import Sequence

import numpy as np

from loop_closure_ros.features.matching import match
from loop_closure_ros.features.steering import turned
from loop_closure_ros.geometry import ray_table
from loop_closure_ros.geometry.poses import Array, Pose, between
from loop_closure_ros.geometry.triangulation import triangulate
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.adjustment import Sightings

MAX_OFF_LINE = 0.03  # Radians: room for the error in odometry's rotation.
MIN_QUALITY = 0.1
NORMALISED = {"model": "SIMPLE_PINHOLE", "width": 2, "height": 2, "params": [1.0, 0.0, 0.0]}  # Rays, for PoseLib.


def camera_motion(a: View, b: View) -> Pose:
    """`T_a_b` between the optical frames of two views of one session, by odometry."""
    assert a.pose.T_odom_body is not None and b.pose.T_odom_body is not None
    return between(a.pose.T_odom_body @ a.pose.T_body_camera, b.pose.T_odom_body @ b.pose.T_body_camera)


def sighted(view: View, features: Array) -> Sightings:
    """How one view sees these of its features."""
    assert view.camera is not None
    found = view.features
    nearness = np.full((len(features), 2), np.nan) if found.nearness is None else found.nearness[features].astype(float)
    sigmas = found.sigmas[features].astype(float) / view.camera.focal
    return Sightings(ray_table.rays(view.camera, found.pixels[features]), sigmas, nearness)


def followed(view: View, features: Array, rays: Array, neighbour: View) -> Sightings:
    """How `neighbour` sees these features of `view`, whose rays are given."""
    assert view.camera is not None
    T_neighbour_view = camera_motion(neighbour, view)
    (xx, xy), (yx, yy) = T_neighbour_view[:2, :2]
    roll = np.arctan2(yx - xy, xx + yy) * np.sign(view.camera.fx * view.camera.fy)
    matches = match(turned(view.features.descriptors[features], roll), neighbour.features.descriptors)
    rows, found, *_ = matches.select(matches.quality > MIN_QUALITY)
    seen = sighted(neighbour, found)
    fits = triangulate(rays[rows], seen.rays, T_neighbour_view)[2] < MAX_OFF_LINE
    everything = Sightings(*(np.full((len(features), *part.shape[1:]), np.nan) for part in seen))
    for whole, part in zip(everything, seen, strict=True):
        whole[rows[fits]] = part[fits]
    return everything


def stacked(views: Sequence[Sightings]) -> Sightings:
    """One view's sightings after another's, along the second axis."""
    return Sightings(*(np.stack(parts, axis=1) for parts in zip(*views, strict=True)))


def fused_nearness(anchor: Sightings, others: Sequence[tuple[Sightings, Pose]]) -> tuple[Array, Array]:
    """Each point's nearness to `anchor` and its standard deviation, from views with a known `T_other_anchor`."""
    estimates, sigmas = [anchor.nearness[:, 0]], [anchor.nearness[:, 1]]
    for other, T_other_anchor in others:
        near, sensitivity, _ = triangulate(anchor.rays, other.rays, T_other_anchor)
        estimates.append(near)
        sigmas.append(np.hypot(anchor.sigmas, other.sigmas) / (sensitivity + 1e-9))
    values, weights = np.array(estimates), np.array(sigmas) ** -2.0
    known = np.isfinite(values + weights)
    total = np.where(known, weights, 0).sum(axis=0) + 1e-12
    return np.where(known, values * weights, 0).sum(axis=0) / total, total**-0.5
