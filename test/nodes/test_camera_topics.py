"""The camera node alone, with the publishers that real robots have."""

import os
import signal
import subprocess
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseStamped, Transform, TransformStamped, Vector3
from rcl_interfaces.msg import Log
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import SetBool
from support.ros import COMMAND, HAS_FILTERS, drive, needs_filters
from tf2_msgs.msg import TFMessage

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.basics import header, packed, pose_to_msg, stamp_from_msg, stamp_to_msg
from loop_closure_ros.nodes.conversion.keyframes import keyframe_from_msg
from loop_closure_ros.nodes.launching.player import messages_of
from loop_closure_ros.parameters.loading import read_parameters
from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.simulation.recording import UNRECTIFIED

KEEP_ALL = "keyframes.keep_all:=true"


class Robot:
    """Publishes (topic, message) pairs, and acknowledges keyframes as the place node does."""

    def __init__(self, bench, messages, *overrides, reliable=True, options=(), start=True):
        self.bench, self.messages, self.keyframes, self.acknowledging = bench, list(messages), [], True
        qos = QoSProfile(depth=500, reliability=ReliabilityPolicy["RELIABLE" if reliable else "BEST_EFFORT"])
        self.publishers = {
            topic: channels.TF_STATIC.publisher(bench.node)
            if topic == "/tf_static"
            else bench.node.create_publisher(kind, topic, qos)
            for topic, kind in {topic: type(message) for topic, message in self.messages}.items()
        }
        self.acknowledge = channels.KEYFRAME_POSES.publisher(bench.node).publish
        self.sent, self.progress = bench.listen(channels.KEYFRAMES), bench.listen(channels.PROGRESS)
        channels.KEYFRAMES.subscribe(bench.node, self.on_keyframe)
        if start:
            self.start_camera(*overrides, options=options)

    def start_camera(self, *overrides, options=()):
        self.live = self.bench.start(*overrides, stages=["camera"], options=options)
        self.bench.wait(lambda: self.bench.status("camera").get("sensor"))
        self.bench.player.spin(0.3)

    def on_keyframe(self, message):
        self.keyframes.append(keyframe_from_msg(message))
        if self.acknowledging:
            self.acknowledge(message.pose)

    def send(self, messages=None, pause=0.02):
        for topic, message in self.messages if messages is None else messages:
            self.publishers[topic].publish(message)
            self.bench.player.spin(pause)

    def send_steadily(self, messages, pause=0):
        """Waits until the node has taken each image in, so that none is lost on the way."""
        for topic, message in messages:
            self.send([(topic, message)], pause)
            if topic == "image":
                stamp = message.header.stamp
                self.bench.wait(lambda stamp=stamp: self.progress and self.progress[-1].image == stamp)

    def expect(self, count):
        self.bench.wait(lambda: len(self.keyframes) >= count)
        return self.keyframes


def messages(simulation, **renamed):
    return [(renamed.get(each.topic, each.topic), each.message) for each in messages_of(simulation.events())]


def on_tf(topic, message):
    if topic != "odom":
        return topic, message
    p, q = message.pose.pose.position, message.pose.pose.orientation
    motion = Transform(translation=Vector3(x=p.x, y=p.y, z=p.z), rotation=q)
    edge = TransformStamped(header=message.header, child_frame_id=message.child_frame_id, transform=motion)
    return "/tf", TFMessage(transforms=[edge])


def preset(name):
    return [f"{parameter}:={value}" for parameter, value in read_parameters(name).items()]


def assert_complete(keyframes, simulation):
    for keyframe in keyframes:
        index = simulation.stamps.index(keyframe.pose.stamp)
        assert np.array_equal(keyframe.image, simulation.pixels(index).image)
        assert keyframe.camera == simulation.scenario.camera
        np.testing.assert_allclose(keyframe.pose.T_odom_body, simulation.odometry[index], atol=1e-9)
        np.testing.assert_allclose(keyframe.pose.T_body_camera, simulation.scenario.T_body_camera, atol=1e-9)


