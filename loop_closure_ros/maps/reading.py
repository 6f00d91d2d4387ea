"""Reading a map on disk: keyframes, their descriptions, loops and the pose graph's result."""

import json
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from loop_closure_ros.records.loops import LoopConstraint
from loop_closure_ros.records.places import NamedPlace

T = TypeVar("T")
Opened = TypeVar("Opened", bound="MapReader")

CACHED_VIEWS = 128

logger = logging.getLogger(__name__)


class MapReader:
    """Any number of readers may share a file with its one writer. A reader sees the keyframes stored when it opened.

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

    def __enter__(self: Opened) -> Opened:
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
