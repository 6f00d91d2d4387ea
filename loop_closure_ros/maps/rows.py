"""Records as the columns of a map's tables, and back."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from sys import intern
from typing import Any

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.encoding import (
    narrowed,
    optional,
    pack_array,
    pack_camera,
    pack_deflated,
    pack_depth,
    pack_image,
    pack_image_in_budget,
    pack_matrix,
    unpack_array,
    unpack_camera,
    unpack_depth,
    unpack_image,
    unpack_matrix,
    widened,
)
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframeId, KeyframePose, Unit, View
from loop_closure_ros.records.loops import Kind, LoopConstraint
from loop_closure_ros.records.places import NamedPlace

Columns = tuple[Any, ...]

_unpack_mount = lru_cache(maxsize=64)(unpack_matrix)


PIXEL_STEPS = 16
MANTISSA_STEPS = np.array([2**12, 2**6], np.float32)  # Of an inverse depth, and of its standard deviation.
POSITIONS_PER_VIEW = 100  # In `preceding_images`, which has no column for the view.
POSES = """SELECT id, robot, session, number, frame, stamp, T_odom_body, views.T_body_camera, odom_frame, body_frame,
    view FROM keyframes LEFT JOIN views ON keyframe = id ORDER BY id, view"""
FEATURES = """kind, pixels, sigmas, descriptors,
    (SELECT inverse_depths FROM inverse_depths WHERE keyframe = ?1 AND view = ?2 AND kind = ?3)"""
OF_KIND = "FROM views JOIN view_features USING (keyframe, view) WHERE keyframe = ?1 AND view = ?2 AND kind = ?3"
VIEW = f"SELECT width, height, camera, unit, velocity, {FEATURES} {OF_KIND}"
IMAGES = """SELECT image, depth, right_image, right_camera, T_camera_right FROM view_images
    WHERE keyframe = ? AND view = ?"""
PRECEDING = f"""SELECT image FROM preceding_images WHERE keyframe = ? AND position / {POSITIONS_PER_VIEW} = ?
    ORDER BY position"""


def pose_columns(pose: KeyframePose) -> Columns:
    counters = map(int, (pose.id.session, pose.id.number, pose.frame, pose.stamp))
    return pose.id.robot, *counters, optional(pack_matrix, pose.T_odom_body), pose.odom_frame, pose.body_frame


def read_pose(row: int, *columns: Any) -> tuple[int, KeyframePose]:
    """What most keyframes have in common is held once."""
    robot, session, number, frame, stamp, T_odom_body, T_body_camera, odom_frame, body_frame, view = columns
    keyframe = KeyframeId(intern(robot), session, number)
    transforms = optional(unpack_matrix, T_odom_body), _unpack_mount(T_body_camera)
    return row, KeyframePose(keyframe, frame, stamp, *transforms, intern(odom_frame), intern(body_frame), view)


def view_columns(view: View) -> Columns:
    camera = optional(pack_camera, view.camera)
    return (
        pack_matrix(view.pose.T_body_camera),
        *map(int, view.size),
        camera,
        view.unit.value,
        pack_array(view.velocity),
    )


def feature_columns(features: Features) -> Columns:
    """Float descriptors would hardly shrink, and take long to inflate."""
    pack = pack_deflated if features.descriptors.dtype == np.uint8 else pack_array
    return pack_deflated(features.pixels), pack_deflated(features.sigmas), pack(narrowed(features.descriptors))


def rounded(view: View) -> View:
    """To far less than its noise, which leaves bytes of zeros that take no room in a map."""
    features = view.features
    pixels = np.rint(features.pixels * PIXEL_STEPS) / PIXEL_STEPS
    inverse_depths = features.inverse_depths
    if inverse_depths is not None:
        mantissas, exponents = np.frexp(inverse_depths)
        inverse_depths = np.ldexp(np.rint(mantissas * MANTISSA_STEPS) / MANTISSA_STEPS, exponents)
    return replace(view, features=replace(features, pixels=pixels, inverse_depths=inverse_depths))


def read_features(kind: str, pixels: bytes, sigmas: bytes, descriptors: bytes, depths: bytes | None) -> Features:
    arrays = unpack_array(pixels), unpack_array(sigmas), widened(unpack_array(descriptors))
    return Features(*arrays, optional(unpack_array, depths), kind)


def read_view(pose: KeyframePose, *columns: Any) -> View:
    width, height, camera, unit, velocity, *rest = columns
    features = read_features(*rest)
    velocity = np.zeros(6) if velocity is None else unpack_array(velocity)
    return View(pose, (width, height), optional(unpack_camera, camera), features, Unit(unit), velocity)


def edge_columns(edge: Edge) -> Columns:
    step = None if edge.step is None else edge.step.value
    return edge.kind.value, pack_matrix(edge.S_source_target), pack_matrix(edge.covariance), step


def read_edge(poses: Mapping[int, KeyframePose], source: int, target: int, *columns: Any) -> Edge | None:
    """None for an edge to a keyframe that was stored after `poses` were read."""
    if source not in poses or target not in poses:
        return None
    kind, S_source_target, covariance, step = columns
    matrices = unpack_matrix(S_source_target), unpack_matrix(covariance, 7)
    return Edge(poses[source].id, poses[target].id, EdgeKind(kind), *matrices, optional(StepKind, step))


def image_columns(keyframe: Keyframe) -> Columns:
    """A stereo pair keeps its finest detail, since depth is made from it. Beside depth, a budget would save little."""
    is_mono = keyframe.right is None and keyframe.depth is None
    return (
        pack_image_in_budget(keyframe.image) if is_mono else pack_image(keyframe.image),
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


def place_columns(place: NamedPlace) -> Columns:
    return pack_matrix(place.T_body_place), optional(pack_matrix, place.T_world_place)


def read_place(poses: Mapping[int, KeyframePose], name: str, keyframe: int, *columns: Any) -> NamedPlace | None:
    """None for a place at a keyframe that was stored after `poses` were read."""
    if keyframe not in poses:
        return None
    T_body_place, T_world_place = columns
    return NamedPlace(name, poses[keyframe].id, unpack_matrix(T_body_place), optional(unpack_matrix, T_world_place))


def loop_ends(constraint_id: str) -> list[KeyframeId]:
    """The query and the match that a constraint's id names."""
    ends = re.findall(r"(.*?)/(\d+)/(\d+)(?::|$)", constraint_id)
    return [KeyframeId(robot, int(session), int(number)) for robot, session, number in ends]
