"""What else may claim map→odom, or the name `map`."""

import subprocess
from dataclasses import replace

import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from support.ros import COMMAND, EVERY_FRAME, drive
from tf2_msgs.msg import TFMessage

from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.basics import header
from loop_closure_ros.records.inputs import Odometry


@pytest.mark.parametrize("channel", [channels.TF, channels.TF_STATIC], ids=["moving", "static"])
def test_another_publisher_of_the_correction_is_named_once(bench, capfd, channel):
    bench.start_all(*EVERY_FRAME)
    tf = bench.listen(channels.TF)
    bench.play_through(drive(0.1))
    bench.wait(lambda: len(tf) > 30 and bench.status("camera"))
    assert "also publishes" not in bench.status("camera")["message"]

    zed = Node("zed_node", namespace="zed")
    bench.callback(zed.destroy_node)
    publisher = channel.publisher(zed)
    edge = TransformStamped(header=header(1, "map"), child_frame_id="odom")
    bench.node.create_timer(0.05, lambda: publisher.publish(TFMessage(transforms=[edge])))
    assert "/zed/zed_node" in bench.wait_for_status("camera", "message", "also publishes map -> odom")["message"]
    heard = len(tf)
    bench.wait(lambda: len(tf) > heard + 20)
    assert capfd.readouterr().err.count("also publishes") == 1

    if channel is channels.TF:
        odometry = TransformStamped(header=header(1, "odom"), child_frame_id="base_link")
        wheels = channels.TF.publisher(bench.node)
        bench.node.create_timer(0.05, lambda: wheels.publish(TFMessage(transforms=[odometry])))
        command = [*COMMAND, "doctor", "--seconds", "6"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as doctor:
            bench.wait(lambda: doctor.poll() is not None)
            assert "/zed/zed_node also publishes map -> odom" in doctor.stdout.read()


def test_odometry_in_the_frame_map_gets_a_parent_of_another_name(bench):
    bench.start_all(*EVERY_FRAME)
    tf, poses = bench.listen(channels.TF), bench.listen(channels.POSE)
    bench.play(replace(each, odom_frame="map") if isinstance(each, Odometry) else each for each in drive(0.1).events())
    bench.wait(lambda: tf and poses)
    edges = {(edge.header.frame_id, edge.child_frame_id) for message in tf for edge in message.transforms}
    assert edges == {("map_corrected", "map")}
    assert {pose.header.frame_id for pose in poses} == {"map_corrected"}
