"""The place node's services on the map: named places, exports, and the dated map's life."""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from loop_closure_ros.srv import Export, RemovePlace, SetPlace
from nav_msgs.msg import Odometry
from rclpy.node import Node
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker

from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.context import make_executor, ros_context
from loop_closure_ros.nodes.conversion.basics import header, pose_from_msg, pose_to_msg
from loop_closure_ros.nodes.conversion.keyframes import corrected_to_msg
from loop_closure_ros.nodes.place import named_places
from loop_closure_ros.nodes.place.node import PlaceNode
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose

FORMAT_1 = Path(__file__).parents[1] / "maps" / "format_1.db"
MOST_SPINS = 20_000
KEYFRAME = KeyframeId("", 0, 0)


def at(x, y):
    return exp(np.array([x, y, 0, 0, 0, 0.0]))


@pytest.fixture
def start(network, monkeypatch):
    """Starts a place node in this process, and a client beside it."""
    with ExitStack() as stack:

        def started(*overrides):
            arguments = ["place_node", "--ros-args", *(word for each in overrides for word in ("-p", each))]
            monkeypatch.setattr("sys.argv", arguments)
            stack.enter_context(ros_context(arguments))
            node = stack.enter_context(closing(PlaceNode()))
            client = Node("client")
            stack.callback(client.destroy_node)
            executor = make_executor(node, client)

            def wait(condition):
                for _ in range(MOST_SPINS):
                    if condition():
                        return condition()
                    executor.spin_once(0.02)
                pytest.fail("timed out")

            def request(service, name, /, **fields):
                caller = client.create_client(service, name)
                wait(caller.service_is_ready)
                return caller.call_async(service.Request(**fields))

            def call(service, name, /, **fields):
                return wait(request(service, name, **fields).result)

            return SimpleNamespace(node=node, client=client, wait=wait, request=request, call=call, stop=stack.close)

        yield started


def store_keyframe(stage):
    image = np.random.default_rng(0).integers(256, size=(180, 240), dtype=np.uint8)
    prepared = stage.prepare(Keyframe(KeyframePose(KEYFRAME, 0, 0, at(1, 0), body_frame="base_link"), image))
    stage.track(prepared)
    stage.store(prepared)
    stage.store_poses({KEYFRAME: at(1, 0)})


def shown(heard):
    """The position of each place, by the newest markers."""
    arrows = (
        [marker for marker in heard[-1].markers if marker.action == Marker.ADD and not marker.text] if heard else []
    )
    return {marker.ns: pose_from_msg(marker.pose)[:2, 3].round(3).tolist() for marker in arrows}


@pytest.mark.parametrize("source", ["odom", "/tf"])
def test_places_are_set_at_the_robot_or_a_pose_and_follow_corrections(start, source):
    live = start()
    assert "no keyframe" in live.call(SetPlace, "set_place", name="dock").message
    store_keyframe(live.node.stage)
    message = Odometry(header=header(1, "odom"), child_frame_id="base_link")
    message.pose.pose = pose_to_msg(at(1.25, 0))
    if source == "/tf":
        message = TFMessage(transforms=[TransformStamped(header=message.header, child_frame_id="base_link")])
        message.transforms[0].transform.translation.x = 1.25
    publisher = live.client.create_publisher(type(message), source, 1)
    live.client.create_timer(0.02, lambda: publisher.publish(message))
    live.wait(lambda: live.node.count_publishers(source))
    heard = []
    named_places.PLACES.subscribe(live.client, heard.append)

    assert live.call(SetPlace, "set_place", name="dock").success
    assert live.call(SetPlace, "set_place", name="door", at_pose=True, pose=pose_to_msg(at(3, 4))).success
    assert live.wait(lambda: shown(heard) == {"dock": [1.25, 0], "door": [3, 4]})
    corrections = channels.CORRECTED_POSES.publisher(live.client)
    live.wait(corrections.get_subscription_count)
    corrected = corrected_to_msg({KEYFRAME: at(1, 2)})
    corrected.opening = live.node.map_state.opening
    corrections.publish(corrected)
    assert live.wait(lambda: shown(heard) == {"dock": [1.25, 2], "door": [3, 6]})
    assert [live.call(RemovePlace, "remove_place", name="dock").success for _ in range(2)] == [True, False]
    assert live.wait(lambda: list(shown(heard)) == ["door"])
    assert not live.node.count_subscribers(source)


def test_without_odometry_the_robots_pose_is_not_guessed(start, monkeypatch):
    monkeypatch.setattr(named_places, "ODOMETRY_SECONDS", 0.05)
    live = start()
    store_keyframe(live.node.stage)
    answer = live.call(SetPlace, "set_place", name="dock")
    assert not answer.success and "no odometry odom -> base_link" in answer.message


def test_one_export_runs_at_a_time(start, tmp_path):
    path = shutil.copy(FORMAT_1, tmp_path / "map.db")
    live = start(f"map.path:={path}", "map.read_only:=true")
    running = live.request(Export, "export", folder=str(tmp_path / "one"), images=True)
    refused = live.call(Export, "export", folder=str(tmp_path / "two"))
    assert not refused.success and "another export is running" in refused.message
    assert live.wait(running.result).success
    assert len(list((tmp_path / "one/images").iterdir())) == 5
    assert "read-only" in live.call(SetPlace, "set_place", name="dock", at_pose=True).message
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_an_export_has_a_time_limit(start, tmp_path):
    live = start("map.export_timeout:=0.01")
    for _ in range(2):
        answer = live.call(Export, "export", folder=str(tmp_path / "export"))
        assert not answer.success and "map.export_timeout" in answer.message


def test_only_a_dated_map_with_keyframes_is_kept(start, tmp_path):
    live = start()
    assert live.call(Trigger, "reset").success
    kept = live.node.stage.map.path
    store_keyframe(live.node.stage)
    assert f"{kept} is kept" in live.call(Trigger, "reset").message
    live.stop()
    assert list((tmp_path / "ros/loop_closure_ros").iterdir()) == [kept]
