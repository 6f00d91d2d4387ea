"""A node's ROS parameters, made from the declarations.

Each parameter is set on the one node that owns it. That node tells the others, since several stages may read it.
"""

from collections.abc import Callable, Iterable
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, ParameterEvent
from rcl_interfaces.msg import SetParametersResult as Result
from rclpy.node import Node
from rclpy.parameter import Parameter

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.nodes.common.channels import TUNING
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import Declaration, changed, declarations, values
from loop_closure_ros.parameters.loading import belongs_to_ros

CAMERA_GROUPS = ("sensor", "robot", "calibration", "topics", "link", "keyframes")
CAMERA_NAMES = ("odometry.source", "odometry.odom_frame", "odometry.body_frame", "odometry.wait")
OWNERS = {
    **dict.fromkeys(CAMERA_GROUPS + CAMERA_NAMES, "camera_node"),
    "verification": "verification_node",
    "graph": "pose_graph_node",
    "frames": "pose_graph_node",
    "use_sim_time": "rclpy",
}


def owner(name: str) -> str:
    return OWNERS.get(name) or OWNERS.get(name.partition(".")[0], "place_node")


def initial_config(node: Node) -> Config:
    """Take what the node was started with. It must have declared its overrides automatically."""
    given = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    ours = {name: value for name, value in given.items() if not belongs_to_ros(name)}
    for name in ours.keys() - {"use_sim_time"}:
        node.undeclare_parameter(name)
    return changed(Config(), ours)


class Tuning:
    """`configure` either takes the new configuration, or raises and changes nothing."""

    def __init__(self, node: Node, role: str, config: Config, configure: Callable[[Config], None]) -> None:
        self.config, self._configure = config, configure
        self._owned = {name: declared for name, declared in declarations(config) if owner(name) == role}
        current = values(config)
        for name, declared in self._owned.items():
            node.declare_parameter(name, current[name], _descriptor(declared), ignore_override=True)
        self._name = node.get_fully_qualified_name()
        self._publisher = TUNING.publisher(node)
        TUNING.subscribe(node, self._follow, config.link.station if role == "camera_node" else "", depth=10)
        node.add_on_set_parameters_callback(self._on_set)
        self._announce()

    def _on_set(self, parameters: Iterable[Parameter]) -> Result:
        """Applying at once is safe, since the descriptors are checked earlier and no later callback refuses."""
        try:
            if self._apply({each.name: each.value for each in parameters if each.name in self._owned}):
                self._announce()
        except LoopClosureError as error:
            return Result(successful=False, reason=str(error))
        return Result(successful=True)

    def _follow(self, event: ParameterEvent) -> None:
        parameters = map(Parameter.from_parameter_msg, event.changed_parameters)
        self._apply({each.name: each.value for each in parameters if each.name not in self._owned})

    def _apply(self, changes: dict[str, Any]) -> bool:
        config = changed(self.config, changes)
        if config == self.config:
            return False
        self._configure(config)
        self.config = config
        return True

    def _announce(self) -> None:
        current = values(self.config)
        tunable = [Parameter(name, value=current[name]) for name, each in self._owned.items() if not each.read_only]
        self._publisher.publish(
            ParameterEvent(node=self._name, changed_parameters=[each.to_parameter_msg() for each in tunable])
        )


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
