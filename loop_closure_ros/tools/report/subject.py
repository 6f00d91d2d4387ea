"""What a page is about. A run and a stored map are described in the same terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from loop_closure_ros.geometry.poses import Array, Pose, angle, between, distance, inverse
from loop_closure_ros.records.edges import StepKind
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, SessionId, ViewId
from loop_closure_ros.records.loops import FailedTest, Kind, LoopConstraint
from loop_closure_ros.records.places import NamedPlace


class ImagePair(NamedTuple):
    query: ViewId
    match: ViewId
    inliers: Array | None = None  # As `pictures.drawn_inliers` gives them.


class Attempt(NamedTuple):
    """A candidate, and what became of it when its keyframe was judged."""

    pair: ImagePair
    similarity: float
    outcome: str  # A rejection's reason, or another key of `wording.OUTCOMES`.
    test: FailedTest | None = None


class Offset(NamedTuple):
    """How far two poses are apart. None where a loop does not measure it."""

    length: float | None = None
    radians: float | None = None


@dataclass(frozen=True)
class ShownLoop:
    constraint: LoopConstraint
    pair: ImagePair
    retraction: str | None
    T_predicted: Pose | None  # `T_match_query`, as it was believed to be without this loop.

    def offset_from(self, T_match_query: Pose | None) -> Offset:
        kind = self.constraint.kind
        if T_match_query is None or kind is Kind.PLACE:
            return Offset()
        error = between(T_match_query, self.constraint.T_match_query)
        return Offset(distance(error) if kind is Kind.METRIC else None, angle(error))


@dataclass
class Subject:
    title: str
    keyframes: Sequence[KeyframePose]
    corrected: Mapping[KeyframeId, Pose]  # `T_map_body`.
    parts: Mapping[SessionId, int]  # Sessions with one number share a frame. That of the map's frame is 0.
    steps: Mapping[KeyframeId, StepKind]  # The step that leads to each keyframe.
    metric: bool  # Whether lengths are in metres.
    loops: Sequence[ShownLoop]
    places: Sequence[NamedPlace] = ()
    attempts: Sequence[Attempt] = ()
    earlier: set[SessionId] = field(default_factory=set)  # What the map held before the run.

    @property
    def unit(self) -> str:
        return "m" if self.metric else "units"

    @cached_property
    def sessions(self) -> dict[SessionId, list[KeyframePose]]:
        sessions: dict[SessionId, list[KeyframePose]] = {}
        for pose in self.keyframes:
            sessions.setdefault(pose.id.session_id, []).append(pose)
        return sessions

    @cached_property
    def own_keyframes(self) -> list[KeyframePose]:
        return [pose for pose in self.keyframes if pose.id.session_id not in self.earlier]

    @cached_property
    def uncorrected(self) -> dict[KeyframeId, Pose]:
        """`T_map_body` by odometry alone. Each session starts where its corrected route does."""
        poses = {}
        T_map_odom: dict[SessionId, Pose] = {}
        for pose in self.own_keyframes:
            if pose.T_odom_body is None:
                continue
            if pose.id.session_id not in T_map_odom:
                T_map_body = self.corrected.get(pose.id, pose.T_odom_body)
                T_map_odom[pose.id.session_id] = T_map_body @ inverse(pose.T_odom_body)
            poses[pose.id] = T_map_odom[pose.id.session_id] @ pose.T_odom_body
        return poses

    @cached_property
    def residuals(self) -> dict[str, Offset]:
        """Each loop against the corrected poses, by its id."""
        return {loop.constraint.id: loop.offset_from(self._optimised(loop.constraint)) for loop in self.loops}

    @cached_property
    def worst_fitting(self) -> list[ShownLoop]:
        """The loops that stand and have a residual length, the largest first."""
        lengths = {key: residual.length for key, residual in self.residuals.items() if residual.length is not None}
        standing = [loop for loop in self.loops if loop.retraction is None and loop.constraint.id in lengths]
        return sorted(standing, key=lambda loop: -lengths[loop.constraint.id])

    def _optimised(self, loop: LoopConstraint) -> Pose | None:
        query, match = loop.query.id, loop.match.id
        if query not in self.corrected or match not in self.corrected:
            return None
        if self.parts.get(query.session_id) != self.parts.get(match.session_id):
            return None
        return between(self.corrected[match], self.corrected[query])
