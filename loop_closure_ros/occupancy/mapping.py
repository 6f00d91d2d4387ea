"""Keeps the grid in step with a map: each keyframe is scanned once, and its scans move with its pose."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.occupancy.clouds import cloud_of
from loop_closure_ros.occupancy.grid import LogOddsGrid
from loop_closure_ros.occupancy.scans import Scan, scan_of
from loop_closure_ros.parameters.grid import GridParameters
from loop_closure_ros.records.keyframes import KeyframeId

MAX_SHIFT_CELLS = 0.25  # By which the far end of a scan may lag behind its keyframe's pose.


class _Drawn(NamedTuple):
    scans: list[Scan]
    T_map_body: Pose


def check_grid(parameters: GridParameters) -> None:
    if parameters.min_height >= parameters.max_height:
        raise ParameterError("parameter grid.min_height must be below grid.max_height")
    if parameters.min_range >= parameters.max_range:
        raise ParameterError("parameter grid.min_range must be below grid.max_range")


class GridMapper:
    """Call `place` for each keyframe that is `outdated`, at whatever pace, and then read `grid`."""

    def __init__(self, map_file: MapFile, parameters: GridParameters) -> None:
        self.map = map_file
        self.parameters = parameters
        self.grid = LogOddsGrid(parameters.resolution)
        self._drawn: dict[KeyframeId, _Drawn] = {}

    def outdated(self, poses: Mapping[KeyframeId, Pose]) -> list[KeyframeId]:
        """The keyframes that have gone, are new, or have moved."""
        gone = [keyframe for keyframe in self._drawn if keyframe not in poses]
        new = [keyframe for keyframe in poses if keyframe not in self._drawn]
        kept = [keyframe for keyframe, drawn in self._drawn.items() if drawn.scans and keyframe in poses]
        change = np.reshape([poses[each][:2] - self._drawn[each].T_map_body[:2] for each in kept], (-1, 2, 4))
        turn = np.abs(change[:, :, :3]).max(axis=(1, 2))
        shift = np.linalg.norm(change[:, :, 3], axis=1) + turn * self.parameters.max_range
        moved = np.flatnonzero(shift > MAX_SHIFT_CELLS * self.parameters.resolution)
        return gone + new + [kept[index] for index in moved]

    def place(self, keyframe: KeyframeId, T_map_body: Pose | None) -> None:
        """Without a pose, the keyframe leaves the grid."""
        drawn = self._drawn.pop(keyframe, None)
        if drawn is not None:
            for scan in drawn.scans:
                self.grid.remove(scan, drawn.T_map_body)
        if T_map_body is None or keyframe not in self.map:
            return
        if drawn is None:
            scans = self.map.unless_damaged(lambda each: self._scans(each, T_map_body), keyframe) or []
        else:
            scans = drawn.scans
        for scan in scans:
            self.grid.add(scan, T_map_body)
        self._drawn[keyframe] = _Drawn(scans, T_map_body)

    def _scans(self, keyframe: KeyframeId, T_map_body: Pose) -> list[Scan]:
        """Without odometry, nothing says which way is up."""
        scans = []
        for pose in self.map.view_poses(keyframe):
            if pose.T_odom_body is None or not self.map.has_range_images(pose.view_id):
                continue
            cloud = cloud_of(self.map.keyframe(*pose.view_id))
            if cloud is not None:
                scans.append(scan_of(cloud, T_map_body, pose.T_body_camera, self.parameters))
        return scans
