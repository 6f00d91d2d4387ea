"""Finding a lost robot from a single keyframe."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from loop_closure_ros.consistency.evidence import is_decisive
from loop_closure_ros.consistency.judge import RIVAL_SHARE
from loop_closure_ros.features.correspondences import prematch
from loop_closure_ros.geometry.poses import UNMEASURED, Array, Pose, between, distance, make_pose
from loop_closure_ros.localisation.hints import distances_outside
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions, map_poses
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.keyframes import KeyframeId, SessionId, View
from loop_closure_ros.records.localisation import Localisation, Region
from loop_closure_ros.records.loops import Candidate, Kind, Match, SetupErrors
from loop_closure_ros.verification.pair import verify_pair

CANDIDATES = 5
RIVAL_METRES = 1.0  # Further apart than the errors of two loops and the map between them.


class Index(Protocol):
    """What relocalisation needs of an index, of the usual features or of the fallback."""

    keyframes: list[KeyframeId]

    def similarities(self, description: Array, searchable: Array) -> Array: ...

    def view(self, keyframe: KeyframeId, number: int) -> View | None: ...


class Placed(NamedTuple):
    poses: dict[KeyframeId, Pose]
    frames: dict[SessionId, int]


class Placement:
    """Where a map's keyframes are. That takes the whole map to work out, so it is kept until the map changes."""

    def __init__(self, map_file: MapFile) -> None:
        self.map = map_file
        self._placed = Placed({}, {})
        self._revision: int | None = None

    def current(self) -> Placed:
        if self._revision != self.map.revision:
            self._placed = Placed(map_poses(self.map), frames_of_sessions(self.map))
            self._revision = self.map.revision
        return self._placed


def relocalise(
    queries: Sequence[View],
    descriptions: Sequence[Array],
    index: Index,
    placement: Placement,
    limits: VerificationParameters,
    near: Region | None = None,
) -> Localisation | None:
    """Verify each of the most similar keyframes by itself, for each view. None if none is decisive."""
    placed, frames = placement.current()
    searchable = _places_to_try(queries[0].pose.id, index.keyframes, placed, frames)
    if near is not None:
        searchable &= distances_outside(near, index.keyframes, placed) <= 0

    found = []
    for query, description in zip(queries, descriptions, strict=True):
        similarity = np.where(searchable, index.similarities(description, searchable), 0)
        for candidate in _candidates(similarity, index, placement.map):
            match = verify_pair(query, candidate, prematch(query, candidate.view), SetupErrors(), limits)
            if isinstance(match, Match) and is_decisive(match, limits):
                found.append(_localisation(match, placed[candidate.view.pose.id]))
    return _best(found, frames) if found else None


def _candidates(similarity: Array, index: Index, map_file: MapFile) -> Iterator[Candidate]:
    """Every view of the most similar keyframes."""
    for slot in np.argsort(-similarity, kind="stable")[:CANDIDATES]:
        for pose in map_file.view_poses(index.keyframes[slot]) if similarity[slot] > 0 else ():
            view = index.view(*pose.view_id)
            if view is not None:
                yield Candidate(view, float(similarity[slot]))


def _places_to_try(
    query: KeyframeId,
    keyframes: Sequence[KeyframeId],
    placed: Mapping[KeyframeId, Pose],
    frames: Mapping[SessionId, int],
) -> Array:
    """Every other keyframe that has a pose, except those that are adrift with the robot: they know no more than it."""
    adrift = frames.get(query.session_id) or -1
    return np.array(
        [k != query and k in placed and frames.get(k.session_id, adrift) != adrift for k in keyframes], bool
    )


def _best(found: Sequence[Localisation], frames: Mapping[SessionId, int]) -> Localisation | None:
    """A full pose wins, then the map's frame, then the most inliers. None if a rival puts the robot elsewhere."""

    def frame(each: Localisation) -> int:
        return frames[each.loop.match.id.session_id]

    def is_rival(other: Localisation) -> bool:
        apart = distance(between(best.T_map_body, other.T_map_body))
        alike = other.match.evidence.score >= RIVAL_SHARE * best.match.evidence.score
        return alike and frame(other) == frame(best) and other.loop.kind is Kind.METRIC and apart > RIVAL_METRES

    best = max(found, key=lambda each: (each.loop.kind is Kind.METRIC, -frame(each), each.loop.inliers))
    return None if any(map(is_rival, found)) else best


def _localisation(match: Match, T_map_match: Pose) -> Localisation:
    loop = match.constraint
    if loop.kind is Kind.METRIC:
        return Localisation(T_map_match @ loop.T_match_query, loop.covariance, match)
    covariance = UNMEASURED * np.eye(6)
    covariance[3:, 3:] = loop.covariance[3:, 3:]
    return Localisation(T_map_match @ make_pose(loop.T_match_query[:3, :3], (0, 0, 0)), covariance, match)
