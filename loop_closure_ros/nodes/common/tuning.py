"""A node's ROS parameters, made from the declarations.

Each parameter is set on the one node that owns it. That node tells the others, since several stages may read it.
"""

from collections.abc import Callable, Iterable
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, ParameterEvent
from rcl_interfaces.msg import SetParametersResult as Result
from rclpy.node import Node
from rclpy.parameter import Parameter

from loop_closure_ros.errors import LoopClosureError, ParameterError
from loop_closure_ros.nodes.common.channels import TUNING
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import Declaration, changed, declaration_of, declarations, values
from loop_closure_ros.parameters.loading import belongs_to_ros

CAMERA_GROUPS = ("sensor", "robot", "calibration", "topics", "link", "localization", "keyframes")
CAMERA_NAMES = (
    "odometry.source",
    "odometry.odom_frame",
    "odometry.body_frame",
    "odometry.wait",
    "odometry.mount",
    "odometry.image_delay",
)
OWNERS = {
    **dict.fromkeys(CAMERA_GROUPS + CAMERA_NAMES, "camera_node"),
    "verification": "verification_node",
    "graph": "pose_graph_node",
    "frames": "pose_graph_node",
    "use_sim_time": "rclpy",
}


def owner(name: str) -> str:
    group = name.partition(".")[0]
    return OWNERS.get(name) or OWNERS.get(group, "place_node")


class Tuning:
    """`configure` either takes the new configuration, or raises and changes nothing."""

    def __init__(self, node: Node, role: str, config: Config, configure: Callable[[Config], None]) -> None:
        self.config = config
        self._configure = configure
        self._owned = {name: declared for name, declared in declarations(config) if owner(name) == role}
        current = values(config)
        for name, declared in self._owned.items():
            node.declare_parameter(name, current[name], _descriptor(declared), ignore_override=True)
        node.set_parameters([Parameter("use_sim_time", value=config.use_sim_time)])
        self._node_name = node.get_fully_qualified_name()
        self._publisher = TUNING.publisher(node)
        station = config.link.station if role == "camera_node" else ""
        TUNING.subscribe(node, self._on_remote_change, station, depth=10)
        node.add_on_set_parameters_callback(self._on_set)
        self._publish()

    def _on_set(self, parameters: Iterable[Parameter]) -> Result:
        """Applying at once is safe, since the descriptors are checked earlier and no later callback refuses."""
        changes = {each.name: each.value for each in parameters if not _handled_by_rclpy(each.name)}
        try:
            for name in changes:
                self._check_owner(name)
            if self.apply(changes):
                self._publish()
        except LoopClosureError as error:
            return Result(successful=False, reason=str(error))
        return Result(successful=True)

    def _check_owner(self, name: str) -> None:
        if name not in self._owned:
            declaration_of(self.config, name)  # Raises if no node has it.
            raise ParameterError(f"parameter {name} belongs to {owner(name)}; set it there")

    def _on_remote_change(self, event: ParameterEvent) -> None:
        parameters = map(Parameter.from_parameter_msg, event.changed_parameters)
        self.apply({each.name: each.value for each in parameters if each.name not in self._owned})

    def apply(self, changes: dict[str, Any]) -> bool:
        """In this node alone. Says whether anything changed."""
        config = changed(self.config, changes)
        if config == self.config:
            return False
        self._configure(config)
        self.config = config
        return True

    def _publish(self) -> None:
        current = values(self.config)
        tunable = [name for name, declared in self._owned.items() if not declared.read_only]
        parameters = [Parameter(name, value=current[name]).to_parameter_msg() for name in tunable]
        self._publisher.publish(ParameterEvent(node=self._node_name, changed_parameters=parameters))


def _handled_by_rclpy(name: str) -> bool:
    return belongs_to_ros(name) or owner(name) == "rclpy"


def _descriptor(declared: Declaration) -> ParameterDescriptor:
    """The type is left open so that 5 is taken for 5.0; `changed` checks it."""
    descriptor = ParameterDescriptor(
        description=declared.description, read_only=declared.read_only, dynamic_typing=True
    )
    if declared.choices:
        descriptor.additional_constraints = "One of: " + ", ".join(map(str, declared.choices))
    if declared.limits:
        low, high = declared.limits
        if isinstance(declared.default, float):
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
        else:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
    return descriptor
