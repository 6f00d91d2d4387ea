"""Feeds the localiser: with the odometry, the pose graph's corrections, `initialpose`, and the map that is open."""

from geometry_msgs.msg import PoseWithCovarianceStamped

from loop_closure_ros import msg
from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose, angle, between, distance
from loop_closure_ros.intake.frame_conflicts import map_frame_above
from loop_closure_ros.localisation.guesses import ROUGH, start_pose
from loop_closure_ros.localisation.localiser import JITTER, Localiser
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import estimate_to_msg
from loop_closure_ros.nodes.conversion.localisation import (
    correction_from_msg,
    last_pose_from_msg,
    last_pose_to_msg,
    region_from_msg,
)
from loop_closure_ros.recordings.messages.reading import frame_of
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.localisation import LastPose, Region, State, Status

STORE_SECONDS = 1.0


class Localising:
    """The node's `stage` must exist before any call."""

    def __init__(self, node: StageNode) -> None:
        self._node = node
        self.localiser = Localiser(node.config.odometry)
        self.map = msg.MapState(frame=node.config.frames.map, has_graph=node.config.graph.enabled)
        self.odom_frame = ""
        self._latest_input = (0, 0)  # Its stamp, and the node's clock when that was new.
        self._T_map_stored: Pose | None = None
        start = start_pose(node.config.localization.start_pose)
        if start is not None:
            self.localiser.guess(start)
        station = node.config.link.station
        self._last_poses = channels.LAST_POSES.publisher(node, station)
        channels.CORRECTIONS.subscribe(node, self._on_correction, station)
        channels.MAP_STATE.subscribe(node, self._on_map, station)
        channels.INITIAL_POSE.subscribe(node, self._on_initial_pose)
        node.every(STORE_SECONDS, self._store_pose)

    @property
    def map_frame(self) -> str:
        return map_frame_above(self.odom_frame, self.map.frame)

    def status(self) -> Status:
        self._update()
        return self.localiser.status(max(0, self._node.get_clock().now().nanoseconds - self._latest_input[1]))

    def attach(self, pose: KeyframePose, message: msg.Keyframe) -> None:
        """A guess travels to the place node with the next keyframe."""
        self._update()
        hint = self.localiser.take_hint(pose)
        if hint is not None:
            message.guess = [estimate_to_msg(0, "", hint.T_map_body, hint.covariance).pose]

    def _update(self) -> None:
        latest = self._node.stage.latest()
        self.localiser.update(latest)
        if latest.odometry is not None:
            self.odom_frame = latest.odometry.odom_frame
        if latest.stamp != self._latest_input[0]:
            self._latest_input = latest.stamp, self._node.get_clock().now().nanoseconds

    def _on_correction(self, correction: msg.Correction) -> None:
        if correction.assessment.keyframe.id.robot == self._node.robot:
            self._update()
            self.localiser.correct(correction_from_msg(correction))
            self.map.frame = correction.map_frame

    def _on_initial_pose(self, guess: PoseWithCovarianceStamped) -> None:
        if frame_of(guess) not in ("", self.map_frame):
            raise InputError(f"the pose on initialpose is in the frame '{frame_of(guess)}', not '{self.map_frame}'")
        self._update()
        self.localiser.guess(region_from_msg(guess.pose))
        self._node.stage.force_keyframe()

    def _on_map(self, state: msg.MapState) -> None:
        """In one map the robot keeps its pose. In another it starts from where it last was there."""
        before = self.map
        if state.opening == before.opening:
            return
        self.map = state
        self._T_map_stored = None
        self.localiser.read_only = state.read_only
        is_another = before.path not in ("", state.path)
        if state.switched:
            self._node.stage.new_session()
        has_restarted = bool(before.path) and state.read_only  # The loops that placed the robot were stored nowhere.
        if state.switched or is_another or has_restarted:
            self.localiser.doubt()
            self._node.stage.force_keyframe()  # Even from a robot at rest.
        self._update()
        if state.empty:
            self.localiser.start_map()
        elif is_another or not (before.path or self.localiser.has_pose):
            self.localiser.start_from(self._last_pose())

    def _last_pose(self) -> Region | None:
        """The robot may have been pushed since."""
        for last in map(last_pose_from_msg, self.map.last_poses):
            if last.robot == self._node.robot:
                return Region(last.region.T_map_body, last.region.covariance + ROUGH)
        return None

    def _store_pose(self) -> None:
        """Only one that the images have confirmed, or that follows from such a one."""
        status = self.status()
        if status.state not in (State.TRACKING, State.ODOMETRY):
            return
        assert status.T_map_body is not None and status.covariance is not None
        if self._T_map_stored is not None:
            motion = between(self._T_map_stored, status.T_map_body)
            if max(distance(motion), angle(motion)) < JITTER:
                return
        self._T_map_stored = status.T_map_body
        last = LastPose(self._node.robot, status.stamp, Region(status.T_map_body, status.covariance))
        self._last_poses.publish(last_pose_to_msg(last, self.map.opening))
