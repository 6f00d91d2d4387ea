"""Finding a lost robot from a single keyframe."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, make_pose
from loop_closure_ros.maps.placement import Route
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import KeyframeId, View
from loop_closure_ros.records.localisation import Localisation
from loop_closure_ros.records.loops import UNMEASURED, Candidate, Kind, LoopCandidates, LoopConstraint

CANDIDATES = 5


def places_to_try(
    query: KeyframeId, keyframes: Sequence[KeyframeId], placed: Mapping[KeyframeId, Pose], frames: Mapping[Route, int]
) -> Array:
    """Every other keyframe that has a pose, except those that are adrift with the robot: they know no more than it."""
    adrift = frames.get(query.route) or -1
    return np.array([k != query and k in placed and frames.get(k.route, adrift) != adrift for k in keyframes], bool)


def localise(
    config: Config,
    query: View,
    candidates: Iterable[Candidate],
    placed: Mapping[KeyframeId, Pose],
    frames: Mapping[Route, int],
) -> Localisation | None:
    """Verify each candidate by itself. A full pose wins, then the oldest frame, then the most inliers."""
    from loop_closure_ros.verification.stage import VerificationStage  # The place node needs it for nothing else.

    verification = VerificationStage(config)
    loops = [loop for one in candidates for loop in verification.verify(LoopCandidates(query, (), (one,))).loops]
    if not loops:
        return None
    best = max(loops, key=lambda loop: (loop.kind is Kind.METRIC, -frames[loop.match.id.route], loop.inliers))
    return _localisation(best, placed[best.match.id])


def _localisation(loop: LoopConstraint, T_map_match: Pose) -> Localisation:
    if loop.kind is Kind.METRIC:
        return Localisation(T_map_match @ loop.T_match_query, loop.covariance, loop)
    covariance = UNMEASURED * np.eye(6)
    covariance[3:, 3:] = loop.covariance[3:, 3:]
    return Localisation(T_map_match @ make_pose(loop.T_match_query[:3, :3], (0, 0, 0)), covariance, loop)
