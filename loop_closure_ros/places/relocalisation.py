"""Finding a lost robot from a single keyframe."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from loop_closure_ros.consistency.evidence import is_decisive
from loop_closure_ros.consistency.judge import RIVAL_SHARE
from loop_closure_ros.geometry.poses import UNMEASURED, Array, Pose, between, distance, make_pose
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.keyframes import KeyframeId, SessionId, View
from loop_closure_ros.records.localisation import Localisation
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, Match

CANDIDATES = 5
RIVAL_METRES = 1.0  # Further apart than the errors of two loops and the map between them.


def places_to_try(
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


def localise(
    limits: VerificationParameters,
    query: View,
    candidates: Iterable[Candidate],
    placed: Mapping[KeyframeId, Pose],
    frames: Mapping[SessionId, int],
) -> Localisation | None:
    """Verify each candidate by itself. A full pose wins, then the map's frame, then the most inliers.

    Nothing is found if a rival puts the robot elsewhere.
    """
    from loop_closure_ros.verification.stage import VerificationStage  # The place node needs it for nothing else.

    def frame(found: Localisation) -> int:
        return frames[found.loop.match.id.session_id]

    def is_rival(other: Localisation) -> bool:
        apart = distance(between(best.T_map_body, other.T_map_body))
        alike = other.match.evidence.score >= RIVAL_SHARE * best.match.evidence.score
        return alike and frame(other) == frame(best) and other.loop.kind is Kind.METRIC and apart > RIVAL_METRES

    verification = VerificationStage(limits)
    matches = (match for one in candidates for match in verification.verify(LoopCandidates(query, (one,))).matches)
    found = [_localisation(match, placed[match.edge.source]) for match in matches if is_decisive(match, limits)]
    if not found:
        return None
    best = max(found, key=lambda each: (each.loop.kind is Kind.METRIC, -frame(each), each.loop.inliers))
    return None if any(map(is_rival, found)) else best


def _localisation(match: Match, T_map_match: Pose) -> Localisation:
    loop = match.constraint
    if loop.kind is Kind.METRIC:
        return Localisation(T_map_match @ loop.T_match_query, loop.covariance, match)
    covariance = UNMEASURED * np.eye(6)
    covariance[3:, 3:] = loop.covariance[3:, 3:]
    return Localisation(T_map_match @ make_pose(loop.T_match_query[:3, :3], (0, 0, 0)), covariance, match)
