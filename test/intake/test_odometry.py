from dataclasses import replace

import numpy as np
import pytest
from support.streams import KEEP_ALL, along, drive, feed, frame, odometry, select, sessions, stamp

from loop_closure_ros.geometry.poses import exp, inverse
from loop_closure_ros.intake.stage import CameraStage
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.records.inputs import Frame, Odometry, Transform
from loop_closure_ros.simulation.routes import mount

MOUNT = mount(ahead=0.3, pitch=np.radians(20))
SEQUENCES = ["kitti00", "tum_desk", "euroc_v101"]


def on_base(times, body_frame="base_link"):
    return [replace(e, body_frame=body_frame) if isinstance(e, Odometry) else e for e in drive(times)]


def on_tf(times, parent="odom", child="base_link"):
    return [event for t in times for event in (Transform(stamp(t), parent, child, along(t), static=False), frame(t))]


def played(stamps, poses):
    image = frame(0)
    return [e for t, pose in zip(stamps, poses, strict=True) for e in (Odometry(t, pose), replace(image, stamp=t))]


@pytest.mark.parametrize("body_frame", ["base_link", "/base_link", ""])
def test_the_mount_is_found_across_the_frame_tree(body_frame):
    T_root_body, T_root_head = exp(np.arange(6) / 7), exp(-np.arange(6) / 5)
    tree = [
        Transform(0, "root", "base_link", T_root_body),
        Transform(0, "/head", "/camera", inverse(T_root_head) @ T_root_body @ MOUNT),
        Transform(0, "root", "head", T_root_head),
    ]
    pose = select(tree + on_base(range(3), body_frame))[-1].pose
    assert (pose.odom_frame, pose.body_frame) == ("odom", "base_link")
    assert np.allclose(pose.T_body_camera, MOUNT)
    assert np.allclose(pose.T_odom_body, along(2))


def test_a_missing_transform_is_named_and_never_assumed(caplog):
    keyframes = select([Transform(0, "mast", "camera", MOUNT), *on_base(range(8))])
    assert [(keyframe.pose.T_odom_body, keyframe.pose.body_frame) for keyframe in keyframes] == [(None, "camera")] * 8
    assert caplog.text.count("'base_link' to the camera's 'camera'") == 1


def test_a_moving_mount_is_interpolated():
    pan = [Transform(stamp(t), "base_link", "camera", along(0, t / 5), static=False) for t in np.arange(-0.1, 5, 0.3)]
    for keyframe in select(sorted(pan + on_base(range(4)), key=lambda event: event.stamp)):
        assert np.allclose(keyframe.pose.T_body_camera, along(0, keyframe.pose.frame / 5))


def test_a_fixed_mount_sent_once_on_tf_holds():
    keyframes = select([Transform(stamp(0.5), "base_link", "camera", MOUNT, static=False), *on_base(range(9))])
    assert [np.allclose(keyframe.pose.T_body_camera, MOUNT) for keyframe in keyframes] == [True] * 9


def test_odometry_comes_from_tf_and_leaves_out_the_map_and_other_children():
    others = [Transform(stamp(0), "map", "odom", along(9), False), Transform(stamp(0), "odom", "dock", along(7), False)]
    keyframes = select(
        [*others, Transform(0, "base_footprint", "camera", MOUNT), *on_tf(range(8), child="base_footprint")]
    )
    assert [keyframe.pose.T_odom_body[0, 3] for keyframe in keyframes] == list(range(8))
    assert {keyframe.pose.body_frame for keyframe in keyframes} == {"base_footprint"}


@pytest.mark.parametrize(("source", "x"), [("auto", 12), ("topic", 12), ("tf", 2), ("none", None)])
def test_the_source_of_odometry_can_be_chosen(source, x):
    events = on_tf(range(3), "world", "camera") + [odometry(t, t + 10) for t in range(3)]
    events.sort(key=lambda event: event.stamp)
    pose = select(events, f"odometry.source:={source}", "odometry.odom_frame:=world")[-1].pose.T_odom_body
    assert (None if pose is None else pose[0, 3]) == x


def test_a_cycle_in_the_frame_tree_is_refused(caplog):
    tree = [Transform(0, "base_link", "camera", MOUNT), Transform(0, "camera", "base_link", MOUNT)]
    assert np.allclose(select(tree + on_base([0]))[0].pose.T_body_camera, MOUNT)
    assert "camera -> base_link would close a cycle" in caplog.text


