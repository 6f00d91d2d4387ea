"""Corrected poses for the frames between keyframes."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.geometry.drift import TURNING_RADIUS
from loop_closure_ros.geometry.poses import Array, Pose, inverse
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose


def session_trajectory(
    frames: tuple[list[int], Array] | None,
    keyframes: Sequence[KeyframePose],
    corrected: Callable[[KeyframeId], Pose | None],
) -> tuple[list[int], list[Pose]]:
    """Stamps and T_map_body of the `frames`, given as stamps and T_odom_body, or else of the keyframes."""
    placed = [(keyframe, pose) for keyframe in keyframes if (pose := corrected(keyframe.id)) is not None]
    if frames is None:
        return [keyframe.stamp for keyframe, _ in placed], [pose for _, pose in placed]
    stamps, poses = frames
    corrections = {
        each.stamp: pose @ inverse(each.T_odom_body) for each, pose in placed if each.T_odom_body is not None
    }
    if corrections:
        poses = _blended(np.array(stamps), poses, np.array(list(corrections)), np.array(list(corrections.values())))
    return stamps, list(poses)


def _blended(stamps: Array, odometry: Array, keyframe_stamps: Array, corrections: Array) -> Array:
    """T_map_body (N, 4, 4) for one session's frames, from T_map_odom at its keyframes.

    A step's correction is spread over its frames by how far the odometry moved in each, so none falls on a rest.
    Where the correction outweighs the step, the odometry says little, and the frames are placed by their time.
    """
    turns = Rotation.from_matrix(odometry[:, :3, :3])
    moved = np.linalg.norm(np.diff(odometry[:, :3, 3], axis=0), axis=1) + 1e-9
    if len(moved):
        moved += TURNING_RADIUS * (turns[:-1].inv() * turns[1:]).magnitude()
    way = np.append(0, moved.cumsum())
    keyframe_way = np.interp(keyframe_stamps - stamps[0], stamps - stamps[0], way)

    after = np.searchsorted(keyframe_stamps, stamps, side="right")
    before = np.maximum(after - 1, 0)
    after = np.minimum(after, len(keyframe_stamps) - 1)
    share = np.clip((way - keyframe_way[before]) / np.maximum(keyframe_way[after] - keyframe_way[before], 1e-12), 0, 1)
    poses = _interpolated(corrections[before] @ odometry, corrections[after] @ odometry, share)

    at_keyframes = odometry[np.searchsorted(stamps, keyframe_stamps).clip(max=len(stamps) - 1)]
    start = (corrections @ at_keyframes)[before]
    end = (corrections @ at_keyframes)[after]
    step = ((end - start)[:, :3, 3] ** 2).sum(axis=1)
    slip = ((end - corrections[before] @ at_keyframes[after])[:, :3, 3] ** 2).sum(axis=1)
    elapsed = (stamps - keyframe_stamps[before]) / np.maximum(keyframe_stamps[after] - keyframe_stamps[before], 1)
    return _interpolated(poses, _interpolated(start, end, elapsed.clip(0, 1)), slip / (slip + step + 1e-18))


def _interpolated(start: Array, end: Array, shares: Array) -> Array:
    turns = Rotation.from_matrix(end[:, :3, :3] @ start[:, :3, :3].swapaxes(1, 2)).as_rotvec()
    poses = start.copy()
    poses[:, :3, :3] = Rotation.from_rotvec(shares[:, None] * turns).as_matrix() @ start[:, :3, :3]
    poses[:, :3, 3] += shares[:, None] * (end - start)[:, :3, 3]
    return poses
