"""Keeping the odometry's tilt, and with three degrees of freedom its height too.

A levelled keyframe's node in the graph has the axes of its odometry frame. An edge between two such nodes is projected
to a turn about the vertical and a shift, so no optimisation can tilt the map.
"""

from dataclasses import replace

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, log, make_pose, propagated
from loop_closure_ros.geometry.similarity import adjoint, inverted, scale_of
from loop_closure_ros.records.edges import Edge
from loop_closure_ros.records.keyframes import KeyframePose, SessionId

HELD_VARIANCE = 1e-9
PLANAR_TOLERANCE = 1e-4  # Metres and radians: the rounding of a text file.
NOT_VERTICAL = np.radians(75)  # Net turning about one horizontal axis, with far less about z.


class Levelling:
    def __init__(self, dof: int) -> None:
        self.fault = ""  # Why the degrees of freedom that were asked for are refused.
        self.held_axes = [3, 4] if dof == 4 else [2, 3, 4]
        self._asked = dof
        self._first: dict[SessionId, Pose] = {}
        self._latest: dict[SessionId, tuple[Pose, Array, float]] = {}  # With the net turning, and all that about z.
        self._free: set[SessionId] = set()  # Those with six degrees of freedom.

    def follow(self, keyframe: KeyframePose) -> bool:
        """Take a keyframe, and say whether its session thereby ceases to be levelled."""
        session, T_odom_body = keyframe.id.session_id, keyframe.T_odom_body
        if T_odom_body is None or self._asked == 6 or session in self._free:
            return False
        first = self._first.setdefault(session, T_odom_body)
        if self._asked:
            ceases = not self._is_vertical(session, T_odom_body)
        else:
            ceases = bool(np.abs(T_odom_body[2] - first[2]).max() > PLANAR_TOLERANCE)
        if ceases:
            self._free.add(session)
        return ceases

    def T_node_body(self, keyframe: KeyframePose) -> Pose | None:
        """None unless the keyframe is levelled."""
        if keyframe.T_odom_body is None or self._asked == 6 or keyframe.id.session_id in self._free:
            return None
        height = 0 if self._asked == 4 else keyframe.T_odom_body[2, 3]
        return make_pose(keyframe.T_odom_body[:3, :3], (0, 0, height))

    def between_nodes(self, edge: Edge, source: Pose | None, target: Pose | None) -> Edge:
        """`source` and `target` are the ends' `T_node_body`."""
        S, covariance = edge.S_source_target, edge.covariance
        if source is not None:
            S = source @ S
        if target is not None:
            S = S @ inverted(target)
            covariance = propagated(adjoint(target), covariance)
        if source is not None and target is not None:
            held = self.held_axes
            turn = complex(S[0, 0] + S[1, 1], S[1, 0] - S[0, 1]) or 1
            turn *= (scale := scale_of(S)) / abs(turn)
            S[:3, :3] = (turn.real, -turn.imag, 0), (turn.imag, turn.real, 0), (0, 0, scale)
            S[2, 3] *= 2 not in held
            covariance[held] = covariance[:, held] = 0
            covariance[held, held] = HELD_VARIANCE
        return edge if S is edge.S_source_target else replace(edge, S_source_target=S, covariance=covariance)

    def _is_vertical(self, session: SessionId, T_odom_body: Pose) -> bool:
        before, net, about_z = self._latest.get(session, (T_odom_body, np.zeros(3), 0.0))
        turn = log(make_pose(T_odom_body[:3, :3] @ before[:3, :3].T, (0, 0, 0)))[3:]
        net, about_z = net + turn, about_z + abs(turn[2])
        self._latest[session] = T_odom_body, net, about_z
        tipped = float(np.hypot(*net[:2]))
        if tipped < max(NOT_VERTICAL, 2 * about_z):
            return True
        self.fault = (
            f"graph.dof is {self._asked}, which needs odometry whose z axis is vertical, but this odometry has turned "
            f"by {np.degrees(tipped):.0f} degrees about its {'xy'[abs(net[:2]).argmax()]} axis; set graph.dof to 0 or 6"
        )
        return False
