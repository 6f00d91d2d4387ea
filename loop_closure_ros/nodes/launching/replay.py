"""Plays a recording through freshly started nodes, and gathers what they publish."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs import msg as nav
from rclpy.node import Node

from loop_closure_ros import msg
from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.context import make_executor, ros_context
from loop_closure_ros.nodes.conversion.basics import pose_from_msg, stamp_from_msg
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.nodes.launching.live_process import LiveProcess
from loop_closure_ros.nodes.launching.player import DISCOVERY_SECONDS, Pace, Player
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.recordings.messages.writing import TOPICS, Outgoing
from loop_closure_ros.records.loops import LoopConstraint

RESULT_SECONDS = 60.0  # The longest wait for the last verdict, and for the path.
CONVERGE_SECONDS = 3.0
WATCH_SECONDS = 0.5
ROBOT_TOPICS = (TOPICS.odometry, TOPICS.image, channels.TF.name, channels.TF_STATIC.name)


@dataclass
class ReplayResult:
    keyframes: int = 0
    loops: list[LoopConstraint] = field(default_factory=list)  # Those that were not retracted.
    latencies: list[float] = field(default_factory=list)  # Seconds from the image that confirms a loop to the loop.
    path: tuple[list[int], list[Pose]] = field(default_factory=lambda: ([], []))  # Corrected, with its stamps.
    cores: dict[str, float] = field(default_factory=dict)  # By stage: CPU time over wall time, while playing.
    resident_bytes: int = 0  # Of all nodes, at the end.
    camera: dict[str, str] = field(default_factory=dict)  # The camera node's last diagnostics.


def require_free_domain() -> None:
    """A robot or a simulator on this very host would take the recording's odometry for its own."""
    with ros_context():
        node = Node("loop_closure_replay")
        time.sleep(DISCOVERY_SECONDS)
        domain = node.context.get_domain_id()
        published = [topic for topic in ROBOT_TOPICS if node.count_publishers(topic)]
        node.destroy_node()
    if published:
        raise LoopClosureError(
            f"ROS domain {domain} is in use on this computer, where something publishes {published[0]}; "
            f"choose another with --watch, or set ROS_DOMAIN_ID={domain} to have it avoided"
        )


def replay(
    config: Config,
    messages: Iterable[Outgoing],
    pace: Pace,
    on_loop: Callable[[LoopConstraint], object] = lambda loop: None,
) -> ReplayResult:
    """Call `use_private_network` and `require_free_domain` first. Set `map.path`, or the map stays under ROS_HOME."""
    with ros_context():
        node = Node("loop_closure_replay")
        player = Player(node, make_executor(node), config.topics, pace)
        with LiveProcess(config, ["--log-level=error"]) as live:
            recorder = _Recorder(node, live, on_loop)
            player.spin(math.inf, lambda: node.count_subscribers(channels.CANDIDATES.name))
            player.play(messages, recorder.on_image)
            recorder.stop_measuring()
            player.spin(RESULT_SECONDS, lambda: recorder.verdicts >= recorder.result.keyframes)
            player.spin(CONVERGE_SECONDS)
            if config.graph.enabled:
                channels.PATH.subscribe(node, recorder.on_path)
                player.spin(RESULT_SECONDS, lambda: recorder.has_path)
        node.destroy_node()
    return recorder.result


class _Recorder:
    def __init__(self, node: Node, live: LiveProcess, on_loop: Callable[[LoopConstraint], object]) -> None:
        self.result = ReplayResult()
        self.verdicts = 0
        self.has_path = False
        self._live = live
        self._on_loop = on_loop
        self._sent_at: dict[int, float] = {}  # By the image's stamp.
        self._last_matched = 0  # The stamp of the newest keyframe whose verdict has a match.
        self._retracted: set[str] = set()
        self._started_at = time.monotonic()
        self._cpu_seconds_at_start: dict[str, float] = {}
        channels.VERDICTS.subscribe(node, self._on_verdict, depth=channels.BACKLOG)
        channels.CONSTRAINTS.subscribe(node, self._on_constraint)
        channels.RETRACTIONS.subscribe(node, self._on_retraction)
        channels.KEYFRAME_POSES.subscribe(node, self._on_keyframe)
        channels.DIAGNOSTICS.subscribe(node, self._on_diagnostics)
        node.create_timer(WATCH_SECONDS, self._check_nodes)

    def on_image(self, stamp: int) -> None:
        if not self._sent_at:
            self._started_at = time.monotonic()
            self._cpu_seconds_at_start = self._live.cpu_seconds()
        self._sent_at[stamp] = time.monotonic()

    def on_path(self, path: nav.Path) -> None:
        stamps = [stamp_of(each) for each in path.poses]
        poses = [pose_from_msg(each.pose) for each in path.poses]
        self.result.path = (stamps, poses)
        self.has_path = True

    def stop_measuring(self) -> None:
        elapsed = time.monotonic() - self._started_at
        for stage, seconds in self._live.cpu_seconds().items():
            self.result.cores[stage] = (seconds - self._cpu_seconds_at_start[stage]) / elapsed
        self.result.resident_bytes = self._live.resident_bytes()

    def _on_keyframe(self, _: msg.KeyframePose) -> None:
        self.result.keyframes += 1

    def _on_diagnostics(self, report: DiagnosticArray) -> None:
        for status in report.status:
            if status.name == "/camera_node":
                self.result.camera = {each.key: each.value for each in status.values}

    def _on_verdict(self, message: msg.Verdict) -> None:
        self.verdicts += 1
        for match in message.matches:
            self._last_matched = stamp_from_msg(match.constraint.query.stamp)

    def _on_constraint(self, message: msg.LoopConstraint) -> None:
        """A loop may wait for a later keyframe's match, whose verdict then comes just before it."""
        loop = constraint_from_msg(message)
        confirming = max(self._last_matched, loop.query.stamp)
        self.result.latencies.append(time.monotonic() - self._sent_at[confirming])
        self._on_loop(loop)
        if loop.id not in self._retracted:
            self.result.loops.append(loop)

    def _on_retraction(self, retraction: msg.Retraction) -> None:
        """It may overtake its loop, which has another topic."""
        self._retracted.add(retraction.constraint_id)
        self.result.loops = [loop for loop in self.result.loops if loop.id != retraction.constraint_id]

    def _check_nodes(self) -> None:
        if self._live.poll() is not None:
            raise LoopClosureError(f"the nodes ended with status {self._live.returncode}")
