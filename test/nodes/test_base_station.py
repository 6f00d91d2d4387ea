"""Two robots and a base station, each in a network namespace of its own."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from rclpy.serialization import serialize_message
from support.ros import EVERY_FRAME, Bench, drive, transform_of
from tf2_msgs.msg import TFMessage

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.basics import pose_from_msg
from loop_closure_ros.nodes.conversion.keyframes import id_from_msg
from loop_closure_ros.recordings.bags.writer import write_bag

ROBOTS = ("r1", "r2")
CUT_SECONDS = 10


def host(name):
    return f"loop-closure-{os.environ['TEST_HOSTS']}-{name}"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def hosts(network, monkeypatch):
    """The station bridges one cable to each robot. Nothing leads to any other network."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("making network namespaces needs iproute2 and root")
    monkeypatch.setenv("TEST_HOSTS", str(os.getpid()))
    with ExitStack() as stack:
        for name in ("station", *ROBOTS):
            try:
                ip(f"netns add {host(name)}")
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot make a network namespace: {error.stderr.decode()}")
            stack.callback(ip, f"netns delete {host(name)}")
            ip(f"-n {host(name)} link set lo up")
        ip(f"-n {host('station')} link add lan type bridge mcast_snooping 0")
        for name in ROBOTS:
            ip(f"-n {host('station')} link add {name} up master lan type veth peer name lan netns {host(name)}")
        for number, name in enumerate(("station", *ROBOTS), 1):
            ip(f"-n {host(name)} address add 192.0.2.{number}/24 dev lan")
            ip(f"-n {host(name)} link set lan up")
            ip(f"-n {host(name)} route add 224.0.0.0/4 dev lan")
        monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
        monkeypatch.delenv("ROS_LOCALHOST_ONLY", raising=False)
        yield


def test_two_robots_share_one_map_across_a_cut_link(hosts, monkeypatch, tmp_path):
    """Fast DDS reads a process's addresses once, so the station's side needs a new process."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    subprocess.run(["ip", "netns", "exec", host("station"), sys.executable, __file__, tmp_path], check=True)


def map_with_two_robots(station, tmp_path):
    drives = {"r1": drive(1.0), "r2": drive(1.3, start=0.52, seed=1, rate=4)}
    constraints, stored = (
        station.listen(channels.CONSTRAINTS, "/base"),
        station.listen(channels.KEYFRAME_POSES, "/base"),
    )
    keyframes, path = station.listen(channels.KEYFRAMES, "/base"), station.listen(channels.PATH, "/r2")
    tf = {robot: station.listen(channels.Channel("tf", TFMessage), f"/{robot}") for robot in ROBOTS}
    base = ["place", "verification", "pose_graph"]
    station.start(*EVERY_FRAME, f"map.path:={tmp_path}/map.db", stages=base, options=["--namespace=base"])

    def on_robot(robot, *arguments):
        names = [f"--namespace={robot}", "--remap=/tf:=tf", "--remap=/tf_static:=tf_static"]
        return station.command(*arguments, *names, prefix=["ip", "netns", "exec", host(robot)])

    def stored_of(robot):
        return {pose.id.number: pose.frame for pose in stored if pose.id.robot == robot}

    for robot in ROBOTS:
        write_bag(tmp_path / robot, drives[robot].events())
        settings = [*EVERY_FRAME, "link.station:=/base", "link.compress:=true"]
        on_robot(robot, "live", "--nodes=camera", *(f"--param={setting}" for setting in settings))
    station.wait(lambda: station.node.count_publishers("/base/keyframes") == 2)
    on_robot("r1", "play", tmp_path / "r1", "--rate=0")
    station.wait(lambda: len(stored_of("r1")) == drives["r1"].frames)
    on_robot("r2", "play", tmp_path / "r2", "--no-wait")
    station.wait(lambda: len(stored_of("r2")) >= 8)

    ip(f"-n {host('station')} link set r2 nomaster")
    station.player.spin(1)
    before = len(keyframes)
    station.player.spin(CUT_SECONDS - 1)
    assert len(keyframes) == before
    ip(f"-n {host('station')} link set r2 master lan")
    station.wait(lambda: drives["r2"].frames - 1 in stored_of("r2").values())
    station.wait(lambda: path and len(path[-1].poses) == len(stored_of("r2")))

    with MapFile(tmp_path / "map.db", read_only=True) as shared:
        assert {pose.id for pose in shared.poses()} == {id_from_msg(each.pose.id) for each in keyframes}
    assert sorted(stored_of("r2")) == list(range(len(stored_of("r2"))))
    assert len(stored_of("r2")) > drives["r2"].frames - CUT_SECONDS  # The cut lasts for 40 frames.
    assert max(len(serialize_message(each)) for each in keyframes) < 100_000 / 4  # A quarter of 640 x 480.

    def truth(pose):
        return drives[pose.id.robot].truth[pose.frame]

    assert sum(loop.between_robots for loop in constraints) >= 10
    for loop in constraints:
        assert loop.between_robots == (loop.query.id.robot != loop.match.id.robot)
        T_match_query = between(truth(loop.match), truth(loop.query))
        assert distance(T_match_query) < 3
        assert loop.kind != "metric" or distance(between(T_match_query, pose_from_msg(loop.pose))) < 0.3
    for robot in ROBOTS:
        tf[robot].clear()
        T_map_odom = transform_of(station.wait(lambda robot=robot: tf[robot])[-1])
        T_map_true = between(drives["r1"].truth[0], drives[robot].truth[-1])
        assert distance(between(T_map_true, T_map_odom @ drives[robot].odometry[-1])) < 0.3


if __name__ == "__main__":
    with Bench() as bench:
        map_with_two_robots(bench, Path(sys.argv[1]))
