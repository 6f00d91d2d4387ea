"""The services that name places in the live map, and the markers that show them."""

from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import qos_profile_sensor_data
from rclpy.subscription import Subscription
from rclpy.task import Future
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from loop_closure_ros.errors import InputError, LoopClosureError
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.named_places import (
    describe_place,
    forget_place,
    newest_keyframe,
    place_at_pose,
    place_at_robot,
    place_poses,
    store_place,
)
from loop_closure_ros.maps.placement import poses_in_map_frame
from loop_closure_ros.nodes.camera.feeds import offer_on
from loop_closure_ros.nodes.common.channels import TF, Channel
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import header, pose_from_msg, pose_to_msg
from loop_closure_ros.nodes.pose_graph.views import LazyView
from loop_closure_ros.recordings.messages.reading import odometry_from_message, transforms_from_message
from loop_closure_ros.recordings.messages.survey import Kind
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.places import NamedPlace
from loop_closure_ros.srv import RemovePlace, SetPlace
from loop_closure_ros.warning_log import WarningLog

PLACES = Channel("places", MarkerArray)
REFRESH_SECONDS = 0.5
ODOMETRY_SECONDS = 3.0  # For which a request waits for the robot's odometry.
ARROW_SIZE = 0.5, 0.08, 0.08
TEXT_HEIGHT = 0.3
COLOUR = ColorRGBA(r=1.0, g=0.3, b=0.7, a=1.0)


class NamedPlaces:
    """Call `changed` when the map or its poses have. The markers are made only while someone subscribes."""

    def __init__(self, node: StageNode) -> None:
        self._node = node
        self._view = LazyView(PLACES.publisher(node), self._markers)
        node.create_service(SetPlace, "set_place", self._set, callback_group=ReentrantCallbackGroup())
        node.create_service(RemovePlace, "remove_place", self._remove)
        node.every(REFRESH_SECONDS, self._view.refresh)

    @property
    def _map(self) -> MapFile:
        return self._node.stage.map

    def changed(self) -> None:
        self._view.stale = True

    async def _set(self, request: SetPlace.Request, response: SetPlace.Response) -> SetPlace.Response:
        try:
            if request.at_pose:
                place = place_at_pose(self._map, request.name, pose_from_msg(request.pose))
            else:
                place = await self._place_at_robot(request.name, request.robot.strip("/") or None)
            store_place(self._map, place)
            response.message = describe_place(place, poses_in_map_frame(self._map))
            response.success = True
        except LoopClosureError as error:
            response.message = str(error)
        self.changed()
        return response

    def _remove(self, request: RemovePlace.Request, response: RemovePlace.Response) -> RemovePlace.Response:
        try:
            forget_place(self._map, request.name)
            response.message = "removed"
            response.success = True
        except LoopClosureError as error:
            response.message = str(error)
        self.changed()
        return response

    async def _place_at_robot(self, name: str, robot: str | None) -> NamedPlace:
        """The robot has moved on since its newest keyframe, and its odometry says how far."""
        if self._node.stage.fault:
            raise InputError(f"the robot's keyframes are not stored, since {self._node.stage.fault}")
        keyframe = newest_keyframe(self._map, robot)
        if keyframe.T_odom_body is None:
            return place_at_robot(name, keyframe)
        if not self._node.stage.is_current(keyframe.id.session_id):
            raise InputError("the robot has sent no keyframe since the map was opened, so its pose is not known")
        T_odom_body = await self._next_odometry(keyframe)
        if T_odom_body is None:
            frames = f"{keyframe.odom_frame} -> {keyframe.body_frame}"
            raise InputError(f"no odometry {frames} came within {ODOMETRY_SECONDS:.0f} s, on its topic or on /tf")
        return place_at_robot(name, newest_keyframe(self._map, keyframe.id.robot), T_odom_body)

    async def _next_odometry(self, keyframe: KeyframePose) -> Pose | None:
        """Odometry is fast and seldom needed, so this node listens to it only for a moment."""
        node = self._node
        answer = Future(executor=node.executor)

        def give(T_odom_body: Pose | None) -> None:
            if not answer.done():
                answer.set_result(T_odom_body)

        subscription = self._listen_to_odometry(keyframe, give)
        timer = node.every(ODOMETRY_SECONDS, lambda: give(None))
        try:
            return await answer
        finally:
            node.destroy_timer(timer)
            node.destroy_subscription(subscription)

    def _listen_to_odometry(self, keyframe: KeyframePose, give: Callable[[Pose], None]) -> Subscription:
        """As the camera node does, it prefers the topic to TF."""
        node = self._node

        def on_odometry(message: Any) -> None:
            give(odometry_from_message(message).T_odom_body)

        def on_transforms(message: Any) -> None:
            for transform in transforms_from_message(message, False, WarningLog(node.counts)):
                if (transform.parent, transform.child) == (keyframe.odom_frame, keyframe.body_frame):
                    give(transform.T_parent_child)

        topic = node.config.topics.odometry
        if keyframe.id.robot != node.robot and not topic.startswith("/"):
            topic = f"/{keyframe.id.robot}/{topic}".replace("//", "/")
        offer = None
        if node.config.odometry.source != "tf":
            offer = offer_on(node, node.resolve_topic_name(topic), [Kind.ODOMETRY, Kind.POSE])
        if offer is not None:
            return offer.subscribe(node, on_odometry, 1)
        return node.create_subscription(TF.type, TF.name, on_transforms, qos_profile_sensor_data)

    def _markers(self) -> MarkerArray:
        """An arrow and a label for each place in the map's frame. Their namespace is its name."""
        stamped = header(0, self._node.config.frames.map)
        markers = [Marker(header=stamped, id=-1, action=Marker.DELETEALL)]
        poses = place_poses(self._map, poses_in_map_frame(self._map)) if self._map.places() else {}
        for name, T_map_place in poses.items():
            arrow = Marker(header=stamped, ns=name, id=0, type=Marker.ARROW, color=COLOUR)
            arrow.pose = pose_to_msg(T_map_place)
            arrow.scale.x, arrow.scale.y, arrow.scale.z = ARROW_SIZE
            label = Marker(header=stamped, ns=name, id=1, type=Marker.TEXT_VIEW_FACING, color=COLOUR, text=name)
            label.pose = pose_to_msg(T_map_place)
            label.pose.position.z += TEXT_HEIGHT
            label.scale.z = TEXT_HEIGHT
            markers += [arrow, label]
        return MarkerArray(markers=markers)
