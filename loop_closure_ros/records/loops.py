"""Loops: proposed, judged and published."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from loop_closure_ros.geometry.poses import Array, Pose, angle, distance, isotropic
from loop_closure_ros.records.edges import Edge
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
        return constraint_id(self.query.id, self.match.id)


def constraint_id(query: KeyframeId, match: KeyframeId) -> str:
    return f"{query}:{match}"


@dataclass(frozen=True)
class Prior:
    """Where the shortest way through the graph puts the query, seen from a candidate."""

    S_match_query: Array  # A similarity transform, as in Edge.
    covariance: Array  # 7 x 7.
    travelled: float
    broken: bool = False  # The way crosses a broken step, so it cannot rule a match out.
    on_trial: bool = False  # The way rests on a join that is not screened yet, so it lends no evidence.


@dataclass(frozen=True)
class Candidate:
    view: View
    similarity: float
    prior: Prior | None = None
    continues: bool = False  # It lies where a run of loops leads.
    query_view: int = 0  # The camera whose new view is compared with it.


@dataclass(frozen=True)
class SetupErrors:
    """What the self-checks leave uncertain, as standard deviations. The defaults are those of a careful set-up."""

    mount_radians: float = 0.02
    mount_metres: float = 0.02
    focal_share: float = 0.015
    clock_seconds: float = 0.015

    def of_edge(self, T_a_b: Pose) -> Array:
        """The covariance that they add to one edge of the graph. Most of their effect is common to all edges."""
        return isotropic(self.mount_radians * distance(T_a_b) / 2, self.focal_share * angle(T_a_b) / 3)


@dataclass(frozen=True)
class LoopCandidates:
    """Everything that verification needs for one keyframe."""

    query: View
    candidates: tuple[Candidate, ...] = ()  # In the order in which to try them.
    setup: SetupErrors = SetupErrors()
    others: tuple[View, ...] = ()  # The query's views from a rig's other cameras.

    def query_of(self, candidate: Candidate) -> View:
        return next((view for view in self.others if view.pose.view == candidate.query_view), self.query)


class Evidence(NamedTuple):
    """What the images say for and against a match."""

    score: float  # Of the inliers: a log-likelihood ratio against a chance match.
    chance: float  # The score that another place could reach with features like these.
    shortfall: float  # Share of the needed coverage that is missing: points that should have matched and did not.
    overlap: float  # Share of all the query's features that lie among the inliers.


@dataclass(frozen=True)
class Match:
    """A candidate that fits the geometry of two views. It becomes a loop only if it is consistent with all else."""

    constraint: LoopConstraint  # As it would be published.
    edge: Edge  # For the gate and the graph. Without a pose, it says only that the cameras see one scene.
    evidence: Evidence
    scene_range: float  # Median distance to the matched points, in the match's unit; NaN if unknown.
    prior: Prior | None = None
    # (N, 4): each inlier in the match's image and in the query's. For the report; it is not sent between nodes.
    pixels: Array | None = field(default=None, compare=False)

    @property
    def has_pose(self) -> bool:
        """Whether the edge is a full pose, in whatever unit."""
        return self.scene_range > 0


@dataclass(frozen=True)
class FailedTest:
    """A measured value on the wrong side of its limit, which may be a least or a greatest value."""

    quantity: str  # In words, with its unit.
    measured: float
    limit: float


@dataclass(frozen=True)
class Rejection:
    match: KeyframeId
    reason: str
    # For the report; these are not sent between nodes.
    test: FailedTest | None = field(default=None, compare=False)
    pixels: Array | None = field(default=None, compare=False)  # As in Match.
    views: tuple[int, int] = field(default=(0, 0), compare=False)  # The query's and the match's, in a rig.


@dataclass(frozen=True)
class Verdict:
    """What verification made of one keyframe's candidates."""

    query: KeyframeId
    matches: tuple[Match, ...] = ()
    rejections: tuple[Rejection, ...] = ()


@dataclass(frozen=True)
class Retraction:
    constraint_id: str
    reason: str


@dataclass(frozen=True)
class Decision:
    """What became of a verdict's matches."""

    loops: tuple[Match, ...] = ()  # To be published now; they may include earlier keyframes' matches.
    retractions: tuple[Retraction, ...] = ()
    rejections: tuple[Rejection, ...] = ()