@pytest.mark.parametrize("bad", [np.zeros((4, 4)), np.full((4, 4), np.nan), along(1e300), np.eye(3)])
def test_a_bad_pose_is_refused_and_its_neighbours_serve(caplog, bad):
    events = drive(np.arange(5) / 10)
    events[4] = replace(events[4], T_odom_body=bad, source="/vio")
    assert np.allclose([keyframe.pose.T_odom_body[0, 3] for keyframe in select(events, KEEP_ALL)], np.arange(5) / 10)
    assert "/vio holds a pose" in caplog.text


def test_one_stray_pose_is_ignored():
    events = drive(np.arange(9) / 10, lambda t: 5 + t)
    events[8] = odometry(0.4, 0.0)
    keyframes = select(events, KEEP_ALL)
    assert sessions(keyframes) == [0] * 9
    assert np.allclose(keyframes[4].pose.T_odom_body, along(5.4))


@pytest.mark.parametrize("outage", [0, 5])
@pytest.mark.parametrize("speed", [0.0, 0.2, 10.0])
def test_a_reset_to_the_origin_starts_a_session(caplog, speed, outage):
    before = drive(np.arange(10) / 10, lambda t: 0.3 + 5 * speed * (t + 1))
    after = drive(np.arange(10, 20) / 10 + outage, lambda t: speed * (t - 1 - outage))
    assert sessions(select(before + after, KEEP_ALL)) == [0] * 10 + [1] * 10
    assert "odometry jumped by" in caplog.text


@pytest.mark.parametrize("jump", [along(1.0), along(0, 1.2)])
def test_a_jump_starts_a_session_and_nothing_is_interpolated_across_it(jump):
    samples = [Odometry(stamp(t), along(4 + t) @ (jump if t > 1 else np.eye(4))) for t in np.arange(-0.05, 2.1, 0.1)]
    keyframes = select(sorted(samples + [frame(t / 2) for t in range(5)], key=lambda event: event.stamp), KEEP_ALL)
    assert sessions(keyframes) == [0, 0, 0, 1, 1]
    assert [keyframe.pose.T_odom_body is None for keyframe in keyframes] == [False, False, True, False, False]


@pytest.mark.parametrize(
    "position",
    [lambda t: 30 * t, lambda t: 3 + 10 * max(0, t - 1), lambda t: 3 + 10 * min(t, 1), lambda t: 2 * t - 2],
    ids=["fast from the first sample", "sudden start", "sudden stop", "through the origin"],
)
def test_abrupt_motion_is_no_jump(position):
    assert sessions(select(drive(np.arange(20) / 10, position), KEEP_ALL)) == [0] * 20


def test_odometry_stamped_in_bursts_is_no_jump():
    random = np.random.default_rng(0)
    times = np.maximum.accumulate(np.arange(200) / 50 + random.choice([0, 0.04], 200)) + np.arange(200) * 1e-5
    stage = CameraStage(load_config())
    feed(stage, [odometry(t, 15 * index / 50) for index, t in enumerate(times)])
    assert not stage.warnings.current()


def test_frames_in_an_outage_go_on_without_odometry_in_the_same_session(caplog):
    events = [e for e in on_base(range(12)) if isinstance(e, Frame) or not stamp(3) <= e.stamp <= stamp(4)]
    keyframes = select([Transform(0, "base_link", "camera", MOUNT), *events])
    assert [keyframe.pose.frame for keyframe in keyframes if keyframe.pose.T_odom_body is None] == [3, 4]
    assert {(keyframe.pose.id.session, keyframe.pose.body_frame) for keyframe in keyframes} == {(0, "base_link")}
    assert "odometry has no pose at" in caplog.text


@pytest.mark.parametrize("thinning", [1, 3])
@pytest.mark.parametrize("sequence", SEQUENCES)
def test_real_motion_is_one_session(data, sequence, thinning):
    stamps, poses = read_trajectory(data / sequence / "odometry.txt")
    keyframes = select(played(stamps[::thinning], poses[::thinning]), KEEP_ALL)
    assert sessions(keyframes) == [0] * len(stamps[::thinning])


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_reset_in_real_motion_is_found(data, sequence):
    stamps, poses = read_trajectory(data / sequence / "odometry.txt")
    for cut in range(20, 90, 10):
        restarted = [*poses[:cut], *(inverse(poses[cut]) @ poses[cut:100])]
        assert sessions(select(played(stamps[:100], restarted), KEEP_ALL)) == [0] * cut + [1] * (100 - cut)
