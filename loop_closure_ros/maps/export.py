"""A map's contents as files that other tools read."""

from pathlib import Path

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.graph.g2o import write_g2o
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import solved_graph
from loop_closure_ros.outputs.tables import write_keyframes, write_loops
from loop_closure_ros.recordings.files.trajectories import write_trajectory
from loop_closure_ros.records.keyframes import View

MAX_RANGE_ERROR = 0.05  # As a share of the range.
PLY_HEADER = (
    "ply\nformat binary_little_endian 1.0\nelement vertex {:012d}\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
)


def export_map(map_file: MapFile, folder: Path, images: bool = False) -> None:
    """The graph is solved afresh, so the result is whole even if the robot was switched off in mid-run."""
    keyframes, loops, graph = map_file.poses(), map_file.loops(), solved_graph(map_file)
    placed = graph.poses()
    folder.mkdir(parents=True, exist_ok=True)
    by_time = sorted((pose for pose in keyframes if pose.id in placed), key=lambda pose: pose.stamp)
    write_keyframes(folder / "keyframes.csv", keyframes)
    write_loops(folder / "loops.csv", (loop for loop, _ in loops), {loop.id: why for loop, why in loops if why})
    write_trajectory(folder / "trajectory.txt", [pose.stamp for pose in by_time], [placed[pose.id] for pose in by_time])
    write_g2o(folder / "graph.g2o", graph)
    with (folder / "points.ply").open("wb") as file:
        file.write(PLY_HEADER.format(0).encode())
        size = sum(file.write(_points(map_file.view(pose.id), placed[pose.id]).tobytes()) for pose in by_time)
        file.seek(0)
        file.write(PLY_HEADER.format(size // 12).encode())
    if images:
        (folder / "images").mkdir(exist_ok=True)
        for row, pose in enumerate(keyframes):
            (folder / "images" / f"{row:06d}.jpg").write_bytes(map_file.jpeg(pose.id))


def _points(view: View, T_map_body: Pose) -> Array:
    """The features whose range depth or stereo measured well, in the map's frame."""
    if view.camera is None or view.features.inverse_depths is None:
        return np.empty((0, 3))
    nearness, sigma = view.features.inverse_depths.T
    sure = sigma < MAX_RANGE_ERROR * nearness
    points = view.camera.rays(view.features.pixels[sure]) / nearness[sure, None]
    T_map_camera = T_map_body @ view.pose.T_body_camera
    return (points[np.isfinite(points[:, 0])] @ T_map_camera[:3, :3].T + T_map_camera[:3, 3]).astype("<f4")
