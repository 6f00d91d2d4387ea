"""A map's contents as files that other tools read."""

from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.graph.g2o import write_g2o
from loop_closure_ros.map_tools.exports.colmap import write_colmap
from loop_closure_ros.map_tools.exports.layout import Layout
from loop_closure_ros.map_tools.exports.occupancy import write_occupancy
from loop_closure_ros.map_tools.exports.points import write_points
from loop_closure_ros.map_tools.exports.tables import write_places, write_poses, write_views
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.progress import progress, working
from loop_closure_ros.occupancy.mapping import check_grid
from loop_closure_ros.outputs.ownership import check_folder, replacing_outputs
from loop_closure_ros.outputs.tables import write_keyframes, write_loops
from loop_closure_ros.parameters.grid import GridParameters
from loop_closure_ros.recordings.files.trajectories import write_trajectory

FILES = ("keyframes.csv", "loops.csv", "poses.csv", "trajectory.txt", "graph.g2o", "points.ply")


def export_map(
    map_file: MapFile, folder: Path, grid: GridParameters, images: bool = False, colmap: bool = False
) -> None:
    """The poses are those that localisation uses. A file that would be empty of poses or points is left out."""
    if (folder / "summary.json").exists():
        raise InputError(f"{folder} holds the results of a run, which would be overwritten; choose another folder")
    check_grid(grid)
    check_folder(folder, FILES)
    with map_file.atomically(), replacing_outputs(folder) as new:
        with working("placing the keyframes"):
            layout = Layout.of(map_file)
        loops = map_file.loops()
        write_keyframes(new / "keyframes.csv", map_file.poses())
        write_loops(new / "loops.csv", (loop for loop, _ in loops), {loop.id: why for loop, why in loops if why})
        if layout.placed:
            _write_geometry(new, layout)
            write_occupancy(new / "map.yaml", layout, grid)
        if colmap:
            write_colmap(new / "sparse", layout)
        if images or colmap:
            _write_images(new / "images", layout)


def _write_geometry(folder: Path, layout: Layout) -> None:
    stamps = [pose.stamp for pose in layout.by_time]
    write_trajectory(folder / "trajectory.txt", stamps, [layout.placed[pose.id] for pose in layout.by_time])
    write_g2o(folder / "graph.g2o", layout.graph, layout.placed)
    write_poses(folder / "poses.csv", layout)
    write_views(folder / "views.csv", layout)
    write_places(folder / "places.csv", layout)
    write_points(folder / "points.ply", layout)


def _write_images(folder: Path, layout: Layout) -> None:
    folder.mkdir()
    for view, name in progress(layout.image_names.items(), "images"):
        (folder / name).write_bytes(layout.map.jpeg(*view))
