"""The pose graph."""

from collections.abc import Iterable

import numpy as np
from std_msgs.msg import Header

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.graph.edges import Edge
from loop_closure_ros.nodes.conversion.basics import pose_to_msg, stamp_to_msg
from loop_closure_ros.nodes.conversion.keyframes import id_to_msg
from loop_closure_ros.records.keyframes import KeyframePose


def graph_to_msg(header: Header, placed: Iterable[tuple[KeyframePose, Pose]], edges: Iterable[Edge]) -> msg.Graph:
    return msg.Graph(
        header=header,
        nodes=[
            msg.GraphNode(id=id_to_msg(keyframe.id), stamp=stamp_to_msg(keyframe.stamp), pose=pose_to_msg(pose))
            for keyframe, pose in placed
        ],
        edges=[_edge_to_msg(edge) for edge in sorted(edges, key=lambda edge: edge.kind != msg.GraphEdge.ODOMETRY)],
    )


def _edge_to_msg(edge: Edge) -> msg.GraphEdge:
    return msg.GraphEdge(
        start=id_to_msg(edge.source),
        end=id_to_msg(edge.target),
        kind=edge.kind,
        pose=pose_to_msg(edge.T_source_target),
        covariance=np.array(edge.covariance, float).ravel(),
    )
