"""Edges, and the pose graph."""

from collections.abc import Iterable

import numpy as np
from std_msgs.msg import Header

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import UNMEASURED, Array, Pose
from loop_closure_ros.geometry.similarity import scale_of
from loop_closure_ros.nodes.conversion.basics import matrix_from_msg, pose_to_msg, stamp_to_msg
from loop_closure_ros.nodes.conversion.keyframes import (
    id_from_msg,
    id_to_msg,
    keyframe_pose_from_msg,
    keyframe_pose_to_msg,
)
from loop_closure_ros.records.edges import Culled, Edge, EdgeId, EdgeKind, GraphChange, StepKind
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import Kind


def edge_to_msg(edge: Edge) -> msg.Edge:
    message = _edge_id_to_msg(edge.id)
    message.step = "" if edge.step is None else edge.step.value
    message.similarity = edge.S_source_target.flatten()
    message.covariance = edge.covariance.flatten()
    return message


def edge_from_msg(edge: msg.Edge) -> Edge:
    matrices = matrix_from_msg(edge.similarity), matrix_from_msg(edge.covariance)
    return Edge(*_edge_id_from_msg(edge), *matrices, StepKind(edge.step) if edge.step else None)


def change_to_msg(change: GraphChange) -> msg.GraphChange:
    return msg.GraphChange(
        keyframes=[keyframe_pose_to_msg(pose) for pose in change.keyframes],
        edges=[edge_to_msg(edge) for edge in change.edges],
        removed=[_edge_id_to_msg(edge) for edge in change.removed],
        culled=[id_to_msg(each.keyframe) for each in change.culled],
        anchors=[id_to_msg(each.anchor) for each in change.culled],
    )


def change_from_msg(change: msg.GraphChange) -> GraphChange:
    return GraphChange(
        tuple(map(keyframe_pose_from_msg, change.keyframes)),
        tuple(map(edge_from_msg, change.edges)),
        tuple(map(_edge_id_from_msg, change.removed)),
        tuple(map(Culled, map(id_from_msg, change.culled), map(id_from_msg, change.anchors))),
    )


def graph_to_msg(
    header: Header, placed: Iterable[tuple[KeyframePose, Pose]], edges: Iterable[msg.GraphEdge]
) -> msg.Graph:
    return msg.Graph(
        header=header,
        nodes=[
            msg.GraphNode(id=id_to_msg(keyframe.id), stamp=stamp_to_msg(keyframe.stamp), pose=pose_to_msg(pose))
            for keyframe, pose in placed
        ],
        edges=sorted(edges, key=lambda edge: edge.kind != msg.GraphEdge.ODOMETRY),
    )


def graph_edge_to_msg(edge: Edge, T_source_target: Pose, covariance: Array) -> msg.GraphEdge:
    """An edge as users get it, with the rigid transform that stands for it."""
    return msg.GraphEdge(
        start=id_to_msg(edge.source),
        end=id_to_msg(edge.target),
        kind=shown_kind(edge),
        step="" if edge.step is None else edge.step.value,
        pose=pose_to_msg(T_source_target),
        covariance=np.array(covariance, float).ravel(),
        scale=float(scale_of(edge.S_source_target)),
        scale_variance=float(edge.covariance[6, 6]),
    )


def withdrawn_edge_to_msg(withdrawn: EdgeId) -> msg.GraphEdge:
    """It replaces a step's edge that has proved wrong, and measures nothing."""
    edge = Edge(*withdrawn, np.eye(4), UNMEASURED * np.eye(7), StepKind.UNVERIFIED)
    return graph_edge_to_msg(edge, np.eye(4), edge.covariance[:6, :6])


def shown_kind(edge: Edge) -> str:
    if edge.kind is not EdgeKind.LOOP:
        return edge.kind.value
    return (Kind.METRIC if edge.has_position else Kind.DIRECTION).value


def _edge_id_to_msg(edge: EdgeId) -> msg.Edge:
    return msg.Edge(source=id_to_msg(edge.source), target=id_to_msg(edge.target), kind=edge.kind.value)


def _edge_id_from_msg(edge: msg.Edge) -> EdgeId:
    return EdgeId(id_from_msg(edge.source), id_from_msg(edge.target), EdgeKind(edge.kind))
