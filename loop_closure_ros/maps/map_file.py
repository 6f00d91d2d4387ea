"""A map on disk, with all that changes it."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.maps import rows
from loop_closure_ros.maps.encoding import (
    pack_array,
    pack_deflated,
    pack_image,
    pack_matrix,
)
from loop_closure_ros.maps.reading import MapReader
from loop_closure_ros.records.edges import GraphChange
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframeId, KeyframePose, View, ViewId
from loop_closure_ros.records.localisation import LastPose
from loop_closure_ros.records.loops import LoopConstraint, Retraction
from loop_closure_ros.records.places import NamedPlace

KEYFRAME_PARTS = "views", "view_images", "view_features", "inverse_depths", "preceding_images", "descriptions"


class MapFile(MapReader):
    """Without a path, the map is temporary. Each method that writes is one transaction."""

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


def _put(sql: sqlite3.Connection, table: str, *columns: Any, on_conflict: str = "REPLACE") -> int:
    marks = ", ".join("?" * len(columns))
    return sql.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({marks})", columns).lastrowid or 0
