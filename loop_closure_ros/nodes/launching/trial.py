"""Plays a recording through freshly started nodes, on this host alone, and gathers what they publish."""

import math
import os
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
from loop_closure_ros.nodes.conversion.loops import verdict_from_msg
from loop_closure_ros.nodes.launching.player import Pace, Player
from loop_closure_ros.nodes.launching.private import LiveProcess, private_network
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.recordings.messages.writing import Outgoing
from loop_closure_ros.records.loops import LoopConstraint

LAST_WORDS_SECONDS = 60.0
CONVERGE_SECONDS = 3.0
WATCH_SECONDS = 0.5


@dataclass
class Trial:
    keyframes: int = 0
    loops: list[LoopConstraint] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)  # Seconds from the image that confirms a loop to the loop.
    path: tuple[list[int], list[Pose]] = field(default_factory=lambda: ([], []))  # Corrected, with its stamps.
    cores: dict[str, float] = field(default_factory=dict)  # By stage: CPU time over wall time, while playing.
    resident_bytes: int = 0  # Of all nodes, at the end.
    camera: dict[str, str] = field(default_factory=dict)  # The camera node's last diagnostics.


def run_trial(
    config: Config,
    messages: Iterable[Outgoing],
    pace: Pace,
    domain: int | None = None,
    on_loop: Callable[[LoopConstraint], object] = lambda loop: None,
) -> Trial:
    """Set `map.path`, or the map stays under ROS_HOME."""
    os.environ.update(private_network(domain))
    with LiveProcess(config, ["--log-level=error"]) as live, ros_context():
        observer = _Observer(live, on_loop)
        player = Player(observer, make_executor(observer), config.topics, pace)
        player.spin(math.inf, lambda: observer.count_subscribers(channels.CANDIDATES.name))
        player.play(messages, observer.note_image)
        observer.stop_measuring()
        player.spin(LAST_WORDS_SECONDS, lambda: observer.verdicts >= observer.trial.keyframes)
        player.spin(CONVERGE_SECONDS)
        if config.graph.enabled:
            channels.PATH.subscribe(observer, observer.note_path)
            player.spin(LAST_WORDS_SECONDS, lambda: observer.has_path)
        observer.destroy_node()
    return observer.trial


class _Observer(Node):
    def __init__(self, live: LiveProcess, on_loop: Callable[[LoopConstraint], object]) -> None:
        super().__init__("loop_closure_trial")
        self.trial, self.verdicts, self.has_path = Trial(), 0, False
        self._live, self._on_loop = live, on_loop
        self._sent: dict[int, float] = {}
        self._start: tuple[float, dict[str, float]] = time.monotonic(), {}
        channels.VERDICTS.subscribe(self, self._note_verdict, depth=channels.BACKLOG)
        channels.KEYFRAME_POSES.subscribe(self, self._note_keyframe)
        channels.DIAGNOSTICS.subscribe(self, self._note_diagnostics)
        self.create_timer(WATCH_SECONDS, self._watch)

    def note_image(self, stamp: int) -> None:
        if not self._sent:
            self._start = time.monotonic(), self._live.cpu_seconds()
        self._sent[stamp] = time.monotonic()

    def note_path(self, path: nav.Path) -> None:
        self.trial.path = [stamp_of(each) for each in path.poses], [pose_from_msg(each.pose) for each in path.poses]
        self.has_path = True

    def stop_measuring(self) -> None:
        started, before = self._start
        elapsed = time.monotonic() - started
        self.trial.cores = {stage: (used - before[stage]) / elapsed for stage, used in self._live.cpu_seconds().items()}
        self.trial.resident_bytes = self._live.resident_bytes()

    def _note_keyframe(self, _: msg.KeyframePose) -> None:
        self.trial.keyframes += 1

    def _note_diagnostics(self, report: DiagnosticArray) -> None:
        for status in report.status:
            if status.name == "/camera_node":
                self.trial.camera = {each.key: each.value for each in status.values}

    def _note_verdict(self, message: msg.Verdict) -> None:
        """A verdict follows its constraints, and also says which of them came together."""
        arrived = time.monotonic()
        self.verdicts += 1
        for loop in verdict_from_msg(message).loops:
            confirming = max(stamp_from_msg(each.query.stamp) for each in message.loops)
            self.trial.loops.append(loop)
            self.trial.latencies.append(arrived - self._sent[confirming])
            self._on_loop(loop)

    def _watch(self) -> None:
        if self._live.poll() is not None:
            raise LoopClosureError(f"the nodes ended with status {self._live.returncode}")
