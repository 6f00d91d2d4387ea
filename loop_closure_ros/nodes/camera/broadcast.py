"""Repeats the pose graph's latest correction on /tf.

This runs in the camera node, on the robot, so that neither a long optimisation nor a cut link interrupts map→odom.
"""

from collections import deque

from geometry_msgs.msg import TransformStamped
from tf2_msgs.msg import TFMessage

from loop_closure_ros import msg
from loop_closure_ros.nodes.common.channels import CORRECTIONS, TF
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import stamp_to_msg
from loop_closure_ros.nodes.conversion.keyframes import id_from_msg

PERIOD_SECONDS = 0.05
REMEMBERED_STAMPS = 1000  # More than can queue up on their way back to this node.
LEAD = 200_000_000  # Nanoseconds. Dated ahead, so that a lookup at the newest odometry's stamp succeeds.


class Broadcast:
    def __init__(self, node: StageNode) -> None:
        self._clock = node.get_clock()
        self._route: tuple[str, int] | None = None
        self._edge = TransformStamped()
        self._message = TFMessage(transforms=[self._edge])
        self._stamps: deque[int] = deque(maxlen=REMEMBERED_STAMPS)
        self._publisher = TF.publisher(node)
        self._timer = node.every(PERIOD_SECONDS, self._publish)
        self._timer.cancel()
        CORRECTIONS.subscribe(node, self._on_correction, node.config.link.station)

    def follow(self, route: tuple[str, int]) -> None:
        """An earlier session's correction says nothing about this one's odometry."""
        if route != self._route:
            self._route = route
            self._timer.cancel()

    def has_sent(self, stamp: int) -> bool:
        return stamp in self._stamps

    def _on_correction(self, correction: msg.Correction) -> None:
        if id_from_msg(correction.keyframe).session_id != self._route:
            return
        if not correction.joined:
            self._timer.cancel()
            return
        self._edge.header.frame_id, self._edge.child_frame_id = correction.header.frame_id, correction.odom_frame
        position, translation = correction.odom_pose.position, self._edge.transform.translation
        translation.x, translation.y, translation.z = position.x, position.y, position.z
        self._edge.transform.rotation = correction.odom_pose.orientation
        if self._timer.is_canceled():
            self._timer.reset()

    def _publish(self) -> None:
        stamp = self._clock.now().nanoseconds + LEAD
        if not self._stamps or stamp != self._stamps[-1]:  # Simulated time may stand still.
            self._stamps.append(stamp)
            self._edge.header.stamp = stamp_to_msg(stamp)
            self._publisher.publish(self._message)
