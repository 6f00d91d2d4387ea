"""The factors that hold an aligned map on its floor plan: edges from the origin to the surveyed places' keyframes."""

from collections.abc import Iterable

import numpy as np

from loop_closure_ros.geometry.poses import inverse, propagated
from loop_closure_ros.geometry.similarity import adjoint, fused
from loop_closure_ros.records.edges import Edge, EdgeKind
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.places import NamedPlace

ORIGIN = KeyframeId("", -1, 0)  # The node that stands for a fixed map, or for the floor plan.
# Along the plan's axes. It gives x and y. Height and tilt stay roughly as they were, and heading and scale are free.
SURVEY_SIGMAS = np.array([0.02, 0.02, 0.5, 0.02, 0.02, 0.3, 0.1])


def survey_edges(places: Iterable[NamedPlace]) -> list[Edge]:
    """One for each keyframe that holds a surveyed place."""
    edges: dict[KeyframeId, Edge] = {}
    for place in places:
        if place.T_world_place is None:
            continue
        T_world_body = place.T_world_place @ inverse(place.T_body_place)
        T_body_upright = place.T_body_place.copy()  # At the place, with the plan's axes.
        T_body_upright[:3, :3] = T_world_body[:3, :3].T
        covariance = propagated(adjoint(T_body_upright), np.diag(SURVEY_SIGMAS**2))
        other = edges.get(place.keyframe)
        if other is not None:
            T_world_body, covariance = fused(T_world_body, covariance, other.S_source_target, other.covariance)
        edges[place.keyframe] = Edge(ORIGIN, place.keyframe, EdgeKind.SURVEY, T_world_body, covariance)
    return list(edges.values())
