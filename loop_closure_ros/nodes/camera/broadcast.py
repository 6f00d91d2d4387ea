"""Publishes map→odom, the pose and its status, each at a steady rate.

This runs in the camera node, on the robot, so that neither a long optimisation nor a cut link interrupts them.
"""

import time
from collections import deque

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Transform, TransformStamped, Vector3
from tf2_msgs.msg import TFMessage

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.nodes.camera.localising import Localising
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.stage_node import REPORT_SECONDS, StageNode
from loop_closure_ros.nodes.conversion.basics import estimate_to_msg, header, pose_to_msg
from loop_closure_ros.nodes.conversion.localisation import status_to_msg
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.localisation import State, Status

PERIOD_SECONDS = 0.05
REMEMBERED_STAMPS = 1000  # More than can queue up on their way back to this node.
LEVELS = {State.TRACKING: DiagnosticStatus.OK, State.LOST: DiagnosticStatus.ERROR}
MIRRORED = "has_pose", "seconds_since_confirmation", "metres_since_confirmation", "map", "read_only"


class Broadcast:
    """It is silent without a pose graph, since the user's own then has the pose."""

    def __init__(self, node: StageNode, localising: Localising) -> None:
        self._node = node
        self._localising = localising
        self._stamps: deque[int] = deque(maxlen=REMEMBERED_STAMPS)
        self._reported: tuple[object, ...] = ()
        self._report_due = 0.0
        self._transforms = channels.TF.publisher(node)
        self._poses = channels.POSE.publisher(node)
        self._statuses = channels.STATUS.publisher(node)
        self._diagnostics = channels.DIAGNOSTICS.publisher(node)
        node.every(PERIOD_SECONDS, self._tick)
        node.every(1 / node.config.localization.pose_rate, self._publish_pose)

    def has_sent(self, stamp: int) -> bool:
        return stamp in self._stamps

    def _tick(self) -> None:
        if self._localising.map.has_graph:
            status = self._localising.status()
            self._report(status)
            if status.T_map_odom is not None:
                self._publish_transform(status.T_map_odom)

    def _publish_transform(self, T_map_odom: Pose) -> None:
        """Dated ahead, so that a lookup at the newest odometry's stamp succeeds."""
        lead = round(self._node.config.localization.transform_tolerance * NANOSECONDS)
        stamp = self._node.get_clock().now().nanoseconds + lead
        if self._stamps and stamp == self._stamps[-1]:  # Simulated time may stand still.
            return
        self._stamps.append(stamp)
        pose = pose_to_msg(T_map_odom)
        translation = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
        edge = TransformStamped(
            header=header(stamp, self._localising.map_frame),
            child_frame_id=self._localising.odom_frame,
            transform=Transform(translation=translation, rotation=pose.orientation),
        )
        self._transforms.publish(TFMessage(transforms=[edge]))

    def _publish_pose(self) -> None:
        if not self._localising.map.has_graph or not self._poses.get_subscription_count():
            return
        status = self._localising.status()
        if status.T_map_body is not None and status.covariance is not None:
            self._report(status)  # So that a pose never comes before the state that it has.
            frame = self._localising.map_frame
            self._poses.publish(estimate_to_msg(status.stamp, frame, status.T_map_body, status.covariance))

    def _report(self, status: Status) -> None:
        """At once when something changes, and else once a second."""
        essentials = status.state, status.T_map_body is None, self._localising.map.opening
        if essentials == self._reported and time.monotonic() < self._report_due:
            return
        self._reported = essentials
        self._report_due = time.monotonic() + REPORT_SECONDS
        message = status_to_msg(status, self._localising.map_frame, self._localising.map)
        self._statuses.publish(message)
        self._diagnostics.publish(self._mirrored(message))

    def _mirrored(self, message: msg.LocalizationStatus) -> DiagnosticArray:
        entry = DiagnosticStatus(
            level=LEVELS.get(State(message.state), DiagnosticStatus.WARN),
            name=f"{self._node.get_fully_qualified_name()}: localization",
            hardware_id="loop_closure_ros",
            message=message.state,
            values=[KeyValue(key=name, value=str(getattr(message, name))) for name in MIRRORED],
        )
        return DiagnosticArray(header=header(self._node.get_clock().now().nanoseconds, ""), status=[entry])
