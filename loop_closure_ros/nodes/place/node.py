"""The place node: keyframes in, candidates out; verdicts in, loops out. It is the only writer of the map."""

import logging
import time
from collections import OrderedDict, deque
from dataclasses import dataclass, replace

from std_msgs.msg import String

from loop_closure_ros import msg
from loop_closure_ros.errors import MapError
from loop_closure_ros.geometry.similarity import to_pose
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.resuming import note_open_map
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import estimate_to_msg
from loop_closure_ros.nodes.conversion.graph import change_to_msg, graph_edge_to_msg, withdrawn_edge_to_msg
from loop_closure_ros.nodes.conversion.keyframes import corrected_from_msg, id_from_msg, keyframe_from_msg
from loop_closure_ros.nodes.conversion.localisation import assessment_to_msg, region_from_msg
from loop_closure_ros.nodes.conversion.loops import candidates_to_msg, constraint_to_msg, verdict_from_msg
from loop_closure_ros.nodes.place.grid import GridTopic
from loop_closure_ros.nodes.place.map_state import MapState
from loop_closure_ros.nodes.place.match_image import match_image
from loop_closure_ros.nodes.place.named_places import NamedPlaces
from loop_closure_ros.nodes.place.services import MapServices, close_stage, open_stage
from loop_closure_ros.nodes.place.warm_up import warm_up
from loop_closure_ros.occupancy.mapping import check_grid
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.cascade.merging import merged_verdict
from loop_closure_ros.places.stage import PlaceStage, Prepared
from loop_closure_ros.records.keyframes import KeyframeId, SessionId
from loop_closure_ros.records.localisation import Region
from loop_closure_ros.records.loops import Decision, LoopCandidates, Match, Retraction, Verdict
from loop_closure_ros.srv import Retract

TICK_SECONDS = 0.05
PATIENCE_SECONDS = 30.0  # For the verification node, whose first start compiles code.
IN_FLIGHT = channels.KEYFRAMES_IN_FLIGHT * channels.MAX_ROBOTS

log = logging.getLogger(__name__)


@dataclass
class _Job:
    message: msg.Keyframe
    prepared: Prepared
    arrived: float
    proposed: LoopCandidates | None = None
    stored: bool = False
    waited: float = 0.0  # Counted in ticks, so that time in which this node was busy is left out.
    recovered: Match | None = None
    verdict: Verdict | None = None
    first_verdict: Verdict | None = None  # Once the fallback features have been sent too.


