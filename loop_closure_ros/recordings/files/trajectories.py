"""Trajectory files: TUM, KITTI and EuRoC are read, TUM is written."""

import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import QUATERNION_NORM_TOLERANCE, Array, Pose, from_row, to_row
from loop_closure_ros.recordings.files.matrices import rigid
from loop_closure_ros.recordings.files.tables import NUMBER, Table, read_table, stamp_unit
from loop_closure_ros.records.inputs import NANOSECONDS

# Where the stamp and `tx ty tz qx qy qz qw` are.
TUM_COLUMNS = [0, 1, 2, 3, 4, 5, 6, 7]
EUROC_COLUMNS = [0, 1, 2, 3, 5, 6, 7, 4]
COLUMN_NAMES = [
    r"t|.*time.*|.*stamp.*",
    *(rf"(t|p|pos|p_rs_r|(.*\.)?position)?[._]?{axis}" for axis in "xyz"),
    *(rf"(q|quat|q_rs|(.*\.)?orientation)[._]?{axis}" for axis in "xyzw"),
]
UNITS = {"ns": 1, "us": 1000, "ms": 1_000_000}
KITTI_COLUMNS = 12


class Trajectory(NamedTuple):
    stamps: list[int] | None  # Rising. KITTI files have none: their rows belong to the images in turn.
    poses: Array  # (N, 4, 4).


def read_trajectory(path: Path | str) -> Trajectory:
    table = read_table(Path(path))
    first = next(iter(table.rows.values()))
    header = table.header[-len(first) :] if table.delimiter == " " else table.header  # Words may precede the names.
    named = _named_columns(header)
    if len(first) == KITTI_COLUMNS and not named:
        return Trajectory(None, _matrix_poses(table))
    stamp_column, *pose_columns = named or _usual_columns(table, len(first))
    poses = _quaternion_poses(table, _numbers(table, pose_columns))
    unit = re.search(r"[\[(_](ns|us|ms)\b", header[stamp_column]) if named else None
    stamps = table.stamps(stamp_column, UNITS[unit[1]] if unit else None)
    order = np.argsort(stamps, kind="stable")
    return Trajectory([stamps[row] for row in order], poses[order])


def write_trajectory(path: Path | str, stamps: Iterable[int], poses: Iterable[Pose]) -> None:
    stack = np.array(list(poses))
    with Path(path).open("w", encoding="utf-8") as file:
        file.write("# timestamp tx ty tz qx qy qz qw\n")
        for stamp, row in zip(stamps, to_row(stack) if len(stack) else (), strict=True):
            file.write(" ".join([seconds_text(stamp), *(f"{value:.9f}" for value in row)]) + "\n")


def seconds_text(stamp: int) -> str:
    """A stamp in seconds, with every digit that a float would lose."""
    seconds, nanoseconds = divmod(abs(int(stamp)), NANOSECONDS)
    return f"{'-' * (int(stamp) < 0)}{seconds}.{nanoseconds:09d}"


def _named_columns(header: list[str]) -> list[int] | None:
    names = [re.sub(r"\s*[\[(].*", "", cell) for cell in header]
    found = [next((i for i, name in enumerate(names) if re.fullmatch(wanted, name)), -1) for wanted in COLUMN_NAMES]
    return None if -1 in found else found


def _usual_columns(table: Table, width: int) -> list[int]:
    """EuRoC's files have stamps in nanoseconds and more columns than a pose needs; they put qw first."""
    line, (stamp, *_) = next(iter(table.rows.items()))
    if not NUMBER.fullmatch(stamp) or stamp_unit(Decimal(stamp.replace(",", "."))) != 1:
        return TUM_COLUMNS
    if width == len(TUM_COLUMNS) and table.delimiter != " ":
        raise table.fault(line, "qw may be first or last; add a header such as 'timestamp,tx,ty,tz,qx,qy,qz,qw'")
    return EUROC_COLUMNS if width > len(TUM_COLUMNS) else TUM_COLUMNS


def _numbers(table: Table, columns: list[int]) -> Array:
    width = len(next(iter(table.rows.values())))
    named = 0 if table.delimiter == " " else len(table.header)  # Under a header, the last cells may be empty.
    values = np.empty((len(table.rows), len(columns)))
    for row, (line, cells) in enumerate(table.rows.items()):
        if len(cells) <= max(columns):
            raise table.fault(
                line,
                f"{len(cells)} values are too few; a row needs 'timestamp tx ty tz qx qy qz qw', "
                "or the columns of a KITTI or EuRoC file",
            )
        if len(cells) != width and max(len(cells), width) > named:
            raise table.fault(line, f"{len(cells)} values, where the first row has {width}")
        try:
            values[row] = [float(cells[column].replace(",", ".")) for column in columns]
        except ValueError:
            bad = next(cells[column] for column in columns if not NUMBER.fullmatch(cells[column]))
            raise table.fault(line, f"'{bad[:40]}' is not a number") from None
    return values


def _quaternion_poses(table: Table, values: Array) -> Array:
    lengths = np.hypot.reduce(values[:, 3:], axis=1)
    sound = np.isfinite(values).all(axis=1) & (np.abs(lengths - 1) <= QUATERNION_NORM_TOLERANCE)
    for row in np.flatnonzero(~sound):
        try:
            from_row(values[row])
        except InputError as error:
            raise table.fault(list(table.rows)[row], error) from error
    poses = np.tile(np.eye(4), (len(values), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(values[:, 3:]).as_matrix(), values[:, :3]
    return poses


def _matrix_poses(table: Table) -> Array:
    poses = []
    for line, values in zip(table.rows, _numbers(table, list(range(KITTI_COLUMNS))), strict=True):
        try:
            poses.append(rigid(values, "the row"))
        except InputError as error:
            raise table.fault(line, error) from error
    return np.array(poses)
