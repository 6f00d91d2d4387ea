"""A loop constraint as the graph holds it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.drift import MIN_SIGMA_METRES
from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose, adjoint, between, distance, make_pose
from loop_closure_ros.graph.edges import Edge
from loop_closure_ros.graph.route import Route, odometry_of
from loop_closure_ros.graph.stacks import carried
from loop_closure_ros.records.loops import UNMEASURED, Kind, LoopConstraint

MIN_VARIANCE = (MIN_SIGMA_METRES / 10) ** 2
MIN_BASELINE = 0.2  # Metres. A bearing pins the position no better than it would from this far.
CORRELATION = 0.5  # Share of a loop's variance that it has in common with its neighbours.


class State(Enum):
    HELD = auto()  # Not in the graph, or not yet.
    ACCEPTED = auto()
    RETRACTED = auto()


@dataclass(eq=False)
class Group:
    """Loops that are near each other at both ends, and agree."""

    support: int = 0
    accepted: int = 0
    heard: int = 0  # The support with which it last forced a review.


@dataclass(eq=False)
class Loop:
    constraint: LoopConstraint
    source: Route  # The match's.
    target: Route  # The query's.
    claimed: Array  # Its covariance, made usable.
    arrival: int  # How many keyframes the graph had seen.
    state: State = State.HELD
    group: Group = field(default_factory=Group)
    neighbours: int = 0
    proven: bool = False  # It has been accepted before.
    obeyed: bool = False  # The poses have been fitted to it.
    doubt: str = ""  # Why the whole graph refuses it; empty until that has been asked.

    @cached_property
    def match(self) -> int:
        return self.constraint.match.id.number

    @cached_property
    def query(self) -> int:
        return self.constraint.query.id.number

    @property
    def metric(self) -> bool:
        return self.constraint.kind is Kind.METRIC

    @property
    def covariance(self) -> Array:
        return self.target.model.loop_inflation * self.claimed

    @property
    def in_one_frame(self) -> bool:
        return self.source.root is self.target.root

    @property
    def ends(self) -> tuple[tuple[Route, int], tuple[Route, int]]:
        return (self.source, self.match), (self.target, self.query)

    def measured(self) -> tuple[Pose, Array]:
        """T_match_query and its covariance. A bearing becomes a position that is free along the line of sight."""
        constraint = self.constraint
        if self.metric:
            return constraint.T_match_query, self.covariance
        T_match_lens, T_query_lens = (
            make_pose(IDENTITY[:3, :3], end.T_body_camera[:3, 3]) for end in (constraint.match, constraint.query)
        )
        T_lens_lens = between(self.source.pose(self.match) @ T_match_lens, self.target.pose(self.query) @ T_query_lens)
        baseline = max(distance(T_lens_lens), MIN_BASELINE, self._step_length())
        rotation, bearing = constraint.T_match_query[:3, :3], constraint.T_match_query[:3, 3]
        T_lens_query = between(T_query_lens, IDENTITY)
        jacobian = adjoint(T_query_lens) * np.repeat([baseline, 1], 3)
        return T_match_lens @ make_pose(rotation, baseline * bearing) @ T_lens_query, carried(jacobian, self.covariance)

    def weighted(self) -> tuple[Pose, Array]:
        """As `measured`, widened so that neighbours, which share features and odometry, do not count as independent."""
        motion, covariance = self.measured()
        return motion, covariance * (1 + CORRELATION * self.neighbours)

    def edge(self) -> Edge:
        constraint = self.constraint
        return Edge(constraint.match.id, constraint.query.id, constraint.kind.value, *self.weighted(), constraint.id)

    def _step_length(self) -> float:
        index = max(self.target.index(self.query) - 1, 0)
        return distance(between(odometry_of(self.target.keyframes[index]), odometry_of(self.constraint.query)))


def usable_covariance(constraint: LoopConstraint) -> Array:
    """The constraint's covariance, positive definite and wide where nothing is measured. Refuses what is no pose."""
    pose, covariance = constraint.T_match_query, constraint.covariance
    if not (np.isfinite(pose).all() and np.isfinite(covariance).all()):
        raise InputError(f"the loop {constraint.id} has a pose or covariance that is not finite")
    if constraint.query.id == constraint.match.id:
        raise InputError(f"the loop {constraint.id} joins a keyframe to itself")
    covariance = (covariance + covariance.T) / 2
    if constraint.kind is Kind.DIRECTION:
        sight = pose[:3, :3].T @ pose[:3, 3]
        covariance[:3, :3] += UNMEASURED * (np.outer(sight, sight) if sight.any() else np.eye(3))
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] < -1e-6 * variances[-1] or variances[-1] <= 0:
        raise InputError(f"the loop {constraint.id} has a covariance that is zero or negative")
    return axes * np.clip(variances, MIN_VARIANCE, UNMEASURED / 100) @ axes.T
