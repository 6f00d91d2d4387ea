"""Keeping the odometry's tilt, and with three degrees of freedom its height too.

A levelled keyframe's node in the graph has the axes of its odometry frame. An edge between two such nodes is projected
to a turn about the vertical and a shift, so no optimisation can tilt the map.
"""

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
        is_held = np.isin(np.arange(7), self.held_axes)
        self._kept = np.outer(~is_held, ~is_held).astype(float)  # The entries of a covariance that stay.
        self._held_covariance = np.diag(HELD_VARIANCE * is_held)
        self._asked = dof
        self._first: dict[SessionId, Pose] = {}
        self._latest: dict[SessionId, tuple[Pose, Array, float]] = {}  # With the net turning, and all that about z.
        self._free: set[SessionId] = set()  # Those with six degrees of freedom.

    def follow(self, keyframe: KeyframePose) -> bool:
        """Take a keyframe, and say whether its session thereby ceases to be levelled."""
        session = keyframe.id.session_id
        T_odom_body = keyframe.T_odom_body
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
        T_node_body = keyframe.T_odom_body.astype(float, order="C")
        T_node_body[0, 3] = T_node_body[1, 3] = 0
        if self._asked == 4:
            T_node_body[2, 3] = 0
        return T_node_body

    def between_nodes(self, edge: Edge, source: Pose | None, target: Pose | None) -> Edge:
        """`source` and `target` are the ends' `T_node_body`."""
        S, covariance = edge.S_source_target, edge.covariance
        if source is not None:
            S = source @ S
        if target is not None:
            S = S @ inverted(target)
            covariance = propagated(adjoint(target), covariance)
        if source is not None and target is not None:
            S = self._level(S)
            covariance = covariance * self._kept + self._held_covariance
        if S is edge.S_source_target:
            return edge
        return Edge(edge.source, edge.target, edge.kind, S, covariance, edge.step)

    def _level(self, S: Array) -> Array:
        """The nearest transform that turns about the vertical alone."""
        (xx, xy, _, x), (yx, yy, _, y), (_, _, _, z), _ = S.tolist()
        scale = scale_of(S)
        turn = complex(xx + yy, yx - xy) or 1
        turn *= scale / abs(turn)
        if 2 in self.held_axes:
            z = 0
        return np.array([(turn.real, -turn.imag, 0, x), (turn.imag, turn.real, 0, y), (0, 0, scale, z), (0, 0, 0, 1)])

    def _is_vertical(self, session: SessionId, T_odom_body: Pose) -> bool:
        before, net, about_z = self._latest.get(session, (T_odom_body, np.zeros(3), 0.0))
        turn = log(make_pose(T_odom_body[:3, :3] @ before[:3, :3].T, (0, 0, 0)))[3:]
        net = net + turn
        about_z = about_z + abs(turn[2])
        self._latest[session] = T_odom_body, net, about_z
        tipped = float(np.hypot(*net[:2]))
        if tipped < max(NOT_VERTICAL, 2 * about_z):
            return True
        self.fault = (
            f"graph.dof is {self._asked}, which needs odometry whose z axis is vertical, but this odometry has turned "
            f"by {np.degrees(tipped):.0f} degrees about its {'xy'[abs(net[:2]).argmax()]} axis; set graph.dof to 0 or 6"
        )
        return False
