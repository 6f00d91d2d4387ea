"""The pose graph node: keyframe poses and constraints in, corrections out."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial

from rclpy.task import Future
from std_msgs.msg import String

from loop_closure_ros import msg
from loop_closure_ros.graph.stage import PoseGraphStage
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import header, pose_to_msg
from loop_closure_ros.nodes.conversion.keyframes import corrected_from_msg, id_to_msg, keyframe_pose_from_msg
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.nodes.pose_graph.views import GraphViews
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import Retraction
from loop_closure_ros.srv import GetHistory, Retract

GATHER_SECONDS = 0.02  # What arrives within this time is optimised in one go.
TICK_SECONDS = 0.5
REST_SECONDS = 2.0  # After so long without input, the graph converges fully.
HISTORY_SECONDS = 30.0

log = logging.getLogger(__name__)


class PoseGraphNode(StageNode):
    """Whenever the place node opens a map, the graph is built anew from it. What arrives meanwhile is held back."""

    def __init__(self) -> None:
        super().__init__("pose_graph_node")
        if not self.config.graph.enabled:
            log.info("graph.enabled is false, so this node ends")
            raise SystemExit
        self.stage = PoseGraphStage(self.config)
        self._newest: dict[str, KeyframePose] = {}  # By robot.
        self._held: list[Callable[[], None]] | None = []
        self._map = ""
        self._asked: tuple[Future, float] | None = None
        self._last_input = self._first_unsolved = 0.0
        self._converged = True
        self._corrections = channels.CORRECTIONS.publisher(self)
        self._retractions = channels.RETRACTIONS.publisher(self)
        self._views = GraphViews(self)
        self._history = self.create_client(GetHistory, "get_history")
        channels.MAP_OPENED.subscribe(self, self._on_map)
        listen = partial(channels.Channel.subscribe, node=self, depth=channels.BACKLOG, only_new=True)
        listen(channels.KEYFRAME_POSES, callback=partial(self._take, self._add_keyframe))
        listen(channels.CONSTRAINTS, callback=partial(self._take, self._add_loop))
        self.create_service(Retract, "retract", self._retract)
        self._gathering = self.every(GATHER_SECONDS, self._optimise)
        self._gathering.cancel()
        self.every(TICK_SECONDS, self._tick)

    def troubles(self) -> list[str]:
        return [
            f"session {'/'.join(map(str, pose.id.route))} is not joined to the map, so it has no map->odom yet"
            for pose in self._newest.values()
            if pose.T_odom_body is not None and not self.stage.anchored(pose.id.route)
        ]

    def _on_map(self, path: String) -> None:
        if self._held is None or self._map not in ("", path.data):
            self._held = []
        self._map, self._asked = path.data, None
        self._ask_for_history()

    def _ask_for_history(self) -> None:
        waiting = self._asked is not None and time.monotonic() < self._asked[1]
        if self._map and not waiting and self._history.service_is_ready():
            self._asked = self._history.call_async(GetHistory.Request()), time.monotonic() + HISTORY_SECONDS
            self._asked[0].add_done_callback(self._rebuild)

    def _rebuild(self, answer: Future) -> None:
        if self._asked is None or answer is not self._asked[0]:
            return
        history = answer.result()
        poses = [keyframe_pose_from_msg(pose) for pose in history.keyframes]
        self.stage = PoseGraphStage(self.config)
        self.stage.restore(
            poses, [constraint_from_msg(loop) for loop in history.loops], corrected_from_msg(history.corrected)
        )
        self._newest = {} if self.config.map.read_only else {pose.id.robot: pose for pose in poses}
        held, self._held = self._held or [], None
        self._views.start_afresh()
        self._schedule()
        for add in held:
            add()

    def _take(self, add: Callable[[object], None], message: object) -> None:
        if self._held is None:
            add(message)
            self._schedule()
        else:
            self._held.append(partial(add, message))

    def _add_keyframe(self, message: msg.KeyframePose) -> None:
        pose = keyframe_pose_from_msg(message)
        self.stage.add_keyframe(pose)
        known = self._newest.get(pose.id.robot, pose).id
        if known.session != pose.id.session or known.number <= pose.id.number:
            self._newest[pose.id.robot] = pose
        self._views.note(pose.id)

    def _add_loop(self, message: msg.LoopConstraint) -> None:
        self.stage.add_loop(constraint_from_msg(message))
        self._converged = False

    def _schedule(self) -> None:
        self._last_input = time.monotonic()
        if self._gathering.is_canceled():
            self._first_unsolved = self._last_input
            self._gathering.reset()

    def _optimise(self) -> None:
        self._gathering.cancel()
        self._publish(self.stage.optimise())
        self.diagnostics.took(self._first_unsolved)

    def _tick(self) -> None:
        if self._held is not None:
            self._ask_for_history()
            return
        if not self._converged and time.monotonic() - self._last_input > REST_SECONDS:
            self._converged = True
            self._publish(self.stage.converge())
        self._views.refresh()

    def _retract(self, request: Retract.Request, response: Retract.Response) -> Retract.Response:
        retractions = self.stage.retract(request.constraint_id, request.reason or "retracted on request")
        response.success = bool(retractions)
        response.message = "retracted" if retractions else f"the graph holds no loop '{request.constraint_id}'"
        self._converged = False
        self._publish([*retractions, *self.stage.optimise()])
        return response

    def _publish(self, retractions: Iterable[Retraction]) -> None:
        for each in retractions:
            self._retractions.publish(msg.Retraction(constraint_id=each.constraint_id, reason=each.reason))
        frame = self.config.frames.map
        for newest in self._newest.values():
            if not self.stage.anchored(newest.id.route):
                continue
            self._corrections.publish(
                msg.Correction(
                    header=header(newest.stamp, frame),
                    keyframe=id_to_msg(newest.id),
                    odom_frame=newest.odom_frame,
                    odom_pose=pose_to_msg(self.stage.correction(newest.id.route)),
                )
            )
            self._views.show_pose(newest)
        self._views.changed()
