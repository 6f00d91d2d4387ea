"""The pose graph's outputs that cost time. Each is made only while someone subscribes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from geometry_msgs.msg import Point, PoseStamped
from nav_msgs.msg import Path
from rclpy.publisher import Publisher
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import header, pose_to_msg
from loop_closure_ros.nodes.conversion.graph import graph_edge_to_msg, graph_to_msg, shown_kind
from loop_closure_ros.nodes.conversion.keyframes import corrected_to_msg
from loop_closure_ros.records.edges import EdgeKind
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose

REST_FACTOR = 20  # A view rests so many times as long as it took to make, which bounds its share of the CPU.
LINE_WIDTH = 0.02
COLOURS = {"odometry": (0.5, 0.6, 0.9), "metric": (0.1, 0.9, 0.2), "direction": (1.0, 0.7, 0.1)}
DRAWN_AS = {EdgeKind.TRACKING: "odometry", EdgeKind.MERGED: "metric"}

Placed = list[tuple[KeyframePose, Pose]]


@dataclass
class LazyView:
    publisher: Publisher
    make: Callable[[], Any]
    stale: bool = True
    subscribers: int = 0
    resting_until: float = 0.0

    def refresh(self) -> None:
        subscribers = self.publisher.get_subscription_count()
        started = time.monotonic()
        self.stale = self.stale or subscribers > self.subscribers
        self.subscribers = subscribers
        if self.stale and subscribers and started > self.resting_until:
            self.stale = False
            self.publisher.publish(self.make())
            self.resting_until = started + REST_FACTOR * (time.monotonic() - started)


class GraphViews:
    """A robot's own topics are in the node's namespace, or in `/<robot>` if it is another."""

    def __init__(self, node: StageNode) -> None:
        self._node = node
        self._robots: set[str] = set()
        self._views = [
            LazyView(channels.GRAPH.publisher(node), self._graph),
            LazyView(channels.MARKERS.publisher(node), self._markers),
        ]
        self._corrected = LazyView(channels.CORRECTED_POSES.publisher(node), self._unstored)
        self._add_robot(node.robot)
        self.start_afresh(0, read_only=True)

    def start_afresh(self, opening: int, read_only: bool) -> None:
        self._opening = opening
        self._read_only = read_only
        self._new: list[KeyframeId] = []
        self._stored_revision = -1

    def note(self, keyframe: KeyframeId) -> None:
        if keyframe.robot not in self._robots:
            self._add_robot(keyframe.robot)
        if not self._read_only:
            self._new.append(keyframe)

    def changed(self) -> None:
        for view in (*self._views, self._corrected):
            view.stale = True

    def refresh(self) -> None:
        for view in self._views:
            view.refresh()
        if not self._read_only:
            self._corrected.refresh()

    @property
    def _frame(self) -> str:
        return self._node.config.frames.map

    def _add_robot(self, robot: str) -> None:
        node = self._node
        namespace = "" if robot == self._node.robot else f"/{robot}"
        self._robots.add(robot)
        self._views.append(LazyView(channels.PATH.publisher(node, namespace), partial(self._path, robot)))
        self._views.append(LazyView(channels.ODOMETRY_PATH.publisher(node, namespace), partial(self._odometry, robot)))

    def _placed(self) -> Placed:
        """The keyframes that are joined to the map's frame."""
        stage = self._node.stage
        poses, keyframes = stage.poses(), stage.keyframes()
        anchored = set(filter(stage.anchored, {keyframe.id.session_id for keyframe in keyframes}))
        return [(each, poses[each.id]) for each in keyframes if each.id in poses and each.id.session_id in anchored]

    def _header(self, placed: Placed) -> Header:
        return header(placed[-1][0].stamp if placed else 0, self._frame)

    def _unstored(self) -> msg.CorrectedPoses:
        stage = self._node.stage
        new = self._new
        self._new = []
        if stage.revision == self._stored_revision:
            message = corrected_to_msg({each: pose for each in new if (pose := stage.pose(each)) is not None})
        else:
            message = corrected_to_msg(stage.poses())
        self._stored_revision = stage.revision
        message.opening = self._opening
        return message

    def _graph(self) -> msg.Graph:
        placed = self._placed()
        shown = {keyframe.id for keyframe, _ in placed}
        stage = self._node.stage
        edges = (edge for edge in stage.edges() if edge.source in shown and edge.target in shown)
        messages = [graph_edge_to_msg(edge, *stage.in_map_unit(edge)) for edge in edges]
        return graph_to_msg(self._header(placed), placed, messages)

    def _path(self, robot: str) -> Path:
        return _path(self._frame, [(keyframe, pose) for keyframe, pose in self._placed() if keyframe.id.robot == robot])

    def _odometry(self, robot: str) -> Path:
        """Of the newest session, since each has an origin of its own."""
        own = [each for each in self._node.stage.keyframes() if each.id.robot == robot and each.T_odom_body is not None]
        placed = [(each, each.T_odom_body) for each in own if each.id.session_id == own[-1].id.session_id]
        return _path(own[-1].odom_frame if own else self._frame, placed)

    def _markers(self) -> MarkerArray:
        placed = self._placed()
        positions = {keyframe.id: pose[:3, 3].tolist() for keyframe, pose in placed}
        markers = {kind: _lines(self._frame, kind, *colour) for kind, colour in COLOURS.items()}
        for edge in self._node.stage.edges():
            if edge.source in positions and edge.target in positions:
                ends = positions[edge.source], positions[edge.target]
                markers[DRAWN_AS.get(edge.kind) or shown_kind(edge)].points.extend(
                    Point(x=x, y=y, z=z) for x, y, z in ends
                )
        for marker in markers.values():
            marker.action = Marker.ADD if marker.points else Marker.DELETE
        return MarkerArray(markers=list(markers.values()))


def _path(frame: str, placed: Placed) -> Path:
    poses = [PoseStamped(header=header(keyframe.stamp, frame), pose=pose_to_msg(pose)) for keyframe, pose in placed]
    return Path(header=poses[-1].header if poses else header(0, frame), poses=poses)


def _lines(frame: str, name: str, red: float, green: float, blue: float) -> Marker:
    marker = Marker(header=header(0, frame), ns=name, type=Marker.LINE_LIST)
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    marker.scale.x = LINE_WIDTH
    return marker
