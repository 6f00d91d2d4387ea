"""The pose graph node: keyframes and edges in, corrections out."""

import logging
import time

from rclpy.task import Future
from std_msgs.msg import String

from loop_closure_ros import msg
from loop_closure_ros.graph.stage import PoseGraphStage
from loop_closure_ros.localisation.corrections import correction_of
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.graph import change_from_msg
from loop_closure_ros.nodes.conversion.keyframes import corrected_from_msg
from loop_closure_ros.nodes.conversion.localisation import assessment_from_msg, correction_to_msg
from loop_closure_ros.nodes.pose_graph.views import GraphViews
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.localisation import Assessment
from loop_closure_ros.srv import GetHistory

GATHER_SECONDS = 0.02  # What arrives within this time is optimised in one go.
TICK_SECONDS = 0.5
REST_SECONDS = 2.0  # After so long without input, the graph converges fully.
REST_SECONDS_A_KEYFRAME = 0.002  # In a large graph that takes long, so a short stop does not begin it.
HISTORY_SECONDS = 30.0

log = logging.getLogger(__name__)


class PoseGraphNode(StageNode):
    """Whenever the place node opens a map, the graph is built anew from it. What arrives meanwhile is held back."""

    def __init__(self) -> None:
        super().__init__("pose_graph_node")
        if not self.config.graph.enabled:
            log.info("graph.enabled is false, so this node ends")
            raise SystemExit
        self.stage = PoseGraphStage(self.config.graph)
        self._newest: dict[str, Assessment] = {}  # By robot.
        self._held: list[msg.GraphChange] | None = []
        self._map_is_open = False
        self._opening = 0  # Of the map that the graph was built from.
        self._asked: tuple[Future, float] | None = None
        self._last_input = self._first_unsolved = 0.0
        self._converged = True
        self._corrections = channels.CORRECTIONS.publisher(self)
        self._views = GraphViews(self)
        self._history = self.create_client(GetHistory, "get_history")
        channels.MAP_OPENED.subscribe(self, self._on_map)
        channels.GRAPH_CHANGES.subscribe(self, self._on_change, depth=channels.BACKLOG)
        self._gathering = self.every(GATHER_SECONDS, self._optimise)
        self._gathering.cancel()
        self.every(TICK_SECONDS, self._tick)

    def configure(self, config: Config) -> None:
        """The graph's parameters are all fixed at the start."""

    def warnings(self) -> list[str]:
        faults = [self.stage.fault] if self.stage.fault else []
        return faults + [
            f"session {'/'.join(map(str, pose.id.session_id))} is not joined to the map"
            for pose in (each.keyframe for each in self._newest.values())
            if pose.T_odom_body is not None and not self.stage.anchored(pose.id.session_id)
        ]

    def _on_map(self, _: String) -> None:
        self._held = self._held or []
        self._map_is_open = True
        self._asked = None
        self._ask_for_history()

    def _ask_for_history(self) -> None:
        waiting = self._asked is not None and time.monotonic() < self._asked[1]
        if self._map_is_open and not waiting and self._history.service_is_ready():
            self._asked = self._history.call_async(GetHistory.Request()), time.monotonic() + HISTORY_SECONDS
            self._asked[0].add_done_callback(self._rebuild)

    def _rebuild(self, answer: Future) -> None:
        if self._asked is None or answer is not self._asked[0]:
            return
        history = answer.result()
        stored = change_from_msg(history.graph)
        self.stage = PoseGraphStage(self.config.graph)
        self.stage.restore(stored, corrected_from_msg(history.corrected), fixed=history.read_only)
        self._newest = {}
        self._opening = history.opening
        held = self._held or []
        self._held = None
        self._views.start_afresh(history.opening, history.read_only)
        for pose in {pose.id.robot: pose for pose in stored.keyframes}.values():
            self._views.note(pose.id)
        self._schedule()
        for message in held:
            if message.opening == self._opening:
                self._apply(message)

    def _on_change(self, message: msg.GraphChange) -> None:
        if self._held is not None:
            self._held.append(message)
        elif message.opening == self._opening:
            self._apply(message)
            self._schedule()
        elif message.opening > self._opening:  # It has overtaken the news of the next map.
            self._held = [message]

    def _apply(self, message: msg.GraphChange) -> None:
        change = change_from_msg(message)
        self.stage.apply(change)
        self._converged = False
        for pose in change.keyframes[-1:]:
            self._views.note(pose.id)
        for assessment in map(assessment_from_msg, message.assessment):
            self._newest[assessment.keyframe.id.robot] = assessment

    def _schedule(self) -> None:
        self._last_input = time.monotonic()
        if self._gathering.is_canceled():
            self._first_unsolved = self._last_input
            self._gathering.reset()

    def _optimise(self) -> None:
        self._gathering.cancel()
        self.stage.optimise()
        self._publish()
        self.diagnostics.took(self._first_unsolved)

    def _tick(self) -> None:
        if self._held is not None:
            self._ask_for_history()
            return
        rest = max(REST_SECONDS, REST_SECONDS_A_KEYFRAME * self.stage.size)
        if not self._converged and time.monotonic() - self._last_input > rest:
            self._converged = True
            self.stage.converge()
            self._publish()
        self._views.refresh()

    def _publish(self) -> None:
        for newest in self._newest.values():
            self.keep_map_frame_above(newest.keyframe.odom_frame)
            self._corrections.publish(correction_to_msg(correction_of(self.stage, newest), self.config.frames.map))
        self._views.changed()
