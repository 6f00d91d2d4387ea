"""A map on disk: keyframes, their descriptions, loops and the pose graph's result."""

import json
import logging
import sqlite3
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from loop_closure_ros.errors import DamagedMapError, MapError
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.graph.survey import survey_edges
from loop_closure_ros.maps import rows
from loop_closure_ros.maps.database import Database
from loop_closure_ros.maps.encoding import (
    pack_array,
    pack_deflated,
    pack_image,
    pack_matrix,
    unpack_array,
    unpack_arrays,
    unpack_image,
    unpack_matrix,
    whole_image,
)
from loop_closure_ros.records.edges import Edge, GraphChange
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframeId, KeyframePose, View, ViewId
from loop_closure_ros.records.localisation import LastPose, Region
from loop_closure_ros.records.loops import LoopConstraint, Retraction
from loop_closure_ros.records.places import NamedPlace

T = TypeVar("T")

CACHED_VIEWS = 128
KEYFRAME_PARTS = "views", "view_images", "view_features", "inverse_depths", "preceding_images", "descriptions"

logger = logging.getLogger(__name__)


class MapFile:
    """Any number of readers may share a file with its one writer. A reader sees the keyframes stored when it opened.

    Without a path, the map is temporary. Each method that writes is one transaction.
    A rig's keyframe has several views. A method that takes a `view` reads the first if none is named.
    """

    def __init__(self, path: str | Path = "", read_only: bool = False) -> None:
        self.path = Path(path).expanduser() if path else None
        self.read_only = read_only
        self.damaged: set[KeyframeId] = set()  # Those found so far.
        self.convert: Callable[[View], View] | None = None  # Gives `view` other features than the map's own.
        self._database = Database(self.path, read_only)
        self._views: OrderedDict[ViewId, View] = OrderedDict()
        self._features = ""
        try:
            self._read_keyframes()
        except MapError:
            self.close()
            raise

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

    @property
    def format_version(self) -> int:
        return self._database.version

    @property
    def revision(self) -> int:
        """Rises with every change that is made through this object."""
        return self._database.changes

    def size(self) -> int:
        """In bytes, with what is still in the write-ahead log."""
        return max(self._database.read(int, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    def properties(self) -> dict[str, str]:
        """The kind of `features`, the `backend` and its `identity`, and the parameters of the `graph`."""
        return dict(self._database.read(lambda *pair: pair, "SELECT * FROM properties"))

    def poses(self) -> list[KeyframePose]:
        """Every keyframe, in the order of storing."""
        return list(self._poses.values())

    def view_poses(self, keyframe: KeyframeId) -> list[KeyframePose]:
        """One for each view, with that camera's mount."""
        row = self._row(keyframe)
        return [self._poses[row], *self._other_poses.get(row, ())]

    def view(self, keyframe: KeyframeId, view: int | None = None) -> View:
        pose = self._view_pose(keyframe, view)
        found = self._views.get(pose.view_id)
        if found is None:
            found = self._stored_view(pose)
            if self.convert is not None:
                found = self.convert(found)
        self.remember(found)
        return found

    def features(self, view: ViewId, kind: str) -> Features | None:
        """None if the view has none of this kind."""
        query = f"SELECT {rows.FEATURES} {rows.OF_KIND}"
        found = list(self._database.read(rows.read_features, query, self._row(view.keyframe), view.view, kind))
        return found[0] if found else None

    def has_features(self, view: ViewId, kind: str) -> bool:
        query = f"SELECT 1 {rows.OF_KIND}"
        return any(list(self._database.read(bool, query, self._row(view.keyframe), view.view, kind)))

    def remember(self, view: View) -> None:
        """`view` gives this one for as long as it is among the most recently used."""
        self._views[view.pose.view_id] = view
        self._views.move_to_end(view.pose.view_id)
        if len(self._views) > CACHED_VIEWS:
            self._views.popitem(last=False)

    def image(self, keyframe: KeyframeId, view: int | None = None) -> Array:
        view = self._view_pose(keyframe, view).view
        return self._read_one(lambda image, *_: unpack_image(image), rows.IMAGES, keyframe, view)

    def has_range_images(self, view: ViewId) -> bool:
        """Whether it has depth or a right image. None of its images is read."""
        query = "SELECT depth NOT NULL OR right_image NOT NULL FROM view_images WHERE keyframe = ? AND view = ?"
        return self._read_one(bool, query, *view)

    def jpeg(self, keyframe: KeyframeId, view: int | None = None) -> bytes:
        view = self._view_pose(keyframe, view).view
        return self._read_one(lambda image, *_: whole_image(image), rows.IMAGES, keyframe, view)

    def keyframe(self, keyframe: KeyframeId, view: int | None = None) -> Keyframe:
        """One view's images as they were stored, but for their compression."""
        pose = self._view_pose(keyframe, view)
        preceding = tuple(self._database.read(unpack_image, rows.PRECEDING, self._row(keyframe), pose.view))
        decode = partial(rows.read_keyframe, self._views.get(pose.view_id) or self._stored_view(pose), preceding)
        return self._read_one(decode, rows.IMAGES, *pose.view_id)

    def unless_damaged(self, read: Callable[[KeyframeId], T], keyframe: KeyframeId) -> T | None:
        """What `read` gives. A damaged keyframe gives None, with one warning."""
        if keyframe in self.damaged:
            return None
        try:
            return read(keyframe)
        except DamagedMapError as error:
            self.damaged.add(keyframe)
            logger.warning("going on without keyframe %s: %s", keyframe, error)
            return None

    def descriptions(self, keyframes: Iterable[KeyframeId]) -> Iterator[list[Array]]:
        """In the given order, each with one for every view."""
        query = "SELECT description FROM json_each(?) LEFT JOIN descriptions ON keyframe = value"
        return self._database.read(unpack_arrays, query, json.dumps(list(map(self._row, keyframes))))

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

    def holds_loop(self, query: KeyframeId, match: KeyframeId) -> bool:
        """Whether a loop between the two stands."""
        question = "SELECT 1 FROM loops WHERE query_keyframe = ? AND match_keyframe = ? AND retraction IS NULL"
        return any(list(self._database.read(bool, question, self._rows.get(query), self._rows.get(match))))

    def edges(self) -> list[Edge]:
        edges = self._database.read(partial(rows.read_edge, self._poses), "SELECT * FROM edges ORDER BY rowid")
        return [edge for edge in edges if edge]

    def graph(self) -> GraphChange:
        """Every keyframe and edge, and the factors of the alignment."""
        return GraphChange(tuple(self.poses()), (*self.edges(), *survey_edges(self.places())))

    def places(self) -> list[NamedPlace]:
        if self.format_version == 1:
            return []
        places = self._database.read(partial(rows.read_place, self._poses), "SELECT * FROM places ORDER BY name")
        return [place for place in places if place]

    def last_poses(self) -> list[LastPose]:
        def decode(robot: str, stamp: int, pose: bytes, covariance: bytes) -> LastPose:
            return LastPose(robot, stamp, Region(unpack_matrix(pose), unpack_matrix(covariance, 6)))

        return [] if self.format_version == 1 else list(self._database.read(decode, "SELECT * FROM last_poses"))

    def corrected(self) -> dict[KeyframeId, Pose]:
        """`T_map_body` as the pose graph last gave it. The newest keyframes may be missing."""
        return dict(pair for pair in self._database.read(self._read_corrected, "SELECT * FROM graph") if pair)

    def add(self, keyframe: Keyframe, views: Sequence[View], descriptions: Sequence[Array]) -> None:
        """With a view and a description for each of `keyframe.views`."""
        with self.atomically(), self._database.transaction() as sql:
            row = _put(sql, "keyframes", None, *rows.pose_columns(views[0].pose))
            self._note_poses(row, [view.pose for view in views])
            self.set_descriptions(views[0].pose.id, descriptions)
            for images, view in zip(keyframe.views, views, strict=True):
                self.set_view(view)
                _put(sql, "view_images", row, view.pose.view, *rows.image_columns(images))
                for position, image in enumerate(images.preceding, rows.POSITIONS_PER_VIEW * view.pose.view):
                    _put(sql, "preceding_images", row, position, pack_image(image))
        for view in views:
            self.remember(view)

    def copy_keyframe(self, source: "MapFile", keyframe: KeyframeId, new_id: KeyframeId) -> None:
        """Add another map's keyframe under a new id, without encoding anything again."""
        source_row = source._row(keyframe)
        poses = [replace(pose, id=new_id) for pose in source.view_poses(keyframe)]
        with self.atomically(), self._database.transaction() as sql:
            row = _put(sql, "keyframes", None, *rows.pose_columns(poses[0]))
            self._note_poses(row, poses)
            for table in KEYFRAME_PARTS:
                query = f"SELECT * FROM {table} WHERE keyframe = ?"
                for columns in source._database.read(lambda _, *columns: columns, query, source_row):
                    _put(sql, table, row, *columns)

    def remove(self, keyframes: Iterable[KeyframeId]) -> None:
        """Delete keyframes, with their loops and edges. Later ones reuse the space."""
        with self.atomically(), self._database.transaction() as sql:
            for keyframe in keyframes:
                sql.execute("DELETE FROM keyframes WHERE id = ?", (self._row(keyframe),))
                for pose in self.view_poses(keyframe):
                    self._views.pop(pose.view_id, None)
                row = self._rows.pop(keyframe)
                del self._poses[row]
                self._other_poses.pop(row, None)

    def apply(self, change: GraphChange) -> None:
        """Store what a change does to the edges between stored keyframes, and delete the keyframes that it culls."""
        with self._database.transaction() as sql:
            for edge in change.edges:
                if edge.source in self and edge.target in self:
                    _put(sql, "edges", self._rows[edge.source], self._rows[edge.target], *rows.edge_columns(edge))
            for source, target, kind in change.removed:
                ends = self._rows.get(source), self._rows.get(target)
                sql.execute("DELETE FROM edges WHERE source = ? AND target = ? AND kind = ?", (*ends, kind.value))
            self.remove(culled.keyframe for culled in change.culled)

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

    def set_place(self, place: NamedPlace) -> None:
        with self._database.transaction() as sql:
            _put(sql, "places", place.name, self._row(place.keyframe), *rows.place_columns(place))

    def remove_place(self, name: str) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM places WHERE name = ?", (name,))

    def set_last_poses(self, poses: Iterable[LastPose]) -> None:
        with self._database.transaction() as sql:
            for robot, stamp, region in poses:
                _put(sql, "last_poses", robot, stamp, pack_matrix(region.T_map_body), pack_matrix(region.covariance))

    def set_corrected(self, poses: Mapping[KeyframeId, Pose]) -> None:
        with self._database.transaction() as sql:
            known = ((self._rows[keyframe], pack_matrix(pose)) for keyframe, pose in poses.items() if keyframe in self)
            sql.executemany("INSERT OR REPLACE INTO graph VALUES (?, ?)", known)

    def set_view(self, view: View) -> None:
        """Its features are of the kind that the property `features` names, and replace all others."""
        key = self._row(view.pose.id), view.pose.view
        with self._database.transaction() as sql:
            for table in ("view_features", "inverse_depths"):
                sql.execute(f"DELETE FROM {table} WHERE keyframe = ? AND view = ?", key)
            _put(sql, "views", *key, *rows.view_columns(view))
            _put(sql, "view_features", *key, self._features, *rows.feature_columns(view.features))
            self.set_inverse_depths(view)
        self._views.pop(view.pose.view_id, None)

    def add_features(self, view: ViewId, features: Features) -> None:
        """Of a further kind, beside those that the view has."""
        key = self._row(view.keyframe), view.view, features.kind
        with self._database.transaction() as sql:
            _put(sql, "view_features", *key, *rows.feature_columns(features))
            if features.inverse_depths is not None:
                _put(sql, "inverse_depths", *key, pack_deflated(features.inverse_depths))

    def set_inverse_depths(self, view: View) -> None:
        if view.features.inverse_depths is not None:
            with self._database.transaction() as sql:
                depths = pack_deflated(view.features.inverse_depths)
                _put(sql, "inverse_depths", self._row(view.pose.id), view.pose.view, self._features, depths)
            self.remember(replace(view, pose=self._view_pose(*view.pose.view_id)))

    def set_mount(self, pose: KeyframePose) -> None:
        row = self._row(pose.id)
        with self._database.transaction() as sql:
            query = "UPDATE views SET T_body_camera = ? WHERE keyframe = ? AND view = ?"
            sql.execute(query, (pack_matrix(pose.T_body_camera), row, pose.view))
        self._note_poses(row, [pose if each.view == pose.view else each for each in self.view_poses(pose.id)])
        self._views.pop(pose.view_id, None)

    def drop_inverse_depths(self, view: ViewId, and_calibration: bool) -> None:
        """They rest on a set-up that has proved wrong."""
        key = self._row(view.keyframe), view.view
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM inverse_depths WHERE keyframe = ? AND view = ?", key)
            if and_calibration:
                sql.execute("UPDATE views SET camera = NULL WHERE keyframe = ? AND view = ?", key)
        self._views.pop(view, None)

    def set_descriptions(self, keyframe: KeyframeId, descriptions: Iterable[Array]) -> None:
        """One for each view."""
        with self._database.transaction() as sql:
            _put(sql, "descriptions", self._row(keyframe), b"".join(map(pack_array, descriptions)))

    def set_properties(self, **properties: str) -> None:
        with self._database.transaction() as sql:
            sql.executemany("INSERT OR REPLACE INTO properties VALUES (?, ?)", properties.items())
        self._features = properties.get("features", self._features)

    def set_model(self, state: Mapping[str, Array]) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM model")
            for name, array in state.items():
                _put(sql, "model", name, pack_array(array))

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Join many reads or `set_` calls into one transaction, which is also faster."""
        outermost = not self._database.in_transaction
        try:
            with self._database.transaction():
                yield
        except BaseException:
            if outermost and not self.read_only:
                self._views.clear()
                self._read_keyframes()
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

    def _view_pose(self, keyframe: KeyframeId, view: int | None) -> KeyframePose:
        for pose in self.view_poses(keyframe):
            if view in (None, pose.view):
                return pose
        raise MapError(f"{self._database.name} holds no view {view} of keyframe {keyframe}")

    def _stored_view(self, pose: KeyframePose) -> View:
        if self.read_only and self.properties().get("features", Features.kind) != self._features:
            raise MapError(f"{self._database.name} was converted to other features while in use; open it again")
        return self._read_one(partial(rows.read_view, pose), rows.VIEW, *pose.view_id, self._features)

    def _note_poses(self, row: int, poses: Sequence[KeyframePose]) -> None:
        self._rows[poses[0].id] = row
        self._poses[row] = poses[0]
        if len(poses) > 1:
            self._other_poses[row] = poses[1:]

    def _read_one(self, decode: Callable[..., T], query: str, keyframe: KeyframeId, *values: Any) -> T:
        found = list(self._database.read(decode, query, self._row(keyframe), *values))
        if not found:
            raise DamagedMapError(f"{self._database.name} no longer holds keyframe {keyframe}")
        return found[0]

    def _read_keyframes(self) -> None:
        found = list(self._database.read(rows.read_pose, rows.POSES))
        self._rows: dict[KeyframeId, int] = {}
        self._poses: dict[int, KeyframePose] = {}  # By row: that of the first view.
        self._other_poses: dict[int, Sequence[KeyframePose]] = {}
        for row, views in groupby(found, itemgetter(0)):
            self._note_poses(row, [pose for _, pose in views])
        self._features = self.properties().get("features", Features.kind)


def _put(sql: sqlite3.Connection, table: str, *columns: Any, on_conflict: str = "REPLACE") -> int:
    marks = ", ".join("?" * len(columns))
    return sql.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({marks})", columns).lastrowid or 0