def test_best_effort_publishers_under_a_usb_cameras_names(bench):
    laps = drive(0.25)
    robot = Robot(bench, messages(laps, image="image_raw"), KEEP_ALL, *preset("usb_camera"), reliable=False)
    robot.send()
    assert_complete(robot.expect(5), laps)


def test_compressed_images_a_calibration_file_and_bare_poses(bench, tmp_path):
    laps, file = drive(0.15), tmp_path / "camera.yaml"
    matrix = {"rows": 3, "cols": 3, "data": laps.scenario.camera.matrix.ravel().tolist()}
    lens = {"distortion_model": "plumb_bob", "distortion_coefficients": {"rows": 1, "cols": 5, "data": [0] * 5}}
    file.write_text(yaml.dump({"image_width": 320, "image_height": 240, "camera_matrix": matrix, **lens}))

    def converted(topic, message):
        if topic == "image":
            png = cv2.imencode(".png", np.reshape(message.data, (240, 320)))[1]
            return "/front/image/compressed", CompressedImage(
                header=message.header, format="png", data=packed(png, "B")
            )
        return topic, PoseStamped(header=message.header, pose=message.pose.pose) if topic == "odom" else message

    sent = [converted(*pair) for pair in messages(laps) if pair[0] != "camera_info"]
    robot = Robot(bench, sent, KEEP_ALL, f"calibration:={file}", options=["--remap=image:=/front/image"])
    robot.send()
    assert_complete(robot.expect(laps.frames), laps)


def test_late_odometry_repeated_stamps_bad_messages_and_a_looping_bag(bench):
    laps = drive(0.25)
    static, *rest = messages(laps)
    odometry, infos, images = rest[0::3], rest[1::3], rest[2::3]
    late = [static, *infos[:1], *images[:2]]
    for image, pose in zip(images[2:], odometry, strict=False):
        late += [image, image, pose]
    late += odometry[-2:]
    broken = Image(header=header(laps.stamps[-1] + 1000, "camera_optical"), width=320, height=240, encoding="mono8")
    robot = Robot(bench, late, KEEP_ALL)
    robot.send_steadily([*late, ("image", broken)])
    assert_complete(robot.expect(laps.frames), laps)
    bench.wait_for_status("camera", "message", "step")

    robot.send(rest)
    keyframes = robot.expect(2 * laps.frames)
    assert_complete(keyframes, laps)
    assert [each.pose.id.number for each in keyframes] == 2 * list(range(laps.frames))
    assert len({each.pose.id.session for each in keyframes}) == 2


def test_odometry_on_another_clock_is_named(bench):
    sent = messages(drive(0.75))
    for topic, message in sent:
        if topic == "odom":
            message.header.stamp.sec += 2
    Robot(bench, sent).send(pause=0.01)
    assert "2." in bench.wait_for_status("camera", "message", "/odom")["message"]


def test_silence_names_the_topic_that_has_images(bench):
    bench.node.destroy_subscription(next(each for each in bench.node.subscriptions if each.topic_name == "/progress"))
    bench.node.create_publisher(Image, "/camera/color/image_raw", 1)
    log = bench.listen(channels.Channel("/rosout", Log, latched=True))
    bench.start(stages=["camera"])
    message = bench.wait_for_status("camera", "message", "/camera/color/image_raw")["message"]
    assert "on /image:" in message
    assert bench.wait(lambda: [line.name for line in log if line.msg == message]) == ["camera_node"]


