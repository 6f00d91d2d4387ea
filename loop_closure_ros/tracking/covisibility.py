"""What two neighbouring views have in common, and what they should have by the odometry."""

from dataclasses import replace

import numpy as np

from loop_closure_ros.features.coherence import distinct, overlap
from loop_closure_ros.features.keypoints import normalised_keypoints, side
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import angle, distance
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.tracking.visual_odometry import PLENTY, Reference, VisualStep, camera_motion

GUESSED_FOCAL = 0.8  # Of the image's longer side: a field of view of 64 degrees.


def with_guessed_lens(view: View) -> View:
    width, height = view.size
    focal = GUESSED_FOCAL * max(width, height)
    return replace(view, camera=Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2))


def tracked_share(view: View, step: VisualStep) -> float:
    """Of the view's features, those that lie among the ones which the reference has too."""
    keypoints = normalised_keypoints(view)
    return overlap(keypoints, keypoints[step.matches.b[step.consistent]])


def should_match(previous: Reference, view: View, scene_range: float) -> bool:
    """Whether both views are rich, and by the odometry share most of what they see."""
    motion = camera_motion(previous.view.pose, view.pose)
    if motion is None or not _is_rich(previous.view) or not _is_rich(view):
        return False
    if view.camera is not None and previous.static.sum() < PLENTY:
        return False
    focal = GUESSED_FOCAL * max(view.size) if view.camera is None else view.camera.focal
    half_field_of_view = np.arctan(side(view) / (2 * focal))
    return bool(angle(motion) + 2 * distance(motion) / scene_range < half_field_of_view)


def _is_rich(view: View) -> bool:
    return view.is_rich and bool(distinct(normalised_keypoints(view)).sum() >= 2 * PLENTY)
