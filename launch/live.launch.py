"""Starts the nodes on a running robot, and again if one dies."""

from functools import partial
from uuid import uuid4

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, TimerAction
from launch.conditions import IfCondition
from launch.events.process import ProcessExited
from launch.logging import get_logger, launch_config
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from loop_closure_ros.nodes.common.resuming import NOTE_VARIABLE
from loop_closure_ros.nodes.launching.restarts import Restarts
from loop_closure_ros.parameters.loading import find_file

RESTART_SECONDS = 1.0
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
    environment = {NOTE_VARIABLE: f"{launch_config.log_dir}/open-map-{uuid4().hex}.json"}
    return [
        Node(
            package="loop_closure_ros",
            executable=f"{stage}_node",
            name=f"{stage}_node",
            namespace=LaunchConfiguration("namespace"),
            parameters=parameters,
            condition=IfCondition(LaunchConfiguration(switch)),
            output="screen",
            additional_env=environment,
            on_exit=partial(restart, stage, Restarts(stage)),
        )
        for stage, switch in SWITCHES.items()
    ]


def restart(stage: str, restarts: Restarts, ended: ProcessExited, context: LaunchContext) -> list[Action]:
    """`respawn` would also restart a node that refuses its parameters, and do so for ever.

    The command is taken as it was run, since the namespace and parameters of an including file are out of scope by now.
    """
    is_switched_off = stage == "pose_graph" and ended.returncode == 0  # By graph.enabled.
    if context.is_shutdown or is_switched_off:
        return []
    if not restarts.allow(ended.returncode, get_logger(ended.process_name)):
        return []
    on_exit = partial(restart, stage, restarts)
    again = ExecuteProcess(cmd=ended.cmd, cwd=ended.cwd, env=ended.env, output="screen", on_exit=on_exit)
    return [TimerAction(period=RESTART_SECONDS, actions=[again])]
