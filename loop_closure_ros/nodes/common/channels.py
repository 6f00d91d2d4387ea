"""The topics between the nodes, each with its type and quality of service."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid, Path
from rcl_interfaces.msg import ParameterEvent
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from loop_closure_ros import msg

KEYFRAMES_IN_FLIGHT = 3  # For each robot. This bounds every queue behind the camera node.
MAX_ROBOTS = 32
BACKLOG = 10_000  # Small messages that may pile up while the pose graph optimises.


@dataclass(frozen=True)
class Channel:
    """A reliable topic. A `latched` one hands its last `depth` messages to a node that starts late."""

    name: str
    type: Any
    depth: int = 1
    latched: bool = False

    def publisher(self, node: Node, namespace: str = "") -> Publisher:
        return node.create_publisher(self.type, self.topic(namespace), self._qos(self.depth, self.latched))

    def subscribe(
        self,
        node: Node,
        callback: Callable[[Any], None],
        namespace: str = "",
        *,
        depth: int = 0,
        only_new: bool = False,
    ) -> Subscription:
        qos = self._qos(depth or self.depth, self.latched and not only_new)
        return node.create_subscription(self.type, self.topic(namespace), callback, qos)

    def topic(self, namespace: str = "") -> str:
        if not namespace:
            return self.name
        return f"{namespace.rstrip('/')}/{self.name}"

    @staticmethod
    def _qos(depth: int, latched: bool) -> QoSProfile:
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        return QoSProfile(depth=depth, durability=durability)


KEYFRAMES = Channel("keyframes", msg.Keyframe, KEYFRAMES_IN_FLIGHT, latched=True)
KEYFRAME_POSES = Channel("keyframe_poses", msg.KeyframePose, KEYFRAMES_IN_FLIGHT * MAX_ROBOTS, latched=True)
CANDIDATES = Channel("candidates", msg.LoopCandidates, 10)
VERDICTS = Channel("verdicts", msg.Verdict, 10, latched=True)
CONSTRAINTS = Channel("constraints", msg.LoopConstraint, 1000)
RETRACTIONS = Channel("retractions", msg.Retraction, 1000)
EDGES = Channel("edges", msg.GraphEdge, 1000)
GRAPH_CHANGES = Channel("graph_changes", msg.GraphChange, 1000)
RELOCALIZATIONS = Channel("relocalizations", msg.Relocalization, MAX_ROBOTS)
CORRECTIONS = Channel("corrections", msg.Correction, MAX_ROBOTS)
CORRECTED_POSES = Channel("corrected_poses", msg.CorrectedPoses, 10)
MAP_OPENED = Channel("map_opened", String, latched=True)
MAP_STATE = Channel("map_state", msg.MapState, latched=True)
LAST_POSES = Channel("last_poses", msg.LastPose, MAX_ROBOTS)
TUNING = Channel("tuning", ParameterEvent, latched=True)
PROGRESS = Channel("progress", msg.Progress)

TRIGGER = Channel("trigger", Header, 100)
INITIAL_POSE = Channel("initialpose", PoseWithCovarianceStamped)

POSE = Channel("pose", PoseWithCovarianceStamped, 10)
STATUS = Channel("localization_status", msg.LocalizationStatus, latched=True)
PATH = Channel("path", Path)
ODOMETRY_PATH = Channel("odometry_path", Path)
GRAPH = Channel("graph", msg.Graph)
MARKERS = Channel("graph_markers", MarkerArray)
GRID = Channel("map", OccupancyGrid, latched=True)
MATCH_IMAGE = Channel("match_image", Image)
DIAGNOSTICS = Channel("/diagnostics", DiagnosticArray, 10)
TF = Channel("/tf", TFMessage, 100)
TF_STATIC = Channel("/tf_static", TFMessage, 100, latched=True)
