"""Keyframes, their features and their cameras."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from loop_closure_ros import msg
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.nodes.conversion.basics import (
    optional_from_msg,
    optional_to_msg,
    packed,
    pose_from_msg,
    pose_to_msg,
    stamp_from_msg,
    stamp_to_msg,
)
from loop_closure_ros.nodes.conversion.rasters import depth_to_msg, grey_to_msg, raster_from_msg
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframeId, KeyframePose, Lag, Unit, View

LINK_BYTES_PER_PIXEL = 0.32  # Keeps a 640 x 480 mono keyframe, with all its fields, within 100 kB.
INTRINSICS = ("fx", "fy", "cx", "cy", "skew")


def id_to_msg(keyframe: KeyframeId) -> msg.KeyframeId:
    return msg.KeyframeId(robot=keyframe.robot, session=keyframe.session, number=keyframe.number)


def id_from_msg(keyframe: msg.KeyframeId) -> KeyframeId:
    return KeyframeId(keyframe.robot, keyframe.session, keyframe.number)


def keyframe_pose_to_msg(pose: KeyframePose) -> msg.KeyframePose:
    message = msg.KeyframePose(
        id=id_to_msg(pose.id),
        frame=pose.frame,
        stamp=stamp_to_msg(pose.stamp),
        camera_pose=pose_to_msg(pose.T_body_camera),
        odom_frame=pose.odom_frame,
        body_frame=pose.body_frame,
        view=pose.view,
    )
    if pose.T_odom_body is not None:
        message.has_odometry = True
        message.odom_pose = pose_to_msg(pose.T_odom_body)
    return message


def keyframe_pose_from_msg(pose: msg.KeyframePose) -> KeyframePose:
    return KeyframePose(
        id_from_msg(pose.id),
        pose.frame,
        stamp_from_msg(pose.stamp),
        pose_from_msg(pose.odom_pose) if pose.has_odometry else None,
        pose_from_msg(pose.camera_pose),
        pose.odom_frame,
        pose.body_frame,
        pose.view,
    )


def corrected_to_msg(poses: Mapping[KeyframeId, Pose]) -> msg.CorrectedPoses:
    return msg.CorrectedPoses(
        robots=[keyframe.robot for keyframe in poses],
        sessions=[keyframe.session for keyframe in poses],
        numbers=[keyframe.number for keyframe in poses],
        poses=packed(np.array(list(poses.values()), float), "d"),
    )


def corrected_from_msg(poses: msg.CorrectedPoses) -> dict[KeyframeId, Pose]:
    ids = map(KeyframeId, poses.robots, poses.sessions, poses.numbers)
    return dict(zip(ids, np.reshape(poses.poses, (-1, 4, 4)), strict=True))


def keyframe_to_msg(keyframe: Keyframe, compress: bool) -> msg.Keyframe:
    views = [_images_to_msg(view, compress) for view in keyframe.views]
    return msg.Keyframe(pose=views[0].pose, views=views)


def keyframe_from_msg(keyframe: msg.Keyframe) -> Keyframe:
    first, *others = map(_images_from_msg, keyframe.views)
    return replace(first, others=tuple(others))


def _images_to_msg(keyframe: Keyframe, compress: bool) -> msg.KeyframeView:
    share = LINK_BYTES_PER_PIXEL / (1 + len(keyframe.preceding)) if compress else None
    return msg.KeyframeView(
        pose=keyframe_pose_to_msg(keyframe.pose),
        image=grey_to_msg(keyframe.image, share),
        camera=optional_to_msg(_camera_to_msg, keyframe.camera),
        depth=optional_to_msg(lambda depth: depth_to_msg(depth, compress), keyframe.depth),
        right=optional_to_msg(lambda right: grey_to_msg(right, share), keyframe.right),
        right_camera=optional_to_msg(_camera_to_msg, keyframe.right_camera),
        right_pose=optional_to_msg(pose_to_msg, keyframe.T_camera_right),
        preceding=[grey_to_msg(image, share) for image in keyframe.preceding],
        lag=keyframe.lag.nanoseconds,
        lag_motion=pose_to_msg(keyframe.lag.T_body_then),
    )


def _images_from_msg(keyframe: msg.KeyframeView) -> Keyframe:
    return Keyframe(
        keyframe_pose_from_msg(keyframe.pose),
        raster_from_msg(keyframe.image),
        optional_from_msg(_camera_from_msg, keyframe.camera),
        optional_from_msg(raster_from_msg, keyframe.depth),
        optional_from_msg(raster_from_msg, keyframe.right),
        optional_from_msg(_camera_from_msg, keyframe.right_camera),
        optional_from_msg(pose_from_msg, keyframe.right_pose),
        tuple(map(raster_from_msg, keyframe.preceding)),
        Lag(keyframe.lag, pose_from_msg(keyframe.lag_motion)),
    )


def view_to_msg(view: View) -> msg.View:
    return msg.View(
        pose=keyframe_pose_to_msg(view.pose),
        width=view.size[0],
        height=view.size[1],
        camera=optional_to_msg(_camera_to_msg, view.camera),
        features=_features_to_msg(view.features),
        unit=view.unit.value,
        velocity=np.array(view.velocity, float),
    )


def view_from_msg(view: msg.View) -> View:
    camera = optional_from_msg(_camera_from_msg, view.camera)
    features = _features_from_msg(view.features)
    pose = keyframe_pose_from_msg(view.pose)
    return View(pose, (view.width, view.height), camera, features, Unit(view.unit), np.array(view.velocity))


def _camera_to_msg(camera: Camera) -> msg.Calibration:
    return msg.Calibration(
        width=int(camera.width),
        height=int(camera.height),
        model=camera.model,
        distortion=[float(value) for value in camera.distortion],
        **{name: float(getattr(camera, name)) for name in INTRINSICS},
    )


def _camera_from_msg(camera: msg.Calibration) -> Camera:
    intrinsics = {name: getattr(camera, name) for name in INTRINSICS}
    return Camera(camera.width, camera.height, model=camera.model, distortion=tuple(camera.distortion), **intrinsics)


def _features_to_msg(features: Features) -> msg.Features:
    binary = bool(features.descriptors.dtype == np.uint8)
    message = msg.Features(
        kind=features.kind,
        pixels=packed(np.asarray(features.pixels, np.float32), "f"),
        sigmas=packed(np.asarray(features.sigmas, np.float32), "f"),
        binary=binary,
        descriptor_size=features.descriptors.shape[1],
        descriptors=packed(np.asarray(features.descriptors, np.uint8 if binary else np.float32), "B"),
    )
    if features.inverse_depths is not None:
        message.has_inverse_depths = True
        message.inverse_depths = packed(np.asarray(features.inverse_depths, np.float32), "f")
    return message


def _features_from_msg(features: msg.Features) -> Features:
    count = len(features.sigmas)
    descriptors = np.frombuffer(features.descriptors, np.uint8 if features.binary else np.float32)
    return Features(
        np.asarray(features.pixels).reshape(count, 2),
        np.asarray(features.sigmas),
        descriptors.reshape(count, features.descriptor_size),
        np.asarray(features.inverse_depths).reshape(count, 2) if features.has_inverse_depths else None,
        features.kind,
    )
