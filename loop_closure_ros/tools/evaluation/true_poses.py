"""Judging loops by the true poses of their frames."""

from collections.abc import Mapping, Sequence

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, angle, between, distance
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.tools.evaluation.detection import RECENT_FRAMES, LoopTruth
from loop_closure_ros.tools.evaluation.loops_file import LoopRow

MIN_RADIUS = 0.5  # Metres.
RADIUS_IN_STEPS = 3
REVISIT_ANGLE = np.radians(30)  # A frame revisits another if it is within the radius, and turned by no more than this.
NEAR_RADII = 3  # A loop between frames this close is not false, and a revisit has to come from further than this.
POSE_TOLERANCE = np.radians(10)  # Nor is a loop false whose rotation and bearing are right to within this.


def default_radius(poses: Mapping[int, Pose]) -> float:
    """Wide enough that a second pass has a keyframe in it: it follows the spacing of the keyframes."""
    steps = _steps(np.array(list(poses.values())))
    return max(MIN_RADIUS, RADIUS_IN_STEPS * float(np.median(steps))) if len(steps) else MIN_RADIUS


def truth_from_poses(poses: Mapping[int, Pose], radius: float) -> LoopTruth:
    """`poses` holds `T_world_body` by rising frame number."""
    frames = np.array(list(poses))
    matrices = np.array(list(poses.values()))
    positions = np.ascontiguousarray(matrices[:, :3, 3])
    rotations = matrices[:, :3, :3]
    path_length = np.concatenate([[0], np.cumsum(_steps(matrices))])
    old_by_frames = np.searchsorted(frames, frames - RECENT_FRAMES)
    old_by_path = np.searchsorted(path_length, path_length - NEAR_RADII * radius)
    old = np.minimum(old_by_frames, old_by_path)  # For each frame, how many lie far enough back to be revisited.

    def revisits(k: int) -> bool:
        offsets = positions[: old[k]] - positions[k]
        near = np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) <= radius**2)
        traces = np.einsum("nij,ij->n", rotations[near], rotations[k])  # Of the relative rotations.
        return bool((traces >= 1 + 2 * np.cos(REVISIT_ANGLE)).any())

    def is_right(loop: LoopRow) -> bool:
        true = between(poses[loop.match], poses[loop.query])
        if distance(true) <= NEAR_RADII * radius:
            return True
        if loop.T_match_query is None or angle(between(true, loop.T_match_query)) > POSE_TOLERANCE:
            return False
        scale = distance(true) if loop.kind is Kind.DIRECTION else 1
        error = np.linalg.norm(scale * loop.T_match_query[:3, 3] - true[:3, 3])
        return bool(error <= POSE_TOLERANCE * distance(true))

    return LoopTruth(frozenset(frame for k, frame in enumerate(poses) if revisits(k)), is_right)


def pose_figures(loops: Sequence[LoopRow], poses: Mapping[int, Pose]) -> dict[str, float]:
    """The median and worst errors of the metric loops."""
    errors = [
        between(between(poses[loop.match], poses[loop.query]), loop.T_match_query)
        for loop in loops
        if loop.kind is Kind.METRIC and loop.T_match_query is not None
    ]
    figures: dict[str, float] = {"metric": len(errors)}
    if errors:
        metres = [distance(error) for error in errors]
        degrees = np.degrees([angle(error) for error in errors])
        for unit, sizes in (("m", metres), ("deg", degrees)):
            figures |= {f"median_{unit}": float(np.median(sizes)), f"worst_{unit}": float(np.max(sizes))}
    return figures


def _steps(poses: Array) -> Array:
    return np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