class PlaceNode(StageNode):
    """Features are extracted on arrival. The search for a keyframe waits for the verdict on the one before."""

    def __init__(self) -> None:
        super().__init__("place_node")
        self._jobs: deque[_Job] = deque()
        self._acknowledged: OrderedDict[KeyframeId, None] = OrderedDict()
        self._ended: set[SessionId] = set()  # Those of earlier maps, whose last keyframes may still come.
        self._candidates = channels.CANDIDATES.publisher(self)
        self._keyframe_poses = channels.KEYFRAME_POSES.publisher(self)
        self._constraints = channels.CONSTRAINTS.publisher(self)
        self._retractions = channels.RETRACTIONS.publisher(self)
        self._edges = channels.EDGES.publisher(self)
        self._graph_changes = channels.GRAPH_CHANGES.publisher(self)
        self._relocalizations = channels.RELOCALIZATIONS.publisher(self)
        self._match_image = channels.MATCH_IMAGE.publisher(self)
        self._map_opened = channels.MAP_OPENED.publisher(self)
        channels.VERDICTS.subscribe(self, self._on_verdict)
        self.create_service(Retract, "retract", self._retract)
        channels.CORRECTED_POSES.subscribe(self, self._on_corrected_poses)
        self._places = NamedPlaces(self)
        self._grid = GridTopic(self)
        self.map_state = MapState(self)
        self._adopt(open_stage(self.config), switched=False)
        MapServices(self, self.map_state, self._switch_to)
        warm_up(self.config.features.type == "orb")
        self._ticking = self.every(TICK_SECONDS, self._tick)
        channels.KEYFRAMES.subscribe(self, self._on_keyframe, depth=IN_FLIGHT)

    def configure(self, config: Config) -> None:
        check_grid(config.grid)
        self.stage.configure(replace(config, map=self.stage.config.map))

    def state(self) -> dict[str, object]:
        return {"map": self.stage.map.path, "keyframes in map": len(self.stage.map), "waiting": len(self._jobs)}

    def warnings(self) -> list[str]:
        return list(filter(None, [self.stage.fault, self._grid.fault, *self.stage.findings.values()]))

    def close(self) -> None:
        self.stage.finish()
        close_stage(self.stage)
        super().close()

    def _adopt(self, stage: PlaceStage, switched: bool) -> None:
        self.stage = stage
        note_open_map(stage.config.map)
        self._places.changed()
        self.map_state.opened(switched)
        self._map_opened.publish(String(data=stage.config.map.path))

    def _switch_to(self, stage: PlaceStage) -> None:
        while self._jobs:
            self._acknowledge(self._jobs.popleft().message.pose)
        self._ended.update(keyframe.session_id for keyframe in self._acknowledged)
        self._adopt(stage, switched=True)

    def _tick(self) -> None:
        if not self._jobs:
            self._ticking.cancel()
        elif self._jobs[0].proposed:
            self._jobs[0].waited += TICK_SECONDS
        self._advance()

    def _on_keyframe(self, message: msg.Keyframe) -> None:
        arrived = time.monotonic()
        keyframe = id_from_msg(message.pose.id)
        if keyframe in self._acknowledged or keyframe in self.stage.map or keyframe.session_id in self._ended:
            self._acknowledge(message.pose)
        elif len(self._jobs) < IN_FLIGHT and all(job.prepared.view.pose.id != keyframe for job in self._jobs):
            try:
                prepared = self.stage.prepare(keyframe_from_msg(message))
            except Exception:
                self._acknowledge(message.pose)  # Or its camera would send it for ever.
                raise
            self.keep_map_frame_above(message.pose.odom_frame)
            self._jobs.append(_Job(message, prepared, arrived))
            if self._ticking.is_canceled():
                self._ticking.reset()
            self._advance()

    def _on_corrected_poses(self, message: msg.CorrectedPoses) -> None:
        if message.opening == self.map_state.opening:
            self.stage.store_poses(corrected_from_msg(message))
            self._places.changed()
        self._grid.changed()

    def _on_verdict(self, message: msg.Verdict) -> None:
        """One that comes after its time-out is of no use, since later keyframes have been decided without it."""
        verdict = verdict_from_msg(message)
        if self._jobs and self._jobs[0].prepared.view.pose.id == verdict.query:
            self._jobs[0].verdict = verdict
            self._advance()

    def _retract(self, request: Retract.Request, response: Retract.Response) -> Retract.Response:
        retraction = Retraction(request.constraint_id, request.reason or "retracted on request")
        response.success = self.stage.retract(retraction)
        response.message = "retracted" if response.success else f"no loop '{request.constraint_id}' stands"
        if response.success:
            self._publish(Decision(retractions=(retraction,)))
        return response

    def _advance(self) -> None:
        while self._jobs:
            job = self._jobs[0]
            try:
                if not self._work_on(job):
                    return
            except MapError as error:
                if job.proposed:  # As on a full disk: keep it, and try again.
                    log.error("%s", error)
                    return
                self._acknowledge(self._jobs.popleft().message.pose)
                raise
            except Exception:
                self._acknowledge(self._jobs.popleft().message.pose)
                raise
            self._jobs.popleft()

    def _work_on(self, job: _Job) -> bool:
        """Take the keyframe as far as it can go, and say whether it is finished."""
        if job.proposed is None:
            if not self._candidates.get_subscription_count():
                if time.monotonic() - job.arrived > PATIENCE_SECONDS:
                    log.warning("waiting for a verification node in the namespace %s", self.get_namespace())
                return False
            near = self._take_guess(job.message)
            self.stage.track(job.prepared)
            if job.message.relocalize:
                job.recovered = self._relocalise(job.message, job.prepared, near)
            job.proposed = self.stage.propose(job.prepared)
            self._candidates.publish(candidates_to_msg(job.proposed))
        if not job.stored:
            self.stage.store(job.prepared)
            self.map_state.keyframe_stored()
            self._acknowledge(job.message.pose)
            job.stored = True
        if job.verdict is not None and job.first_verdict is None and job.recovered is None:
            again = self.stage.propose_again(job.prepared, job.proposed, job.verdict)
            if again is not None:
                self._candidates.publish(candidates_to_msg(again))
                job.first_verdict = job.verdict
                job.verdict = None
                job.waited = 0.0
        if job.verdict is None:
            if job.waited < self.config.search.verdict_timeout:
                return False
            self.counts["verdicts missed"] += 1
            log.warning("no verdict came within search.verdict_timeout; is the verification node running?")
        else:
            self.diagnostics.took(job.arrived)
        verdict = job.verdict or Verdict(job.prepared.view.pose.id)
        if job.first_verdict is not None:
            verdict = merged_verdict(job.first_verdict, verdict)
        if job.recovered is not None:
            verdict = replace(verdict, matches=(job.recovered,))
        decision = self.stage.decide(verdict)
        self._publish(decision)
        self._publish_assessment(verdict.query.robot)
        if decision.loops and self._match_image.get_subscription_count():
            loop = decision.loops[-1].constraint
            if self.stage.map.unless_damaged(self.stage.map.jpeg, loop.match.id):
                self._match_image.publish(match_image(self.stage.map, loop, job.prepared))
        return True

    def _publish(self, decision: Decision) -> None:
        for each in decision.retractions:
            self._retractions.publish(msg.Retraction(constraint_id=each.constraint_id, reason=each.reason))
        for loop in decision.loops:
            self._constraints.publish(constraint_to_msg(loop.constraint))
        for change in self.stage.take_changes():
            if self._graph_changes.get_subscription_count():
                self._send_to_graph(change_to_msg(change))
            if change.keyframes and self._edges.get_subscription_count():
                for edge in change.edges:
                    self._edges.publish(graph_edge_to_msg(edge, *to_pose(edge.S_source_target, edge.covariance)))
                for withdrawn in change.removed:
                    self._edges.publish(withdrawn_edge_to_msg(withdrawn))

    def _publish_assessment(self, robot: str) -> None:
        """It follows the changes that it rests on, so that no robot is told "tracking" with its pose from before."""
        assessment = self.stage.assessment(robot)
        if assessment is not None:
            self._send_to_graph(msg.GraphChange(assessment=[assessment_to_msg(assessment)]))

    def _send_to_graph(self, change: msg.GraphChange) -> None:
        change.opening = self.map_state.opening
        self._graph_changes.publish(change)

    def _acknowledge(self, pose: msg.KeyframePose) -> None:
        self._keyframe_poses.publish(pose)
        self._acknowledged[id_from_msg(pose.id)] = None
        if len(self._acknowledged) > 10 * IN_FLIGHT:
            self._acknowledged.popitem(last=False)

    def _take_guess(self, message: msg.Keyframe) -> Region | None:
        if not message.guess:
            return None
        near = region_from_msg(message.guess[0])
        self.stage.expect(message.pose.id.robot, near)
        return near

    def _relocalise(self, message: msg.Keyframe, prepared: Prepared, near: Region | None) -> Match | None:
        """Answer the service, and return the match that found the robot."""
        answer = msg.Relocalization(query=message.pose.id, message="not found: no stored keyframe matches this view")
        if found := self.stage.relocalise(prepared, near):
            loop = found.loop
            answer.found = True
            answer.message = f"{loop.kind.value} match with keyframe {loop.match.id}, {loop.inliers} inliers"
            answer.pose = estimate_to_msg(loop.query.stamp, self.config.frames.map, found.T_map_body, found.covariance)
        self._relocalizations.publish(answer)
        return found.match if found else None
