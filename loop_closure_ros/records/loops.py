"""Loops: proposed, judged and published."""

from dataclasses import dataclass
from enum import Enum

from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, View


class Kind(Enum):
    METRIC = "metric"  # A full pose.
    DIRECTION = "direction"  # Rotation and bearing, no scale.
    PLACE = "place"  # No pose.


@dataclass(frozen=True)
class LoopConstraint:
    """Two keyframes that see one place.

    `T_match_query` joins their body frames. Its `covariance` is in ROS order and perturbs it on the right.
    For a `direction` loop the translation is the unit vector from the match's camera centre to the query's, in the
    match's body axes, or zero where the two cannot be told apart. A `place` loop holds the identity. Whatever is
    not measured has the variance UNMEASURED.
    """

    query: KeyframePose
    match: KeyframePose
    kind: Kind
    T_match_query: Pose
    covariance: Array
    inliers: int
    score: float

    @property
    def id(self) -> str:
        return f"{self.query.id}:{self.match.id}"


UNMEASURED = 1e6


@dataclass(frozen=True)
class Prior:
    """Where odometry and earlier loops put the query, and how much motion that rests on."""

    T_match_query: Pose
    travelled: float
    turned: float  # Radians.


@dataclass(frozen=True)
class Candidate:
    view: View
    neighbours: tuple[View, ...]  # Of the same session, to triangulate against.
    similarity: float
    prior: Prior | None = None


@dataclass(frozen=True)
class Rejection:
    match: KeyframeId
    reason: str


@dataclass(frozen=True)
class Verdict:
    """What verification made of one keyframe's candidates."""

    query: KeyframeId
    matches: tuple[LoopConstraint, ...] = ()  # Passed geometry, whether confirmed yet or not.
    loops: tuple[LoopConstraint, ...] = ()  # Confirmed now, so to be published; may include earlier keyframes' matches.
    rejections: tuple[Rejection, ...] = ()


@dataclass(frozen=True)
class LoopCandidates:
    """Everything that verification needs to judge one keyframe."""

    query: View
    neighbours: tuple[View, ...] = ()  # The query's predecessors.
    candidates: tuple[Candidate, ...] = ()  # In the order in which to try them.
    recent: tuple[Verdict, ...] = ()  # On the session's preceding keyframes, oldest first.


@dataclass(frozen=True)
class Retraction:
    constraint_id: str
    reason: str
