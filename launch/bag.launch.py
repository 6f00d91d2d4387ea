"""Starts the nodes and plays a bag, or any other recording, through them. They stay up when it has ended."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution, ThisLaunchFileDir
from launch_ros.substitutions import ExecutableInPackage


def generate_launch_description() -> LaunchDescription:
    live = PythonLaunchDescriptionSource(PathJoinSubstitution([ThisLaunchFileDir(), "live.launch.py"]))
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="Bag, folder or video."),
            DeclareLaunchArgument("rate", default_value="1", description="Times the recorded pace; 0 for no pauses."),
            IncludeLaunchDescription(live, launch_arguments={"use_sim_time": "true"}.items()),
            OpaqueFunction(function=make_player),
        ]
    )


def make_player(context: LaunchContext) -> list[ExecuteProcess]:
    command = [
        ExecutableInPackage("loop-closure", "loop_closure_ros"),
        "play",
        LaunchConfiguration("bag"),
        "--clock",
        ["--rate=", LaunchConfiguration("rate")],
        ["--namespace=", LaunchConfiguration("namespace")],
    ]
    params_file = LaunchConfiguration("params_file").perform(context)
    if params_file:
        command.append(f"--config={params_file}")
    return [ExecuteProcess(cmd=command, output="screen")]
