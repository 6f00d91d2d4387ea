import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.ros import LAP, PATIENCE, drive

from loop_closure_ros.nodes.common import channels
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.recordings.messages.reading import stamp_of

pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS distribution")

LAUNCH = Path(__file__).parents[2] / "launch"
ROS2_LAUNCH = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource

file, *arguments = sys.argv[1:]
pairs = [argument.split(":=") for argument in arguments]
included = IncludeLaunchDescription(AnyLaunchDescriptionSource(file), launch_arguments=pairs)
service = LaunchService()
service.include_launch_description(LaunchDescription([included]))
sys.exit(service.run())
"""


def launch(bench, file, *arguments):
    command = [sys.executable, "-c", ROS2_LAUNCH, LAUNCH / file, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    bench.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
    return process


def interrupt(process):
    os.killpg(process.pid, signal.SIGINT)
    log = process.communicate(timeout=60)[0]
    assert "Traceback" not in log
    assert not re.search(r"_node-\d+\]: process has died", log)


def test_a_bag_closes_loops_in_a_namespace(bench, tmp_path):
    laps, parameters = drive(), tmp_path / "robot.yaml"
    write_bag(tmp_path / "bag", laps.events())
    parameters.write_text("/**:\n  ros__parameters:\n    keyframes:\n      keep_all: true\n")
    constraints, tf = bench.listen(channels.CONSTRAINTS, "/r1"), bench.listen(channels.TF)
    # At its own pace: without pauses, the bag may end before the bench has discovered the nodes.
    arguments = f"bag:={tmp_path}/bag", f"params_file:={parameters}", "namespace:=r1", "rate:=1"
    process = launch(bench, "bag.launch.py", *arguments)
    bench.wait(lambda: any(loop.query.frame == laps.frames - 1 for loop in constraints))
    bench.wait(lambda: tf)
    assert abs(constraints[-1].query.frame - constraints[-1].match.frame - LAP) <= 2
    assert constraints[-1].query.id.robot == "r1"
    assert abs(stamp_of(tf[-1].transforms[0]) - laps.stamps[-1]) < 10**10
    [log] = tmp_path.glob("ros/log/[0-9]*/launch.log")  # Kilted also links it as `latest`.
    bench.wait(lambda: re.search(r"loop-closure-\d+\]: process has finished cleanly", log.read_text()))
    interrupt(process)


def test_a_robot_starts_only_its_camera_node_with_the_defaults(bench):
    process = launch(bench, "live.launch.py", "station:=false")
    bench.wait(lambda: bench.status("camera"))
    assert "place_node" not in bench.node.get_node_names()
    interrupt(process)


@pytest.mark.parametrize(("arguments", "use_sim_time"), [([], True), (["use_sim_time:=false"], False)])
def test_only_an_argument_that_is_given_overrides_the_file(bench, tmp_path, arguments, use_sim_time):
    file = tmp_path / "robot.yaml"
    file.write_text("/**: {ros__parameters: {use_sim_time: true}}")
    process = launch(bench, "live.launch.py", "station:=false", f"params_file:={file}", *arguments)
    assert bench.get("camera_node", "use_sim_time") is use_sim_time
    interrupt(process)


def test_a_killed_node_returns_to_its_map(bench):
    process = launch(bench, "live.launch.py", "camera:=false", "namespace:=base")
    opened = bench.listen(channels.MAP_OPENED, "/base")
    for starts in (1, 2):
        started = next(line for line in process.stdout if re.search(r"place_node-\d+\]: process started", line))
        bench.wait(lambda starts=starts: len(opened) == starts)
        os.kill(int(re.search(r"pid \[(\d+)\]", started)[1]), signal.SIGKILL)
    bench.wait(lambda: len(opened) == 3)
    assert len({path.data for path in opened}) == 1
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[0]


def test_a_node_that_refuses_its_parameters_is_not_restarted(bench, tmp_path):
    file = tmp_path / "robot.yaml"
    file.write_text("/**: {ros__parameters: {sensor: sonar}}")
    log = launch(bench, "live.launch.py", "station:=false", f"params_file:={file}").communicate(timeout=PATIENCE)[0]
    assert log.count("process started") == 1
    assert "sonar" in log


def test_a_missing_parameter_file_starts_no_node(bench):
    process = launch(bench, "live.launch.py", "params_file:=missing.yaml")
    log = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode != 0
    assert "missing.yaml is neither a parameter file nor a preset" in log
    assert "process started" not in log
