"""What `Pipeline` remembers of a run: its frames, keyframes and loops. None of it takes memory."""

from typing import Any

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps import rows
from loop_closure_ros.maps.encoding import pack_matrix
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import LoopConstraint
from loop_closure_ros.spools import Spool, Table

POSE_COLUMNS = 10
LOOP_COLUMNS = 6


class FrameLog:
    """The stamp and odometry of each frame of one robot."""

    def __init__(self) -> None:
        self._table = Table("(session, stamp, T_odom_body)")

    def add(self, frame: KeyframePose) -> None:
        assert frame.T_odom_body is not None
        columns = int(frame.id.session), int(frame.stamp), pack_matrix(frame.T_odom_body[:3])
        self._table.execute("INSERT INTO rows VALUES (?, ?, ?)", *columns)

    def by_session(self) -> dict[int, tuple[list[int], Array]]:
        """The stamps, and `T_odom_body` (N, 4, 4)."""
        found: dict[int, tuple[list[int], bytearray]] = {}
        last_row = pack_matrix(np.eye(4)[3])
        for session, stamp, upper_rows in self._table.execute("SELECT * FROM rows ORDER BY rowid"):
            stamps, matrices = found.setdefault(session, ([], bytearray()))
            stamps.append(stamp)
            matrices += upper_rows + last_row
        return {
            session: (stamps, np.frombuffer(matrices, "<f8").reshape(-1, 4, 4))
            for session, (stamps, matrices) in found.items()
        }


def keyframe_spool() -> Spool[KeyframePose]:
    return Spool(POSE_COLUMNS, _pose_columns, _read_pose)


def loop_spool() -> Spool[LoopConstraint]:
    return Spool(2 * POSE_COLUMNS + LOOP_COLUMNS, _loop_columns, _read_loop)


def _pose_columns(pose: KeyframePose) -> rows.Columns:
    *first, odom_frame, body_frame = rows.pose_columns(pose)
    return *first, pack_matrix(pose.T_body_camera), odom_frame, body_frame, int(pose.view)


def _read_pose(*columns: Any) -> KeyframePose:
    return rows.read_pose(0, *columns)[1]


def _loop_columns(loop: LoopConstraint) -> rows.Columns:
    return *_pose_columns(loop.query), *_pose_columns(loop.match), *rows.loop_columns(loop)


def _read_loop(*columns: Any) -> LoopConstraint:
    query = _read_pose(*columns[:POSE_COLUMNS])
    match = _read_pose(*columns[POSE_COLUMNS : 2 * POSE_COLUMNS])
    found = rows.read_loop({0: query, 1: match}, 0, 1, *columns[2 * POSE_COLUMNS :])
    assert found is not None
    return found[0]
