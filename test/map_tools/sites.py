"""Small simulated maps, and ways to judge them."""

import csv
import shutil
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import inverse
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions, map_poses
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.simulation.recording import Scenario, simulate
from loop_closure_ros.simulation.routes import laps

CAMERA = Camera(320, 240, 225.0, 225.0, 159.5, 119.5)
LAP = 60
START = 1_700_000_000 * 10**9
DAY = 86_400 * 10**9
PAGE = 4096
FORMAT_1 = Path(__file__).parents[1] / "maps" / "format_1.db"
TRUTH = {}  # T_world_body by stamp, of every drive so far.


@cache
def drive(day, count, start=0.0, **options):
    route = laps(count, LAP, start=start)
    simulation = simulate(Scenario(route=route, camera=CAMERA, rate=4.0, start=START + day * DAY, **options), day)
    TRUTH.update(zip(simulation.stamps, simulation.truth, strict=True))
    return simulation


def mapped(path, simulation, *overrides):
    with Pipeline(load_config([], [f"map.path:={path}", "search.skip_recent:=15", *overrides])) as pipeline:
        pipeline.run(simulation.events())
    return pipeline


def command(*words):
    return main(["map", *map(str, words)])


def copied(path, folder):
    return Path(shutil.copy(path, folder / f"copy-of-{path.name}"))


def opened(path):
    return MapFile(path, read_only=True)


def poses_by_stamp(path):
    with opened(path) as stored:
        placed = map_poses(stored)
        return {pose.stamp: placed[pose.id] for pose in stored.poses()}


def frames(path):
    with opened(path) as stored:
        return list(frames_of_sessions(stored).values())


def shape_error(path):
    """RMS distance from the truth, after a rigid alignment."""
    poses = poses_by_stamp(path)
    found = np.array([pose[:3, 3] for pose in poses.values()])
    true = np.array([TRUTH[stamp][:3, 3] for stamp in poses])
    return Rotation.align_vectors(true - true.mean(axis=0), found - found.mean(axis=0))[1] / len(poses) ** 0.5


def in_first_frame(T_world_body):
    """The map's frame is that of the first drive's odometry."""
    first = drive(0, 0.6)
    return first.odometry[0] @ inverse(first.truth[0]) @ T_world_body


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def ask(path, query, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(query, values).fetchall()


def pages_of(path, name, kind):
    query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
    return [page for (page,) in ask(path, query, name, kind)]


def zero_page(path, page):
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))
