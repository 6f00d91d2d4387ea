"""loops.csv and keyframes.csv."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from loop_closure_ros.geometry.poses import to_row
from loop_closure_ros.recordings.files.trajectories import seconds_text
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import LoopConstraint

UPPER = np.triu_indices(6)
LOOP_COLUMNS = [
    *("query_frame", "match_frame", "query_stamp", "match_stamp", "score", "inliers", "kind"),
    *("tx", "ty", "tz", "qx", "qy", "qz", "qw"),
    *("query_session", "match_session", "query_robot", "match_robot", "id", "retracted"),
    *(f"cov_{row}{column}" for row, column in zip(*UPPER, strict=True)),
    *("query_date", "match_date"),
]
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
FORMULA_STARTS = tuple("=+-@\t\r")


def write_loops(path: Path, loops: Iterable[LoopConstraint], retracted: Mapping[str, str]) -> None:
    write_table(path, LOOP_COLUMNS, (_loop_row(loop, retracted.get(loop.id, "")) for loop in loops))


def write_keyframes(path: Path, keyframes: Iterable[KeyframePose]) -> None:
    rows = (
        [pose.frame, seconds_text(pose.stamp), spreadsheet_text(str(pose.id)), date_text(pose.stamp)]
        for pose in keyframes
    )
    write_table(path, ["frame", "stamp", "id", "date"], rows)


def _loop_row(loop: LoopConstraint, retraction: str) -> list[object]:
    query, match = loop.query, loop.match
    return [
        *(query.frame, match.frame, seconds_text(query.stamp), seconds_text(match.stamp)),
        *(f"{loop.score:.9g}", loop.inliers, loop.kind.value),
        *(f"{value:.9f}" for value in to_row(loop.T_match_query)),
        *(query.id.session, match.id.session),
        *map(spreadsheet_text, (query.id.robot, match.id.robot, loop.id, retraction)),
        *map(repr, loop.covariance[UPPER].tolist()),  # Rounded, it may not be positive definite.
        *(date_text(query.stamp), date_text(match.stamp)),
    ]


def date_text(stamp: int) -> str:
    """ISO 8601, in UTC."""
    date = EPOCH + timedelta(microseconds=int(stamp) // 1000)
    return date.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from taking a robot's name for a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
