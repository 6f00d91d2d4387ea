"""Starts the nodes on a running robot."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from loop_closure_ros.parameters.loading import find_file

SWITCHES = {"camera": "camera", "place": "station", "verification": "station", "pose_graph": "station"}


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value="", description="ROS parameter file, or a preset."),
            DeclareLaunchArgument("namespace", default_value="", description="Namespace of the nodes."),
            DeclareLaunchArgument(
                "use_sim_time", default_value="", description="Take the time from /clock. If empty, params_file says."
            ),
            DeclareLaunchArgument("camera", default_value="true", description="Start the camera node."),
            DeclareLaunchArgument("station", default_value="true", description="Start the other three nodes."),
            OpaqueFunction(function=make_nodes),
        ]
    )


def make_nodes(context: LaunchContext) -> list[Node]:
    """An argument that was not given sets nothing, so it overrides neither the file nor an including launch file."""
    parameters: list[object] = []
    params_file = LaunchConfiguration("params_file").perform(context)
    if params_file:
        parameters.append(find_file(params_file))  # launch_ros would go on without a file that is missing.
    if LaunchConfiguration("use_sim_time").perform(context):
        parameters.append({"use_sim_time": LaunchConfiguration("use_sim_time")})
    return [
        Node(
            package="loop_closure_ros",
            executable=f"{stage}_node",
            name=f"{stage}_node",
            namespace=LaunchConfiguration("namespace"),
            parameters=parameters,
            condition=IfCondition(LaunchConfiguration(switch)),
            output="screen",
        )
        for stage, switch in SWITCHES.items()
    ]
