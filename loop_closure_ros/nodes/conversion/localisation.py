"""The robot's pose in the map, and its status."""

import numpy as np
from geometry_msgs.msg import PoseWithCovariance

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import propagated
from loop_closure_ros.nodes.conversion.basics import (
    header,
    matrix_from_msg,
    optional_from_msg,
    optional_to_msg,
    pose_from_msg,
    pose_to_msg,
    stamp_from_msg,
    stamp_to_msg,
)
from loop_closure_ros.nodes.conversion.keyframes import keyframe_pose_from_msg, keyframe_pose_to_msg
from loop_closure_ros.records.localisation import Assessment, Correction, LastPose, Region, State, Status


def region_from_msg(estimate: PoseWithCovariance) -> Region:
    """The message's covariance is along the map's axes."""
    T_map_body = pose_from_msg(estimate.pose)
    to_body_axes = np.kron(np.eye(2), T_map_body[:3, :3].T)
    return Region(T_map_body, propagated(to_body_axes, matrix_from_msg(estimate.covariance)))


def assessment_to_msg(assessment: Assessment) -> msg.Assessment:
    return msg.Assessment(
        keyframe=keyframe_pose_to_msg(assessment.keyframe),
        state=assessment.state.value,
        confirmed_at=optional_to_msg(stamp_to_msg, assessment.confirmed_at),
        metres=assessment.metres,
    )


def assessment_from_msg(assessment: msg.Assessment) -> Assessment:
    return Assessment(
        keyframe_pose_from_msg(assessment.keyframe),
        State(assessment.state),
        optional_from_msg(stamp_from_msg, assessment.confirmed_at),
        assessment.metres,
    )


def correction_to_msg(correction: Correction, map_frame: str) -> msg.Correction:
    return msg.Correction(
        map_frame=map_frame,
        assessment=assessment_to_msg(correction.assessment),
        pose=optional_to_msg(pose_to_msg, correction.T_map_body),
        covariance=correction.covariance.flatten(),
    )


def correction_from_msg(correction: msg.Correction) -> Correction:
    return Correction(
        assessment_from_msg(correction.assessment),
        optional_from_msg(pose_from_msg, correction.pose),
        matrix_from_msg(correction.covariance),
    )


def last_pose_to_msg(last: LastPose, opening: int) -> msg.LastPose:
    return msg.LastPose(
        opening=opening,
        robot=last.robot,
        stamp=stamp_to_msg(last.stamp),
        pose=pose_to_msg(last.region.T_map_body),
        covariance=last.region.covariance.flatten(),
    )


def last_pose_from_msg(last: msg.LastPose) -> LastPose:
    region = Region(pose_from_msg(last.pose), matrix_from_msg(last.covariance))
    return LastPose(last.robot, stamp_from_msg(last.stamp), region)


def status_to_msg(status: Status, map_frame: str, map_state: msg.MapState) -> msg.LocalizationStatus:
    return msg.LocalizationStatus(
        header=header(status.stamp, map_frame),
        state=status.state.value,
        has_pose=status.T_map_body is not None,
        seconds_since_confirmation=status.seconds_since_confirmation,
        metres_since_confirmation=status.metres_since_confirmation,
        map=map_state.path,
        read_only=map_state.read_only,
    )
