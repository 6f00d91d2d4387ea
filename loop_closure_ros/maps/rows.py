"""Records as the columns of a map's tables, and back."""

import re
from collections.abc import Mapping
from functools import lru_cache
from sys import intern
from typing import Any

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.encoding import (
    narrowed,
    optional,
    pack_array,
    pack_camera,
    pack_depth,
    pack_image,
    pack_matrix,
    unpack_array,
    unpack_camera,
    unpack_depth,
    unpack_image,
    unpack_matrix,
    widened,
)
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import Kind, LoopConstraint

Columns = tuple[Any, ...]

_unpack_mount = lru_cache(maxsize=64)(unpack_matrix)


def pose_columns(pose: KeyframePose) -> Columns:
    counters = map(int, (pose.id.session, pose.id.number, pose.frame, pose.stamp))
    transforms = optional(pack_matrix, pose.T_odom_body), pack_matrix(pose.T_body_camera)
    return pose.id.robot, *counters, *transforms, pose.odom_frame, pose.body_frame


def read_pose(row: int, *columns: Any) -> tuple[int, KeyframePose]:
    """What most keyframes have in common is held once."""
    robot, session, number, frame, stamp, T_odom_body, T_body_camera, *frames = columns
    keyframe = KeyframeId(intern(robot), session, number)
    transforms = optional(unpack_matrix, T_odom_body), _unpack_mount(T_body_camera)
    return row, KeyframePose(keyframe, frame, stamp, *transforms, *map(intern, frames))


def view_columns(view: View) -> Columns:
    features = view.features
    arrays = features.pixels, features.sigmas, narrowed(features.descriptors), features.nearness
    return *map(int, view.size), optional(pack_camera, view.camera), *(optional(pack_array, a) for a in arrays)


def read_view(pose: KeyframePose, *columns: Any) -> View:
    width, height, camera, pixels, sigmas, descriptors, nearness = columns
    arrays = (
        unpack_array(pixels),
        unpack_array(sigmas),
        widened(unpack_array(descriptors)),
        optional(unpack_array, nearness),
    )
    return View(pose, (width, height), optional(unpack_camera, camera), Features(*arrays))


def image_columns(keyframe: Keyframe) -> Columns:
    return (
        pack_image(keyframe.image),
        optional(pack_depth, keyframe.depth),
        optional(pack_image, keyframe.right),
        optional(pack_camera, keyframe.right_camera),
        optional(pack_matrix, keyframe.T_camera_right),
    )


def read_keyframe(view: View, preceding: tuple[Array, ...], *columns: Any) -> Keyframe:
    image, depth, right, right_camera, T_camera_right = columns
    return Keyframe(
        view.pose,
        unpack_image(image),
        view.camera,
        optional(unpack_depth, depth, view.size),
        optional(unpack_image, right),
        optional(unpack_camera, right_camera),
        optional(unpack_matrix, T_camera_right),
        preceding,
    )


def loop_columns(loop: LoopConstraint) -> Columns:
    matrices = pack_matrix(loop.T_match_query), pack_matrix(loop.covariance)
    return loop.kind.value, *matrices, int(loop.inliers), float(loop.score), None


def read_loop(
    poses: Mapping[int, KeyframePose], query: int, match: int, *columns: Any
) -> tuple[LoopConstraint, str | None] | None:
    """None for a loop to a keyframe that was stored after `poses` were read."""
    if query not in poses or match not in poses:
        return None
    kind, T_match_query, covariance, inliers, score, retraction = columns
    matrices = unpack_matrix(T_match_query), unpack_matrix(covariance, 6)
    return LoopConstraint(poses[query], poses[match], Kind(kind), *matrices, inliers, score), retraction


def loop_ends(constraint_id: str) -> list[KeyframeId]:
    """The query and the match that a constraint's id names."""
    ends = re.findall(r"(.*?)/(\d+)/(\d+)(?::|$)", constraint_id)
    return [KeyframeId(robot, int(session), int(number)) for robot, session, number in ends]
