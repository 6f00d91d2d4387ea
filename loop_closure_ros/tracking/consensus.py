"""One step as several cameras of a rig saw it: which of them are believed, and the edges that follow."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from loop_closure_ros.geometry.poses import mahalanobis
from loop_closure_ros.geometry.similarity import difference, fused
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.tracking.steps import AGREEMENT


class Testimony(NamedTuple):
    """One camera's edges for one step."""

    odometry: Edge | None = None
    tracking: Edge | None = None

    @classmethod
    def of(cls, edges: Sequence[Edge]) -> "Testimony":
        by_kind = {edge.kind: edge for edge in edges}
        return cls(by_kind.get(EdgeKind.ODOMETRY), by_kind.get(EdgeKind.TRACKING))

    @property
    def edges(self) -> list[Edge]:
        return [edge for edge in self if edge is not None]

    @property
    def measured(self) -> Edge | None:
        """The tracking edge, if it is a full motion that the images show."""
        edge = self.tracking
        if edge is not None and edge.has_position and edge.step in (StepKind.CONFIRMED, StepKind.CORRECTED):
            return edge
        return None


def consensus(testimonies: Sequence[Testimony]) -> Testimony:
    """The largest group of cameras that agree is fused. Odometry breaks a tie, as against a lorry that slides past."""
    measured = [each.measured for each in testimonies if each.measured is not None]
    if not measured:
        return min(testimonies, key=_uselessness)
    measured.sort(key=lambda edge: (edge.step is not StepKind.CONFIRMED, edge.covariance[:3, :3].trace()))
    group: list[Edge] = []
    for edge in measured:
        agreeing = [other for other in measured if other is edge or _agree(edge, other)]
        group = max(group, agreeing, key=len)
        if len(group) == len(measured):
            break

    S_source_target, covariance = group[0].S_source_target, group[0].covariance
    for edge in group[1:]:
        S_source_target, covariance = fused(S_source_target, covariance, edge.S_source_target, edge.covariance)
    speaker = group[-1] if group[-1].step is StepKind.CORRECTED else group[0]  # A vague camera confirms any slip.
    odometry = next(each.odometry for each in testimonies if each.tracking is speaker)
    return Testimony(odometry, replace(speaker, S_source_target=S_source_target, covariance=covariance))


def _agree(one: Edge, other: Edge) -> bool:
    error = difference(one.S_source_target, other.S_source_target)
    return mahalanobis(error, one.covariance + other.covariance) < AGREEMENT


def _uselessness(testimony: Testimony) -> tuple[bool, float]:
    """Only a camera with a clear view can show that the odometry is broken. Otherwise the surest rotation wins."""
    edge = testimony.edges[-1]
    shows_break = edge.kind is EdgeKind.ODOMETRY and edge.step is StepKind.BROKEN
    return not shows_break, edge.covariance[3:6, 3:6].trace()
