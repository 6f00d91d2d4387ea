"""Tells the robots which map is open, and keeps their last poses in it."""

import logging
import time

from loop_closure_ros import msg
from loop_closure_ros.localisation.guesses import checked
from loop_closure_ros.localisation.last_poses import LastPoses
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.localisation import last_pose_from_msg, last_pose_to_msg

log = logging.getLogger(__name__)


class MapState:
    def __init__(self, node: StageNode) -> None:
        self._node = node
        self._message = msg.MapState()
        self._publisher = channels.MAP_STATE.publisher(node)
        channels.LAST_POSES.subscribe(node, self._on_last_pose)

    @property
    def opening(self) -> int:
        """It marks the messages that belong to the open map, since some of the last one's may still be under way."""
        return self._message.opening

    def opened(self, switched: bool) -> None:
        map_file = self._node.stage.map
        self._last_poses = LastPoses(map_file)
        self._message = msg.MapState(
            opening=time.time_ns(),
            switched=switched,
            path=str(map_file.path.resolve()),
            frame=self._node.config.frames.map,
            read_only=map_file.read_only,
            has_graph=self._node.config.graph.enabled,
        )
        self._publish()

    def keyframe_stored(self) -> None:
        if self._message.empty and len(self._node.stage.map):
            self._publish()

    def _on_last_pose(self, message: msg.LastPose) -> None:
        if message.opening != self.opening or self._node.stage.fault:
            return
        last = last_pose_from_msg(message)
        checked(last.region)
        try:
            self._last_poses.store(last)
        except OSError as error:
            log.warning("cannot keep the robot's last pose: %s; set ROS_HOME to a folder that can be written", error)
        self._publish()

    def _publish(self) -> None:
        self._message.empty = not len(self._node.stage.map)
        self._message.last_poses = [last_pose_to_msg(each, self.opening) for each in self._last_poses.by_robot.values()]
        self._publisher.publish(self._message)
