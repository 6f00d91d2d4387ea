"""The features whose range is well known, as points in the map's frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.map_tools.exports.layout import Layout
from loop_closure_ros.maps.progress import progress
from loop_closure_ros.maps.views import view_with_depths
from loop_closure_ros.records.keyframes import ViewId

MAX_RANGE_ERROR = 0.05  # As a share of the range.
PLY_HEADER = (
    "ply\nformat binary_little_endian 1.0\nelement vertex {:012d}\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
)


class Points(NamedTuple):
    pixels: Array  # (N, 2).
    positions: Array  # (N, 3).


def points_of(view_id: ViewId, layout: Layout) -> Points:
    keyframe = view_id.keyframe
    view = view_with_depths(layout.map, *view_id)
    if view.camera is None or view.features.inverse_depths is None:
        return Points(np.empty((0, 2)), np.empty((0, 3)))
    inverse_depths, sigmas = view.features.inverse_depths.T
    sure = sigmas < MAX_RANGE_ERROR * inverse_depths
    pixels = view.features.pixels[sure]
    in_camera = view.camera.rays(pixels) * layout.graph.scale(keyframe) / inverse_depths[sure, None]
    valid = np.isfinite(in_camera[:, 0])
    T_map_camera = layout.placed[keyframe] @ view.pose.T_body_camera
    return Points(pixels[valid], in_camera[valid] @ T_map_camera[:3, :3].T + T_map_camera[:3, 3])


def write_points(path: Path, layout: Layout) -> None:
    """As a PLY file, unless there are none."""
    count = 0
    with path.open("wb") as file:
        file.write(PLY_HEADER.format(0).encode())
        for view in progress(layout.views, "points"):
            positions = points_of(view.view_id, layout).positions
            file.write(positions.astype("<f4").tobytes())
            count += len(positions)
        file.seek(0)
        file.write(PLY_HEADER.format(count).encode())
    if not count:
        path.unlink()
