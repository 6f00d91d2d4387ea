"""Poses from a table: which columns hold the stamp and the pose, by their names or else by their number."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, takewhile
from typing import NamedTuple

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.files.tables import HEAD_ROWS, NUMBER, Row, Table, stamp_unit
from loop_closure_ros.records.inputs import NANOSECONDS

KITTI_WIDTH = 12
POSITION_NAMES = [rf"(t|p|pos|p_rs_r|(.*[._])?(position|translation|pose))?[._]?{axis}" for axis in "xyz"]
QUATERNION_NAMES = [rf"(q|quat|q_rs|(.*[._])?(orientation|rotation))[._]?{axis}" for axis in "xyzw"]
# From the best to the last resort. Tools that export a topic put the time of arrival before the header's stamp.
STAMP_NAMES = (
    [r"(.*[._])?stamp[._]secs?", r"(.*[._])?stamp[._](nsecs?|nanosec)"],
    [r"(.*[._])?header[._]stamp"],
    [r"(.*[._])?secs?", r"(.*[._])?(nsecs?|nanosecs?)"],
    [r"t|.*time.*|.*stamp.*"],
)
UNITS = {"ns": 1, "us": 1000, "ms": 1_000_000}
SECONDS_AND_NANOSECONDS = [NANOSECONDS, 1]


class PoseRow(NamedTuple):
    line: int
    stamp: int
    values: list[float]  # tx ty tz qx qy qz qw.
    body_frame: str = ""


class Columns(NamedTuple):
    stamp: list[int]  # One column, or those of seconds and nanoseconds.
    pose: list[int]  # tx ty tz qx qy qz qw.
    units: list[int] | None = None  # Nanoseconds in the unit of each stamp column, where the format says.
    body_frame: int | None = None


TUM = Columns([0], [1, 2, 3, 4, 5, 6, 7])
EUROC = Columns([0], [1, 2, 3, 5, 6, 7, 4])
ECHOED_POSE = Columns([0, 1], list(range(3, 10)), SECONDS_AND_NANOSECONDS)
ECHOED_ODOMETRY = Columns([0, 1], list(range(4, 11)), SECONDS_AND_NANOSECONDS, body_frame=3)
# `ros2 topic echo --csv` writes no header. By width: PoseStamped, the same with covariance, TransformStamped, Odometry.
ECHOED = {10: ECHOED_POSE, 46: ECHOED_POSE, 11: ECHOED_ODOMETRY, 89: ECHOED_ODOMETRY}


def is_kitti(table: Table) -> bool:
    """Whether each row is a 3 x 4 matrix."""
    _, cells = next(table.rows())
    return len(cells) == KITTI_WIDTH and _named_columns(table) is None


def pose_rows(table: Table) -> Iterator[PoseRow]:
    named = _named_columns(table)
    columns = named or _usual_columns(table)

    def rows() -> Iterator[Row]:
        """PlotJuggler puts all topics in one table, so the rows of the others have no pose."""
        for line, cells in table.rows():
            if named is None or any(cells[column] for column in columns.pose if column < len(cells)):
                yield line, cells

    head = list(islice(rows(), HEAD_ROWS))
    if not head:
        raise InputError(f"{table.path} holds no row with a pose")
    width = len(head[0][1])
    named_width = 0 if table.delimiter == " " else len(table.header)
    units = columns.units or [table.usual_unit(columns.stamp[0], head)]
    for row in rows():
        line, cells = row
        values = row_values(table, row, columns.pose, width, named_width)
        body_frame = ""
        if columns.body_frame is not None and columns.body_frame < len(cells):
            body_frame = cells[columns.body_frame]
        yield PoseRow(line, table.stamp(row, columns.stamp, units), values, body_frame)


def row_values(table: Table, row: Row, columns: list[int], width: int, named_width: int = 0) -> list[float]:
    """The numbers in these columns. Rows have one `width`, but under a header their last cells may be empty."""
    line, cells = row
    if len(cells) <= max(columns):
        raise table.fault(
            line,
            f"{len(cells)} values are too few; a row needs 'timestamp tx ty tz qx qy qz qw', "
            "or the columns of a KITTI or EuRoC file",
        )
    if len(cells) != width and max(len(cells), width) > named_width:
        raise table.fault(line, f"{len(cells)} values, where the first row has {width}")
    try:
        return [float(cells[column].replace(",", ".")) for column in columns]
    except ValueError:
        bad = next(cells[column] for column in columns if not NUMBER.fullmatch(cells[column]))
        raise table.fault(line, f"'{bad[:40]}' is not a number") from None


def _named_columns(table: Table) -> Columns | None:
    header = table.header
    if table.delimiter == " ":  # Words may precede the names.
        _, cells = next(table.rows())
        header = header[-len(cells) :]
    names = [re.sub(r"\s*[\[(].*", "", cell).replace("/", ".") for cell in header]
    positions = [name for name in names if re.fullmatch(r".*[._](position|translation)[._]x", name)]
    if len(positions) > 1:
        raise InputError(f"{table.path} holds several poses in each row, such as {positions[0]} and {positions[1]}")
    anchor = "".join(positions)

    def find(patterns: list[str]) -> list[int]:
        """A column for each pattern, or none. Of several that fit, that of the same message as the position."""
        found = []
        for pattern in patterns:
            fitting = [column for column, name in enumerate(names) if re.fullmatch(pattern, name)]
            if not fitting:
                return []
            found.append(max(fitting, key=lambda column: _shared_start(names[column], anchor)))
        return found

    pose = find(POSITION_NAMES + QUATERNION_NAMES)
    stamp = next(filter(None, map(find, STAMP_NAMES)), None)
    if not pose or not stamp:
        if positions:
            raise InputError(f"{table.path} names {anchor}, but not all of a stamp, a position and a quaternion")
        return None
    body_frame = next(iter(find([r"(.*[._])?child_frame_id"])), None)
    return Columns(stamp, pose, _units([header[column] for column in stamp], names[pose[0]]), body_frame)


def _shared_start(name: str, other: str) -> int:
    """With how many equal characters two names begin."""
    return sum(takewhile(bool, map(str.__eq__, name, other)))


def _units(stamp_names: list[str], position_name: str) -> list[int] | None:
    if len(stamp_names) == 2:
        return SECONDS_AND_NANOSECONDS
    if position_name.startswith("field."):  # `rostopic echo -p` gives nanoseconds, even on a simulator's clock.
        return [1]
    unit = re.search(r"[\[(_](ns|us|ms)\b", stamp_names[0])
    return [UNITS[unit[1]]] if unit else None


def _usual_columns(table: Table) -> Columns:
    """EuRoC's files have stamps in nanoseconds and more columns than a pose needs; they put qw first."""
    line, cells = next(table.rows())
    if len(cells) in ECHOED and cells[0].isdecimal() and cells[1].isdecimal() and not NUMBER.fullmatch(cells[2]):
        return ECHOED[len(cells)]
    if not NUMBER.fullmatch(cells[0]) or stamp_unit(Decimal(cells[0].replace(",", "."))) != 1:
        return TUM
    tum_width = 1 + len(TUM.pose)
    if len(cells) == tum_width and table.delimiter != " ":
        raise table.fault(line, "qw may be first or last; add a header such as 'timestamp,tx,ty,tz,qx,qy,qz,qw'")
    return EUROC if len(cells) > tum_width else TUM
