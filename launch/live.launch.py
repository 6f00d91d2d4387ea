"""Starts the nodes on a running robot."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

PACKAGE = "loop_closure_ros"
SWITCHES = {"camera": "camera", "place": "station", "verification": "station", "pose_graph": "station"}


def generate_launch_description() -> LaunchDescription:
    defaults = PathJoinSubstitution([FindPackageShare(PACKAGE), "config", "default.yaml"])
    arguments = [
        DeclareLaunchArgument("params_file", default_value=defaults, description="ROS parameter file."),
        DeclareLaunchArgument("namespace", default_value="", description="Namespace of the nodes."),
        DeclareLaunchArgument("use_sim_time", default_value="false", description="Take the time from /clock."),
        DeclareLaunchArgument("camera", default_value="true", description="Start the camera node."),
        DeclareLaunchArgument("station", default_value="true", description="Start the other three nodes."),
    ]
    nodes = [
        Node(
            package=PACKAGE,
            executable=f"{stage}_node",
            name=f"{stage}_node",
            namespace=LaunchConfiguration("namespace"),
            parameters=[LaunchConfiguration("params_file"), {"use_sim_time": LaunchConfiguration("use_sim_time")}],
            condition=IfCondition(LaunchConfiguration(switch)),
            output="screen",
        )
        for stage, switch in SWITCHES.items()
    ]
    return LaunchDescription([*arguments, *nodes])
