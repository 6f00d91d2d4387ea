"""Trajectory files: TUM, KITTI, EuRoC and exported ROS topics are read, TUM is written."""

import math
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import QUATERNION_NORM_TOLERANCE, Array, Pose, from_row, to_row
from loop_closure_ros.recordings.files.echoed_poses import echoed_rows, is_echo
from loop_closure_ros.recordings.files.matrices import rigid
from loop_closure_ros.recordings.files.pose_tables import KITTI_WIDTH, PoseRow, is_kitti, pose_rows, row_values
from loop_closure_ros.recordings.files.tables import Table, line_fault, read_table
from loop_closure_ros.records.inputs import NANOSECONDS

MAX_POSES = 4_000_000  # Over five hours at 200 Hz. Reading them takes about 1 GB.
BLOCK_ROWS = 65536  # Converted at once, so that the temporary arrays stay small.


class Trajectory(NamedTuple):
    stamps: list[int] | None  # Rising. KITTI files have none: their rows belong to the images in turn.
    poses: Array  # (N, 4, 4).


def read_trajectory(path: Path | str) -> Trajectory:
    return read_odometry(Path(path))[0]


def read_odometry(path: Path) -> tuple[Trajectory, str]:
    """The trajectory, and the frame that it moves if the file names one."""
    if is_echo(path):
        return _collected(path, echoed_rows(path))
    table = read_table(path, MAX_POSES)
    if is_kitti(table):
        return Trajectory(None, _matrix_poses(table)), ""
    return _collected(path, pose_rows(table))


def write_trajectory(path: Path | str, stamps: Iterable[int], poses: Iterable[Pose]) -> None:
    stack = np.array(list(poses))
    with Path(path).open("w", encoding="utf-8") as file:
        file.write("# timestamp tx ty tz qx qy qz qw\n")
        for stamp, row in zip(stamps, to_row(stack) if len(stack) else (), strict=True):
            file.write(" ".join([seconds_text(stamp), *(f"{value:.9f}" for value in row)]) + "\n")


def seconds_text(stamp: int) -> str:
    """A stamp in seconds, with every digit that a float would lose."""
    seconds, nanoseconds = divmod(abs(int(stamp)), NANOSECONDS)
    sign = "-" if stamp < 0 else ""
    return f"{sign}{seconds}.{nanoseconds:09d}"


def _collected(path: Path, rows: Iterable[PoseRow]) -> tuple[Trajectory, str]:
    """The rows are kept as packed numbers, which take a tenth of the memory of Python's objects."""
    stamps = array("q")
    values = array("d")
    body_frame = ""
    for row in rows:
        if stamps and row.body_frame != body_frame:
            cause = f"the pose is of '{row.body_frame}', and those before it of '{body_frame}'; keep one frame's poses"
            raise line_fault(path, row.line, cause)
        if len(stamps) == MAX_POSES:
            raise InputError(f"{path} has too many poses; the limit is {MAX_POSES}")
        _check_pose(path, row)
        body_frame = row.body_frame
        stamps.append(row.stamp)
        values.extend(row.values)
    if not stamps:
        raise InputError(f"{path} holds no whole message")
    order = np.argsort(stamps, kind="stable")
    poses = _quaternion_poses(np.frombuffer(values).reshape(-1, 7), order)
    del values
    return Trajectory(np.frombuffer(stamps, np.int64)[order].tolist(), poses), body_frame


def _check_pose(path: Path, row: PoseRow) -> None:
    """`from_row` is too slow for every row, so it only words the fault."""
    if all(map(math.isfinite, row.values)) and abs(math.hypot(*row.values[3:]) - 1) <= QUATERNION_NORM_TOLERANCE:
        return
    try:
        from_row(row.values)
    except InputError as error:
        raise line_fault(path, row.line, error) from error


def _quaternion_poses(values: Array, order: Array) -> Array:
    poses = np.tile(np.eye(4), (len(values), 1, 1))
    for start in range(0, len(values), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        rows = values[order[block]]
        poses[block, :3, :3] = Rotation.from_quat(rows[:, 3:]).as_matrix()
        poses[block, :3, 3] = rows[:, :3]
    return poses


def _matrix_poses(table: Table) -> Array:
    poses = bytearray()
    for row in table.rows():
        values = row_values(table, row, list(range(KITTI_WIDTH)), KITTI_WIDTH)
        try:
            poses += rigid(values, "the row").tobytes()
        except InputError as error:
            raise table.fault(row[0], error) from error
    return np.frombuffer(poses).reshape(-1, 4, 4)
