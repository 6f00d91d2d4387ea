"""Reading back the loops and keyframes that a run wrote."""

import csv
import math
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, TypeVar

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose, from_row
from loop_closure_ros.recordings.files.tables import MAX_LIST_LINES, check_line_count, read_lines
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.loops import Kind

T = TypeVar("T")


class LoopRow(NamedTuple):
    query: int  # Frame numbers.
    match: int
    score: float
    query_stamp: int = 0
    match_stamp: int = 0
    kind: Kind = Kind.PLACE
    T_match_query: Pose | None = None


def read_loops(path: Path) -> list[LoopRow]:
    return _read(path, _loop)


def read_keyframes(path: Path) -> dict[int, int]:
    """The stamp of each frame that became a keyframe."""
    return dict(_read(path, lambda row: (int(row["frame"]), _stamp(row["stamp"]))))


def _loop(row: dict[str, str]) -> LoopRow:
    kind = Kind(row["kind"])
    score = float(row["score"])
    if not math.isfinite(score):
        raise InputError(f"the score is {score}")
    pose = None if kind is Kind.PLACE else from_row([float(row[k]) for k in ("tx", "ty", "tz", "qx", "qy", "qz", "qw")])
    stamps = _stamp(row["query_stamp"]), _stamp(row["match_stamp"])
    return LoopRow(int(row["query_frame"]), int(row["match_frame"]), score, *stamps, kind, pose)


def _stamp(seconds: str) -> int:
    float(seconds)  # Its error quotes the text, unlike Decimal's.
    return round(Decimal(seconds) * NANOSECONDS)


def _read(path: Path, convert: Callable[[dict[str, str]], T]) -> list[T]:
    check_line_count(path, MAX_LIST_LINES)
    rows = csv.DictReader((text for _, text in read_lines(path)), restval="")
    try:
        return [convert(row) for row in rows]
    except KeyError as error:
        raise InputError(f"{path} has no column {error}; its header is {rows.fieldnames}") from None
    except (ValueError, ArithmeticError, csv.Error, InputError) as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}") from error
