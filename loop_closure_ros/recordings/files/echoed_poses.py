"""Poses as `ros2 topic echo` and `rostopic echo` print them.

The text is read by its indentation. A YAML parser is far slower, and stops at the tools' own remarks between messages.
"""

import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from loop_closure_ros.recordings.files.pose_tables import PoseRow
from loop_closure_ros.recordings.files.tables import MAX_STAMP, line_fault, read_lines
from loop_closure_ros.records.inputs import NANOSECONDS

logger = logging.getLogger(__name__)

FIELD = re.compile(r"( *)(\w+):(?: +(.*))?")
END_OF_MESSAGE = "---"
OPENING_LINES = 50  # Warnings may precede the first message.
MAX_FIELDS = 1000
# The position and orientation of Odometry and PoseWithCovarianceStamped, of PoseStamped, and of TransformStamped.
POSE_FIELDS = (
    ("pose.pose.position", "pose.pose.orientation"),
    ("pose.position", "pose.orientation"),
    ("transform.translation", "transform.rotation"),
)
NO_POSE = "the message is no Odometry, PoseStamped, PoseWithCovarianceStamped or TransformStamped"


def is_echo(path: Path) -> bool:
    return any(text.strip(" -") == "header:" for _, text in islice(read_lines(path), OPENING_LINES))


def echoed_rows(path: Path) -> Iterator[PoseRow]:
    for line, fields in _messages(path):
        try:
            yield _row(line, fields)
        except KeyError as error:
            raise line_fault(path, line, f"the message has no {error.args[0]}") from None
        except ValueError as error:
            raise line_fault(path, line, error) from None


def _messages(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each message's first line, and its values by dotted name. Arrays are left out."""
    fields: dict[str, str] = {}
    parents: list[tuple[int, str]] = []  # The indentation and dotted name of each open section.
    start = 0
    for line, text in read_lines(path):
        text = text.rstrip()
        if text == END_OF_MESSAGE and fields:
            yield start, fields
            fields = {}
        field = FIELD.fullmatch(text)
        if field is None or (not fields and field[3]):  # A message opens with a section, and a remark does not.
            continue
        if not fields:
            start = line
        indentation = len(field[1])
        while parents and parents[-1][0] >= indentation:
            parents.pop()
        name = f"{parents[-1][1]}.{field[2]}" if parents else field[2]
        if name in fields or len(fields) > MAX_FIELDS:
            raise line_fault(path, start, f"{NO_POSE}, or no '{END_OF_MESSAGE}' ends it")
        fields[name] = field[3] or ""
        parents.append((indentation, name))
    if fields:
        logger.warning("%s ends within a message; it is read up to line %d", path, start - 1)


def _row(line: int, fields: dict[str, str]) -> PoseRow:
    names = next((names for names in POSE_FIELDS if names[0] in fields), None)
    if names is None:
        raise ValueError(NO_POSE)
    position, orientation = names
    values = [float(fields[f"{position}.{axis}"]) for axis in "xyz"]
    values += [float(fields[f"{orientation}.{axis}"]) for axis in "xyzw"]
    seconds, nanoseconds = ("secs", "nsecs") if "header.stamp.secs" in fields else ("sec", "nanosec")
    stamp = int(fields[f"header.stamp.{seconds}"]) * NANOSECONDS + int(fields[f"header.stamp.{nanoseconds}"])
    if not 0 <= stamp < MAX_STAMP:
        raise ValueError("the time stamp is out of range")
    return PoseRow(line, stamp, values, fields.get("child_frame_id", "").strip("'\""))
