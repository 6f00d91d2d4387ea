"""The absolute trajectory error (Sturm et al. 2012) against true poses, which may have other stamps."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array, Pose, interpolate
from loop_closure_ros.records.inputs import NANOSECONDS

Stamped = tuple[Sequence[int], Sequence[Pose] | Array]  # Rising stamps, and a pose for each.

SAME_MOMENT = NANOSECONDS // 1000
MAX_GAP = NANOSECONDS // 4  # The truth is not interpolated across a longer gap.


def poses_at(truth: Stamped, stamps: Sequence[int]) -> list[Pose | None]:
    """The true pose at each stamp, or None where the truth does not cover it."""
    known, poses = truth

    def pose_at(stamp: int, after: int) -> Pose | None:
        nearest = min((max(after - 1, 0), min(after, len(known) - 1)), key=lambda k: abs(known[k] - stamp))
        if abs(known[nearest] - stamp) <= SAME_MOMENT:
            return poses[nearest]
        if not 0 < after < len(known):
            return None
        gap = known[after] - known[after - 1]
        if gap > MAX_GAP:
            return None
        return interpolate(poses[after - 1], poses[after], (stamp - known[after - 1]) / gap)

    return list(map(pose_at, stamps, np.searchsorted(known, stamps).tolist()))


def position_rmse(estimated: Array, true: Array) -> float:
    """Root-mean-square distance between two sets of positions (N, 3), after the best rigid alignment (Kabsch 1976)."""
    estimated = estimated - estimated.mean(axis=0)
    true = true - true.mean(axis=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Optimal rotation")  # For a straight route any of them gives the same error.
        rotation = Rotation.align_vectors(true, estimated)[0]
    return float(np.sqrt(np.mean(np.sum((rotation.apply(estimated) - true) ** 2, axis=1))))


def trajectory_error(estimate: Stamped, truth: Stamped) -> float:
    """The absolute trajectory error in metres, over the poses that the truth covers."""
    stamps, poses = estimate
    pairs = [(a[:3, 3], b[:3, 3]) for a, b in zip(poses, poses_at(truth, stamps), strict=True) if b is not None]
    if not pairs:
        raise InputError("the true poses cover none of the trajectory's stamps")
    return position_rmse(*np.swapaxes(pairs, 0, 1))
