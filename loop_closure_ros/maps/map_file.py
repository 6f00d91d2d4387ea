"""A map on disk: keyframes, their descriptions, loops and the pose graph's result."""

import json
import sqlite3
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from loop_closure_ros.errors import MapError
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.maps import rows
from loop_closure_ros.maps.database import Database
from loop_closure_ros.maps.encoding import (
    pack_array,
    pack_image,
    pack_matrix,
    unpack_array,
    unpack_image,
    unpack_matrix,
)
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import LoopConstraint, Retraction

CACHED_VIEWS = 128


class MapFile:
    """Any number of readers may share a file with its one writer. A reader sees the keyframes stored when it opened.

    Without a path, the map is temporary. Each method that writes is one transaction.
    """

    def __init__(self, path: str | Path = "", read_only: bool = False) -> None:
        self.path = Path(path).expanduser() if path else None
        self.read_only = read_only
        self._database = Database(self.path, read_only)
        self._views: OrderedDict[KeyframeId, View] = OrderedDict()
        try:
            self._poses = dict(self._database.read(rows.read_pose, "SELECT * FROM keyframes ORDER BY id"))
            self._features = self.properties().get("features")
        except MapError:
            self.close()
            raise
        self._rows = {pose.id: row for row, pose in self._poses.items()}

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> "MapFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, keyframe: KeyframeId) -> bool:
        return keyframe in self._rows

    def size(self) -> int:
        """In bytes, with what is still in the write-ahead log."""
        return max(self._database.read(int, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    def properties(self) -> dict[str, str]:
        """The kind of `features`, the `backend` and its `identity`, and the parameters of the `graph`."""
        return dict(self._database.read(lambda *pair: pair, "SELECT * FROM properties"))

    def poses(self) -> list[KeyframePose]:
        """Every keyframe, in the order of storing."""
        return list(self._poses.values())

    def view(self, keyframe: KeyframeId) -> View:
        view = self._views.get(keyframe)
        if view is None:
            view = self._read_one(rows.read_view, "features", keyframe, self._poses[self._row(keyframe)])
            if self.read_only and self.properties().get("features") != self._features:
                raise MapError(f"{self._database.name} was converted to other features while in use; open it again")
        self._remember(view)
        return view

    def image(self, keyframe: KeyframeId) -> Array:
        return self._read_one(lambda image, *_: unpack_image(image), "images", keyframe)

    def jpeg(self, keyframe: KeyframeId) -> bytes:
        return self._read_one(lambda image, *_: image, "images", keyframe)

    def keyframe(self, keyframe: KeyframeId) -> Keyframe:
        """The keyframe as it was stored, but for the compression of its images."""
        query = "SELECT image FROM preceding_images WHERE keyframe = ? ORDER BY position"
        preceding = tuple(self._database.read(unpack_image, query, self._row(keyframe)))
        return self._read_one(rows.read_keyframe, "images", keyframe, self.view(keyframe), preceding)

    def descriptions(self, keyframes: Iterable[KeyframeId]) -> Iterator[Array]:
        """In the given order."""
        query = "SELECT description FROM json_each(?) LEFT JOIN descriptions ON keyframe = value"
        return self._database.read(unpack_array, query, json.dumps(list(map(self._row, keyframes))))

    def model(self) -> dict[str, Array]:
        """The back end's learned state."""
        return dict(self._database.read(lambda name, blob: (name, unpack_array(blob)), "SELECT * FROM model"))

    def loops(self) -> list[tuple[LoopConstraint, str | None]]:
        """Every loop, with the reason for its retraction if it has one."""
        loops = self._database.read(partial(rows.read_loop, self._poses), "SELECT * FROM loops ORDER BY rowid")
        return [loop for loop in loops if loop]

    def constraints(self) -> list[LoopConstraint]:
        """The loops that stand."""
        return [loop for loop, retraction in self.loops() if retraction is None]

    def linked(self, keyframe: KeyframeId) -> list[KeyframeId]:
        """The keyframes at the other ends of this one's loops."""
        query = """SELECT query_keyframe + match_keyframe - ?1 FROM loops
                   WHERE (query_keyframe = ?1 OR match_keyframe = ?1) AND retraction IS NULL"""
        return [self._poses[row].id for row in self._database.read(int, query, self._row(keyframe))]

    def corrected(self) -> dict[KeyframeId, Pose]:
        """`T_map_body` as the pose graph last gave it. The newest keyframes may be missing."""
        return dict(pair for pair in self._database.read(self._read_corrected, "SELECT * FROM graph") if pair)

    def add(self, keyframe: Keyframe, view: View, description: Array) -> None:
        with self._database.transaction() as sql:
            row = _put(sql, "keyframes", None, *rows.pose_columns(keyframe.pose))
            _put(sql, "features", row, *rows.view_columns(view))
            _put(sql, "images", row, *rows.image_columns(keyframe))
            _put(sql, "descriptions", row, pack_array(description))
            for position, image in enumerate(keyframe.preceding):
                _put(sql, "preceding_images", row, position, pack_image(image))
        self._poses[row], self._rows[keyframe.pose.id] = keyframe.pose, row
        self._remember(view)

    def remove(self, keyframes: Iterable[KeyframeId]) -> None:
        """Delete keyframes, with their loops. Later ones reuse the space."""
        doomed = {keyframe: self._row(keyframe) for keyframe in keyframes}
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM keyframes WHERE id = ?", ((row,) for row in doomed.values()))
        for keyframe, row in doomed.items():
            del self._rows[keyframe], self._poses[row]
            self._views.pop(keyframe, None)

    def add_loops(self, loops: Iterable[LoopConstraint]) -> None:
        """Store those loops that are new and join two stored keyframes."""
        with self._database.transaction() as sql:
            for loop in loops:
                if loop.query.id in self and loop.match.id in self:
                    ends = self._rows[loop.query.id], self._rows[loop.match.id]
                    _put(sql, "loops", *ends, *rows.loop_columns(loop), on_conflict="IGNORE")

    def retract(self, retraction: Retraction) -> None:
        ends = [self._rows.get(end) for end in rows.loop_ends(retraction.constraint_id)]
        if len(ends) == 2:
            with self._database.transaction() as sql:
                query = "UPDATE loops SET retraction = ? WHERE query_keyframe = ? AND match_keyframe = ?"
                sql.execute(query, (retraction.reason, *ends))

    def set_corrected(self, poses: Mapping[KeyframeId, Pose]) -> None:
        with self._database.transaction() as sql:
            known = ((self._rows[keyframe], pack_matrix(pose)) for keyframe, pose in poses.items() if keyframe in self)
            sql.executemany("INSERT OR REPLACE INTO graph VALUES (?, ?)", known)

    def set_view(self, view: View) -> None:
        self._views.pop(view.pose.id, None)
        with self._database.transaction() as sql:
            _put(sql, "features", self._row(view.pose.id), *rows.view_columns(view))

    def set_description(self, keyframe: KeyframeId, description: Array) -> None:
        with self._database.transaction() as sql:
            _put(sql, "descriptions", self._row(keyframe), pack_array(description))

    def set_properties(self, **properties: str) -> None:
        with self._database.transaction() as sql:
            sql.executemany("INSERT OR REPLACE INTO properties VALUES (?, ?)", properties.items())

    def set_model(self, state: Mapping[str, Array]) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM model")
            for name, array in state.items():
                _put(sql, "model", name, pack_array(array))

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Join many reads or `set_` calls into one transaction, which is also faster."""
        try:
            with self._database.transaction():
                yield
        except BaseException:
            self._views.clear()
            raise

    def copy_to(self, path: Path) -> None:
        """Write a compact copy, to a file that does not exist yet."""
        self._database.copy_to(path)

    def _read_corrected(self, row: int, blob: bytes) -> tuple[KeyframeId, Pose] | None:
        """A pose that is still its odometry shares that array."""
        if (pose := self._poses.get(row)) is None:
            return None
        if pose.T_odom_body is not None and blob == pack_matrix(pose.T_odom_body):
            return pose.id, pose.T_odom_body
        return pose.id, unpack_matrix(blob)

    def _row(self, keyframe: KeyframeId) -> int:
        if keyframe not in self._rows:
            raise MapError(f"{self._database.name} holds no keyframe {keyframe}")
        return self._rows[keyframe]

    def _read_one(self, decode: Any, table: str, keyframe: KeyframeId, *known: Any) -> Any:
        query = f"SELECT * FROM {table} WHERE keyframe = ?"
        found = list(self._database.read(lambda _, *columns: decode(*known, *columns), query, self._row(keyframe)))
        if not found:
            raise MapError(f"{self._database.name} no longer holds keyframe {keyframe}")
        return found[0]

    def _remember(self, view: View) -> None:
        self._views[view.pose.id] = view
        self._views.move_to_end(view.pose.id)
        if len(self._views) > CACHED_VIEWS:
            self._views.popitem(last=False)


def _put(sql: sqlite3.Connection, table: str, *columns: Any, on_conflict: str = "REPLACE") -> int:
    marks = ", ".join("?" * len(columns))
    return sql.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({marks})", columns).lastrowid or 0
