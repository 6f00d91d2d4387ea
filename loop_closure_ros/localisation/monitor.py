"""Whether the images still bear out a session's pose."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.records.edges import Edge, EdgeId, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, View
from loop_closure_ros.records.localisation import Assessment, State
from loop_closure_ros.records.loops import Decision, Match, Verdict
from loop_closure_ros.tracking.steps import is_vertical

PATIENCE = 3  # Keyframes in a row. One or two go wrong whenever someone walks past.
GAP_MEMORY = 5  # Clear views that do not contradict the odometry, after which a gap no longer explains one that does.
MOST_GAPS = 200
SEEN = StepKind.CONFIRMED, StepKind.CORRECTED


class Monitor:
    """Follows one session. In a read-only map only a loop confirms the pose; while mapping, a tracked step does too.

    A gap is a step that the images did not witness, and the only place where the robot can have been carried.
    It becomes a break if tracking says so, or if the map contradicts the odometry after it. Across a break the gate
    refuses nothing, so only a gap is ever broken: a look-alike that is reached in plain sight stays refused.
    """

    def __init__(self, read_only: bool) -> None:
        self.assessment: Assessment | None = None
        self._read_only = read_only
        self._newest: KeyframePose | None = None
        self._is_rich = False
        self._is_witnessed = False
        self._confirmed_at: int | None = None
        self._metres = 0.0
        self._last_loop: int | None = None  # The number of its keyframe.
        self._gaps: deque[Edge] = deque(maxlen=MOST_GAPS)
        self._broken_steps: set[tuple[KeyframeId, KeyframeId]] = set()
        self._break: int | None = None  # The number of the first keyframe that is adrift.
        self._mended: tuple[EdgeId, int] | None = None  # The loop that bridged the last break, and that break.
        self._views_since_gap = 0
        self._contradictions = 0
        self._is_told = False

    @property
    def is_adrift(self) -> bool:
        """Whether the robot may be anywhere."""
        return self._break is not None

    def expect_elsewhere(self) -> None:
        """A user has said where the robot is, which the pose so far must not veto."""
        self._is_told = True

    def note_step(self, views: Sequence[View], kind: StepKind | None, edges: Sequence[Edge]) -> list[Edge]:
        """Take what tracking made of a keyframe, and return its edges with the breaks that the map has shown."""
        pose = views[0].pose
        in_a_lift = False  # Its odometry is right, so the twin of a floor must not pass for a kidnap.
        if self._newest is not None and self._newest.T_odom_body is not None and pose.T_odom_body is not None:
            in_a_lift = is_vertical(pose.T_odom_body[:3, 3] - self._newest.T_odom_body[:3, 3])
            self._metres += distance(between(self._newest.T_odom_body, pose.T_odom_body))
        self._newest = pose
        self._is_rich = any(view.is_rich for view in views)
        arriving = [edge for edge in edges if edge.target == pose.id]
        newly_broken = self._steps_to_break(arriving)
        self._is_told = False
        if newly_broken:
            self._broken_steps.update((edge.source, edge.target) for edge in newly_broken)
            self._note_break(newly_broken[0].target.number)

        if kind is None:
            self._is_witnessed = self._is_rich
        else:
            self._follow(pose.id.number, kind, list(map(self._marked, arriving)), in_a_lift)
        return list(map(self._marked, [*newly_broken, *edges]))

    def note_decision(self, verdict: Verdict, decision: Decision, predicted: KeyframeId | None) -> None:
        """`predicted` is the candidate that should have matched."""
        if self._newest is None:  # The map tools search with stored keyframes, which take no step.
            return
        loops = [loop for loop in decision.loops if loop.edge.target == verdict.query and loop.has_pose]
        if loops and self._leads_back(loops):
            self._note_loop(loops[-1])
        elif self._is_rich:
            self._note_view_without_loop(self._is_contradicted(verdict, decision, predicted))
        if self._is_confirmed:
            self._confirmed_at = self._newest.stamp
            self._metres = 0.0
        self.assessment = Assessment(self._newest, self._state, self._confirmed_at, self._metres)

    def note_retraction(self, loop: EdgeId) -> None:
        if self._mended is not None and self._mended[0] == loop:
            self._note_break(self._mended[1])
            self._mended = None

    @property
    def _misses(self) -> float:
        """Keyframes since the last loop."""
        if self._newest is None or self._last_loop is None:
            return float("inf")
        return self._newest.id.number - self._last_loop

    @property
    def _is_confirmed(self) -> bool:
        if self.is_adrift or self._contradictions:
            return False
        return self._misses == 0 or (self._is_witnessed and not self._read_only)

    @property
    def _state(self) -> State:
        if self._is_confirmed:
            return State.TRACKING
        if self.is_adrift:
            return State.LOST if self._contradictions >= PATIENCE else State.ODOMETRY
        if self._gaps and self._contradictions >= PATIENCE:
            return State.LOST
        if self._read_only and not self._gaps and self._misses < PATIENCE:
            return State.TRACKING
        return State.ODOMETRY

    def _steps_to_break(self, arriving: list[Edge]) -> list[Edge]:
        """A user's word breaks even a witnessed step, where no map can suffer from it."""
        if self._last_loop is None:
            return []
        if self._is_told and self._read_only:
            return arriving
        if self._is_told or self._contradictions >= PATIENCE:
            return list(self._gaps)
        return []

    def _marked(self, edge: Edge) -> Edge:
        """Tracking may judge a step again, and knows nothing of the map."""
        if (edge.source, edge.target) in self._broken_steps:
            return replace(edge, step=StepKind.BROKEN)
        return edge

    def _follow(self, number: int, kind: StepKind, arriving: list[Edge], in_a_lift: bool) -> None:
        references = [edge.source.number for edge in arriving if edge.kind is EdgeKind.TRACKING and edge.step in SEEN]
        self._is_witnessed = bool(references)
        if references:
            self._bridge_after(min(references))
        elif kind is StepKind.BROKEN:
            self._note_break(number)
        elif in_a_lift:
            return
        # While mapping, drift too makes predicted views fail, unless the robot has only just closed a loop.
        elif self._read_only or self._gaps or self._misses <= PATIENCE:
            self._gaps.extend(arriving)
            self._views_since_gap = 0

    def _note_break(self, number: int) -> None:
        self._gaps.clear()
        if self._break is None:
            self._break = number

    def _bridge_after(self, reference: int) -> None:
        """The newest view was tracked from that keyframe, so the robot was not carried since."""
        while self._gaps and self._gaps[-1].target.number > reference:
            self._gaps.pop()
        if self._break is not None and reference < self._break:
            self._break = None
        if not self._gaps and self._break is None:
            self._contradictions = 0

    def _leads_back(self, loops: Sequence[Match]) -> bool:
        """A loop between two keyframes that are both adrift finds nothing."""
        return any(
            self._break is None
            or loop.edge.source.session_id != loop.edge.target.session_id
            or loop.edge.source.number < self._break
            for loop in loops
        )

    def _note_loop(self, loop: Match) -> None:
        if self._break is not None:
            self._mended = loop.edge.id, self._break
        self._last_loop = loop.edge.target.number
        self._gaps.clear()
        self._break = None
        self._contradictions = 0

    def _is_contradicted(self, verdict: Verdict, decision: Decision, predicted: KeyframeId | None) -> bool:
        """A match that the gate refuses counts only in a read-only map, where a look-alike can spoil nothing."""
        refused = {each.match for each in decision.rejections if each.reason == "gate"}
        if any(match.edge.source not in refused for match in verdict.matches):
            return False
        return predicted is not None or (bool(refused) and self._read_only)

    def _note_view_without_loop(self, is_contradicted: bool) -> None:
        if self.is_adrift or (is_contradicted and self._gaps):
            self._contradictions += 1
            return
        self._views_since_gap += 1
        if self._views_since_gap >= GAP_MEMORY:
            self._gaps.clear()
            self._contradictions = 0
