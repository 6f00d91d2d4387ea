"""A robot behind a Fast DDS Discovery Server, which listens on loopback, and the demo beside that robot."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from support.ros import COMMAND, PATIENCE, Bench, drive

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.nodes.common import channels, transport
from loop_closure_ros.nodes.conversion.keyframes import keyframe_from_msg
from loop_closure_ros.nodes.launching import private

OAK_TOPIC = "/oakd/rgb/preview/image_raw"
PROFILE = "client.xml"
CLIENT_PROFILE = """
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="client" is_default_profile="true">
    <rtps><builtin><discovery_config>
      <discoveryProtocol>CLIENT</discoveryProtocol>
      <discoveryServersList>{server}</discoveryServersList>
    </discovery_config></builtin></rtps>
  </participant>
</profiles>
"""
LOCATOR = "<locator><udpv4><address>127.0.0.1</address><port>{port}</port></udpv4></locator>"
SERVER_BEFORE_KILTED = """
<RemoteServer prefix="44.53.00.5f.45.50.52.4f.53.49.4d.41">
  <metatrafficUnicastLocatorList>{locator}</metatrafficUnicastLocatorList>
</RemoteServer>
"""


@pytest.fixture
def server_port(network):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    command = ["fastdds", "discovery", "-i", "0", "-l", "127.0.0.1", "-p", str(port)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        try:
            assert "Server" in server.stdout.readline()
            yield port
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture
def beside_robot(server_port, tmp_path):
    """Runs a scenario in a new process, since a process that once was a client of a server stays one.

    Its environment is the one that a TurtleBot 4 gives to its services.
    """
    server = LOCATOR.format(port=server_port)
    if transport.profile_variable() == transport.BEFORE_KILTED:
        server = SERVER_BEFORE_KILTED.format(locator=server)
    (tmp_path / PROFILE).write_text(CLIENT_PROFILE.format(server=server))
    environment = {
        **os.environ,
        "ROS_DISCOVERY_SERVER": f"127.0.0.1:{server_port}",
        "ROS_SUPER_CLIENT": "False",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]),
    }

    def run(scenario):
        return subprocess.run([sys.executable, __file__, scenario.__name__], cwd=tmp_path, env=environment).returncode

    return run


def use_client_profile():
    """For the processes that start from now on. It overrules the environment."""
    os.environ[transport.profile_variable()] = PROFILE


def camera_node_lists_other_images(robot):
    robot.node.create_publisher(Image, OAK_TOPIC, 1)
    robot.node.destroy_subscription(next(each for each in robot.node.subscriptions if each.topic_name == "/progress"))
    robot.start(stages=["camera"])
    robot.wait_for_status("camera", "message", f"images are on {OAK_TOPIC}")


def camera_node_makes_keyframes(robot):
    laps = drive(0.075)
    keyframes = robot.listen(channels.KEYFRAMES)
    stored = channels.KEYFRAME_POSES.publisher(robot.node)
    channels.KEYFRAMES.subscribe(robot.node, lambda keyframe: stored.publish(keyframe.pose))
    robot.start("keyframes.keep_all:=true", stages=["camera"])
    robot.wait(lambda: robot.status("camera"))
    robot.play(laps.events())
    robot.wait(lambda: len(keyframes) >= laps.frames)
    last = keyframe_from_msg(keyframes[laps.frames - 1])
    np.testing.assert_allclose(last.pose.T_odom_body, laps.odometry[-1], atol=1e-9)


def camera_node_makes_keyframes_as_a_plain_client(robot):
    use_client_profile()
    camera_node_makes_keyframes(robot)


def doctor_sees_the_robot(robot):
    robot.node.create_publisher(Image, OAK_TOPIC, 1)
    doctor = subprocess.run([*COMMAND, "doctor"], capture_output=True, text=True, timeout=PATIENCE)
    assert OAK_TOPIC in doctor.stdout


def doctor_names_a_profile_that_blinds_it(robot):
    use_client_profile()
    doctor = subprocess.run([*COMMAND, "doctor", "--seconds=0.1"], capture_output=True, text=True, timeout=PATIENCE)
    assert f"{PROFILE} hides the robot's topics" in doctor.stderr


def demo_closes_loops_and_never_reaches_the_robot(robot):
    """Any one of these settings would lead to the robot, or to no middleware at all."""
    use_client_profile()
    for name in transport.PROFILES_IN_WORKING_FOLDER:
        shutil.copy(PROFILE, name)
    del os.environ["SKIP_DEFAULT_XML_FILE"]
    Path("environment.json").write_text(json.dumps({"ROS_DISCOVERY_SERVER": os.environ["ROS_DISCOVERY_SERVER"]}))
    os.environ["FASTDDS_ENVIRONMENT_FILE"] = "environment.json"
    os.environ["RMW_IMPLEMENTATION"] = "rmw_zenoh_cpp"
    odometry = robot.listen(channels.Channel("/odom", Odometry))
    transforms = robot.listen(channels.TF)

    output = subprocess.check_output([*COMMAND, "demo"], text=True, timeout=900)

    before, after = (float(line.split()[-2]) for line in output.splitlines()[-2:])
    assert output.count("  loop: ") > 30
    assert after < before / 2
    robot.player.spin(0.5)
    assert odometry == transforms == robot.reports == []


@pytest.mark.parametrize(
    "scenario",
    [
        camera_node_lists_other_images,
        camera_node_makes_keyframes,
        camera_node_makes_keyframes_as_a_plain_client,
        doctor_sees_the_robot,
        doctor_names_a_profile_that_blinds_it,
        demo_closes_loops_and_never_reaches_the_robot,
    ],
)
def test_under_a_discovery_server(beside_robot, scenario):
    assert beside_robot(scenario) == 0


def test_the_demo_refuses_the_domain_of_a_robot_on_this_host(bench):
    bench.node.create_publisher(Odometry, "/odom", 1)
    command = [*COMMAND, "demo", "--watch", os.environ["ROS_DOMAIN_ID"]]
    demo = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert demo.returncode == 2
    assert "something publishes odom" in demo.stderr
    assert "rviz2 -d" in demo.stdout


def test_the_private_domain_is_never_the_users(monkeypatch):
    monkeypatch.setattr(private, "PRIVATE_DOMAINS", range(10 * os.getpid(), 10 * os.getpid() + 2))
    monkeypatch.setenv("ROS_DOMAIN_ID", str(private.PRIVATE_DOMAINS[0]))
    assert private.claim_domain.__wrapped__() == private.PRIVATE_DOMAINS[1]


def test_without_fast_dds_the_demo_says_what_to_install(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(private, "MIDDLEWARE", "rmw_missing_cpp")
    with pytest.raises(LoopClosureError, match="needs rmw_missing_cpp to keep its nodes away from any robot"):
        private.use_private_network()


if __name__ == "__main__":
    with Bench() as bench:
        globals()[sys.argv[1]](bench)
