"""The edges of the pose graph, and changes to it."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import UNMEASURED, Array
from loop_closure_ros.geometry.similarity import reversed_, rigid
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose


class EdgeKind(Enum):
    ODOMETRY = "odometry"
    TRACKING = "tracking"
    LOOP = "loop"
    MERGED = "merged"  # What the edges of culled keyframes said about those that stay.
    SURVEY = "survey"  # From the floor plan's origin. It is no part of the network.


class StepKind(Enum):
    """What the images say about the step from one keyframe to the next."""

    CONFIRMED = "confirmed"  # They agree with the odometry, or there is none.
    CORRECTED = "corrected"  # Points known to stand still show another motion.
    UNVERIFIED = "unverified"  # The view is blank, blurred, blocked or turned too fast.
    BROKEN = "broken"  # Two rich views should overlap and share nothing, so the robot may have been carried.


class EdgeId(NamedTuple):
    source: KeyframeId
    target: KeyframeId
    kind: EdgeKind


@dataclass(frozen=True, slots=True)
class Edge:
    """A measured similarity transform between two body frames; see `geometry.similarity`.

    Each keyframe has its own unit of length, which for one camera drifts. The scale is the ratio of the two.
    """

    source: KeyframeId
    target: KeyframeId
    kind: EdgeKind
    S_source_target: Array
    covariance: Array  # 7 x 7.
    step: StepKind | None = None  # For odometry and tracking.

    @property
    def id(self) -> EdgeId:
        return EdgeId(self.source, self.target, self.kind)

    @property
    def has_position(self) -> bool:
        """False if only the rotation is measured."""
        return bool(self.covariance[0, 0] < UNMEASURED / 2)

    def reversed(self) -> "Edge":
        return Edge(self.target, self.source, self.kind, *reversed_(self.S_source_target, self.covariance), self.step)

    def rotation_only(self) -> "Edge":
        covariance = UNMEASURED * np.eye(7)
        covariance[3:6, 3:6] = self.covariance[3:6, 3:6]
        S_source_target = rigid(self.S_source_target)
        S_source_target[:3, 3] = 0
        return replace(self, S_source_target=S_source_target, covariance=covariance)


class Culled(NamedTuple):
    keyframe: KeyframeId
    anchor: KeyframeId  # From now on, the culled keyframe's pose follows this one's.


@dataclass(frozen=True)
class GraphChange:
    """Applied in this order. A keyframe or an edge that is there already is replaced."""

    keyframes: tuple[KeyframePose, ...] = ()
    edges: tuple[Edge, ...] = ()
    removed: tuple[EdgeId, ...] = ()
    culled: tuple[Culled, ...] = ()  # Each goes with its edges.