def test_under_overload_the_newest_frames_win_and_drops_are_counted(bench):
    laps = drive(3)
    robot = Robot(bench, messages(laps), KEEP_ALL)
    robot.acknowledging, unanswered = False, iter(robot.sent)
    for first in range(0, len(robot.messages), 30):  # Ten frames for each keyframe that is stored.
        robot.send_steadily(robot.messages[first : first + 30])
        bench.wait(lambda first=first: len(robot.sent) > first // 30)
        robot.acknowledge(next(unanswered).pose)
    robot.acknowledging = True
    for message in robot.sent[:]:
        robot.acknowledge(message.pose)
    bench.wait(lambda: robot.keyframes[-1].pose.stamp == laps.stamps[-1])
    status = bench.wait_for_status("camera", "keyframes", len({each.pose.id for each in robot.keyframes}))
    assert int(status["dropped"]) == int(status["frames"]) - int(status["keyframes"]) > laps.frames / 4


def test_odometry_does_not_fall_behind_the_images_of_a_busy_node(bench):
    laps = drive(3)
    robot = Robot(bench, messages(laps), KEEP_ALL)
    robot.send(robot.messages[:7])
    robot.expect(2)
    camera = robot.live.nodes()["camera"]
    os.kill(camera, signal.SIGSTOP)
    bench.callback(os.kill, camera, signal.SIGCONT)
    robot.send([pair for pair in robot.messages[7:-24] if pair[0] == "odom"] + robot.messages[-24:], pause=0)
    os.kill(camera, signal.SIGCONT)
    bench.wait(lambda: robot.keyframes[-1].pose.stamp == laps.stamps[-1])
    assert_complete(robot.keyframes, laps)
    assert "clock offset" not in bench.wait_for_status("camera", "keyframes", len(robot.keyframes))


def test_keyframes_are_held_while_the_place_node_stalls(bench):
    laps = drive(1.3)
    robot = Robot(bench, messages(laps), KEEP_ALL)
    robot.acknowledging = False
    robot.send_steadily(robot.messages, pause=0.03)
    assert bench.wait_for_status("camera", "unacknowledged", laps.frames)["dropped"] == "0"
    assert len({each.pose.id for each in robot.keyframes}) == channels.KEYFRAMES_IN_FLIGHT

    robot.acknowledging = True
    for message in robot.sent[:]:
        robot.acknowledge(message.pose)
    bench.wait(lambda: {each.pose.stamp for each in robot.keyframes} == set(laps.stamps))


def test_gaps_start_no_session_and_stamps_of_zero_are_named(bench):
    laps = drive(0.275, rate=0.5)
    robot = Robot(bench, messages(laps), KEEP_ALL)
    robot.send()
    assert_complete(robot.expect(laps.frames), laps)
    assert len({each.pose.id.session for each in robot.keyframes}) == 1

    for _, message in robot.messages[1:]:
        message.header.stamp = stamp_to_msg(0)
    robot.send()
    bench.wait_for_status("camera", "message", "zero")


def test_the_doctor_writes_parameters_that_work_with_odometry_from_tf(bench, tmp_path):
    laps, file = drive(0.25), tmp_path / "robot.yaml"
    names = {"image": "/front/image_raw", "camera_info": "/front/camera_info"}
    robot = Robot(bench, [on_tf(*pair) for pair in messages(laps, **names)], start=False)
    doctor = subprocess.Popen([*COMMAND, "doctor", "-o", file], stdout=subprocess.PIPE, text=True)
    static, *at_rest = messages(laps, **names)[:4]
    robot.send([static])
    while doctor.poll() is None:
        for _, message in at_rest:
            message.header.stamp = bench.node.get_clock().now().to_msg()
        robot.send([on_tf(*pair) for pair in at_rest])
    findings = doctor.communicate()[0]
    assert doctor.returncode == 0, findings
    assert all(word in findings for word in ("/front/image_raw", "/front/camera_info", "base_link", "reliable"))

    robot.start_camera(KEEP_ALL, options=[f"--config={file}"])
    robot.send()
    assert_complete(robot.expect(laps.frames), laps)


def test_odometry_whose_frames_have_one_name_takes_its_child_from_tf(bench):
    laps = drive(0.25)
    static, *rest = messages(laps)
    static[1].transforms[0].header.frame_id = "body"
    sent = [static]
    for topic, message in rest:
        if topic == "odom":
            message.header.frame_id = "world"
            message.child_frame_id = "body"
            sent.append(on_tf(topic, message))
            message.child_frame_id = "world"
        sent.append((topic, message))
    robot = Robot(bench, sent, KEEP_ALL, "odometry.source:=topic")
    robot.send()
    keyframes = robot.expect(laps.frames)
    assert_complete(keyframes, laps)
    assert {(each.pose.odom_frame, each.pose.body_frame) for each in keyframes} == {("world", "body")}


def test_triggers_choose_the_keyframes_and_pause_stops_them(bench):
    laps, trigger = drive(0.5), channels.TRIGGER.publisher(bench.node)
    robot = Robot(bench, messages(laps), "keyframes.triggered:=true")
    wanted = [laps.stamps[2] + 7_000_000, laps.stamps[6]]
    for stamp in wanted:
        trigger.publish(header(stamp, ""))
    robot.send_steadily(robot.messages[:40])
    assert [each.pose.stamp for each in robot.expect(2)] == wanted

    assert bench.call(SetBool, "pause", data=True).success
    trigger.publish(header(laps.stamps[15], ""))
    robot.send(robot.messages[40:])
    bench.wait_for_status("camera", "paused frames", laps.frames - 13)
    assert len(robot.keyframes) == 2


def test_map_to_odom_goes_on_by_itself_in_simulated_time(bench):
    laps, tf = drive(0.1), bench.listen(channels.TF)
    clock, corrections = bench.node.create_publisher(Clock, "/clock", 1), channels.CORRECTIONS.publisher(bench.node)
    robot = Robot(bench, messages(laps), KEEP_ALL, "use_sim_time:=true")
    robot.send()
    bench.wait(lambda: robot.sent)
    assessment = msg.Assessment(keyframe=robot.sent[0].pose, state="tracking")
    T_map_body = pose_to_msg(exp(np.array([1.5, 0, 0, 0, 0, 0])))
    corrections.publish(msg.Correction(map_frame="map", assessment=assessment, pose=[T_map_body]))
    for now in laps.stamps:
        clock.publish(Clock(clock=stamp_to_msg(now)))
        bench.wait(lambda now=now: tf and stamp_of(tf[-1].transforms[0]) == now + 200_000_000)
    assert {each.transforms[0].transform.translation.x for each in tf} == {1.5}


@pytest.mark.skipif(HAS_FILTERS, reason="message_filters is installed")
def test_without_message_filters_auto_means_mono_and_rgbd_is_an_error(bench, capfd):
    Robot(bench, messages(drive(0.1, depth=True)))
    assert bench.wait_for_status("camera", "message", "message_filters")["sensor"] == "mono"
    assert bench.start("sensor:=rgbd", stages=["camera"]).wait(timeout=300) == 2
    assert "needs the ROS package message_filters" in capfd.readouterr().err


@needs_filters
def test_a_realsenses_late_or_missing_depth(bench):
    laps, prefix = drive(0.25, depth=True), "/camera/camera"
    names = {"image": f"{prefix}/color/image_raw", "camera_info": f"{prefix}/color/camera_info"}
    sent = messages(laps, depth=f"{prefix}/aligned_depth_to_color/image_raw", **names)
    depths = [pair for pair in sent if "depth" in pair[0]]
    for _, depth in depths:
        depth.header = header(stamp_from_msg(depth.header.stamp) + 7_000_000, depth.header.frame_id)
    robot = Robot(bench, [pair for pair in sent if pair is not depths[4]], KEEP_ALL, *preset("realsense"))
    for _ in range(2):
        robot.send()
    assert_complete(robot.expect(2 * laps.frames), laps)
    for index, keyframe in enumerate(robot.keyframes):
        wanted = None if index % laps.frames == 4 else laps.pixels(index % laps.frames).depth
        assert np.array_equal(keyframe.depth, wanted)


@needs_filters
@pytest.mark.parametrize("configured", [False, True])
def test_an_unrectified_stereo_pair(bench, configured):
    laps = drive(0.15)
    laps = replace(laps, scenario=replace(laps.scenario, T_camera_right=UNRECTIFIED))
    names = {"image": "left/image_raw", "camera_info": "left/camera_info", "right/image": "right/image_raw"}
    names = {old: f"/stereo/{new}" for old, new in {**names, "right/camera_info": "right/camera_info"}.items()}
    robot = Robot(bench, messages(laps, **names if configured else {}), KEEP_ALL, *preset("stereo") * configured)
    robot.send()
    for index, keyframe in enumerate(robot.expect(laps.frames)):
        assert np.array_equal(keyframe.right, laps.pixels(index).right)
        np.testing.assert_allclose(keyframe.T_camera_right, UNRECTIFIED, atol=1e-9)
