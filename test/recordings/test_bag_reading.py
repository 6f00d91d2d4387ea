import re
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.bags import CONTAINERS, CRASHES, messages_of, raw, whole
from support.streams import CAMERA, KEEP_ALL, along, drive, frame, odometry, select, stamp, view

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.writer import make_message, write_bag
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.inputs import Frame, Odometry, Transform

TIMES = [index / 10 for index in range(12)]
MOUNT = Transform(stamp(0), "base_link", "camera", along(0.3, 0.2))


def depth_at(seconds):
    return np.full((240, 320), 1 + seconds, np.float32)


def rgbd(times=TIMES):
    steps = [(odometry(t, body_frame="base_link"), frame(t, depth=depth_at(t))) for t in times]
    return [MOUNT, *(event for step in steps for event in step)]


def written(tmp_path, messages):
    return whole("mcap")(tmp_path / "bag", messages)


def frames_of(path, sensor="auto", **options):
    events = open_recording(path, RecordingOptions(**options), sensor).events()
    return [event for event in events if isinstance(event, Frame)]


def restamped(outgoing, shift):
    time = outgoing.stamp + shift
    made = make_message("builtin_interfaces/msg/Time", sec=time // 10**9, nanosec=time % 10**9)
    header = replace(outgoing.message.header, stamp=made)
    return outgoing._replace(stamp=time, message=replace(outgoing.message, header=header))


def renamed(messages, names):
    """A topic may go to several names, or to none."""
    return [each._replace(topic=name) for each in messages for name in names.get(each.topic, [each.topic])]


def assert_replayed(keyframes):
    for keyframe, seconds in zip(keyframes, TIMES, strict=False):
        assert (keyframe.pose.stamp, keyframe.pose.body_frame) == (stamp(seconds), "base_link")
        assert keyframe.camera == CAMERA
        assert np.array_equal(keyframe.image, view(seconds))
        assert np.array_equal(keyframe.depth, depth_at(seconds))
        np.testing.assert_allclose(keyframe.pose.T_odom_body, along(seconds), atol=1e-9)
        np.testing.assert_allclose(keyframe.pose.T_body_camera, MOUNT.T_parent_child, atol=1e-9)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_replays_what_was_written(tmp_path, container):
    (tmp_path / "plain").mkdir()
    path = CONTAINERS[container](tmp_path / "plain" / "bag", messages_of(rgbd())).relative_to(tmp_path / "plain")
    recording = open_recording((tmp_path / "plain").rename(tmp_path / "run #1?") / path)
    keyframes = select(recording.events(), KEEP_ALL)
    assert recording.frames == len(keyframes) == len(TIMES)
    assert_replayed(keyframes)


@pytest.mark.parametrize("container", CRASHES)
def test_a_bag_that_was_cut_off_is_read_up_to_there_and_left_alone(tmp_path, container, caplog):
    path = CRASHES[container](tmp_path / "bag", messages_of(rgbd()))
    before = {file: file.read_bytes() for file in path.iterdir()}
    keyframes = select(open_recording(path).events(), KEEP_ALL)
    assert len(TIMES) - 4 <= len(keyframes) < len(TIMES)
    assert_replayed(keyframes)
    assert caplog.text.count("cut off") == 1
    assert before == {file: file.read_bytes() for file in path.iterdir()}


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    (file,) = whole("sqlite3")(tmp_path / "bag", messages_of(rgbd())).glob("*.db3")
    with closing(sqlite3.connect(file)) as database:
        rows = database.execute("SELECT * FROM messages").fetchall()
        database.executescript("DELETE FROM messages; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        database.commit()
        shutil.copytree(file.parent, tmp_path / "crashed")
    assert len(frames_of(tmp_path / "crashed")) == len(TIMES)


def test_an_empty_last_part_is_passed_over(tmp_path, caplog):
    path = CONTAINERS["split"](tmp_path / "bag", messages_of(rgbd()))
    (path / "run_11.mcap").touch()
    assert len(frames_of(path)) == len(TIMES)
    assert "run_11.mcap" in caplog.text


@pytest.mark.parametrize("name", ["x.mcap", "x.db3", "x.bag", "x.db3.zstd"])
@pytest.mark.parametrize("content", [b"", b"not a bag at all" * 100])
def test_a_file_that_is_no_bag_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_recording(tmp_path / name)


def test_a_bag_is_never_overwritten(tmp_path):
    with pytest.raises(InputError, match="exists"):
        write_bag(tmp_path, rgbd())


def test_memory_does_not_grow_with_the_bag(tmp_path):
    write_bag(tmp_path / "bag", drive(index / 10 for index in range(400)))  # 30 MB.
    events = open_recording(tmp_path / "bag").events()
    tracemalloc.start()
    count = sum(isinstance(event, Frame) for event in events)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 400
    assert peak < 8e6


def test_a_bad_frame_is_refused_alone_and_still_counted(tmp_path, caplog):
    messages = list(messages_of(rgbd()))
    images = [each.message for each in messages if each.topic == "image"]
    images[0].step, images[4].data = 0, images[4].data[:100]
    keyframes = select(open_recording(written(tmp_path, messages)).events(), KEEP_ALL)
    assert [keyframe.pose.frame for keyframe in keyframes] == [1, 2, 3, *range(5, 12)]
    assert "/image: the step is 0" in caplog.text


def test_a_message_that_cannot_be_deserialised_is_refused_alone(tmp_path, caplog):
    (file,) = whole("sqlite3")(tmp_path / "bag", messages_of(rgbd())).glob("*.db3")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "UPDATE messages SET data = substr(data, 1, 30) WHERE timestamp / 100 = ?", [stamp(0.5) // 100]
        )
    keyframes = select(open_recording(file).events(), KEEP_ALL)
    assert [keyframe.pose.frame for keyframe in keyframes] == [*range(5), *range(6, 12)]
    assert "/odom: the message is not a valid nav_msgs/msg/Odometry" in caplog.text


def test_colour_on_the_depth_topic_is_refused_and_the_images_go_on(tmp_path, caplog):
    colour = np.zeros((240, 320, 3), np.uint8)
    messages = [
        each._replace(message=raw(colour, "rgb8", each.message.header)) if each.topic == "depth" else each
        for each in messages_of(rgbd())
    ]
    assert [each.load().depth for each in frames_of(written(tmp_path, messages))] == [None] * len(TIMES)
    assert "/depth: the encoding 'rgb8' holds no depth" in caplog.text


@pytest.mark.parametrize("lag", [-0.35, 0, 0.35])
def test_depth_with_late_stamps_is_paired_whenever_it_arrives(tmp_path, lag):
    messages = [restamped(each, 7_000_000) if each.topic == "depth" else each for each in messages_of(rgbd())]
    messages = [each for each in messages if each.stamp != stamp(0.5) + 7_000_000]
    messages.sort(key=lambda each: each.stamp + (each.topic == "depth") * int(lag * 1e9))
    depths = [each.load().depth for each in frames_of(written(tmp_path, messages))]
    assert depths.pop(5) is None
    assert [depth[0, 0] for depth in depths] == pytest.approx([1 + t for t in TIMES if t != 0.5])


LONG = [index / 10 for index in range(80)]


@pytest.mark.parametrize(
    ("times", "kept", "sessions", "words"),
    [
        (TIMES + TIMES, TIMES + TIMES, 2, "time jumped back"),
        (LONG + LONG, LONG + LONG, 2, "time jumped back"),
        (sorted(TIMES * 2), TIMES, 1, "repeat the stamp"),
        ([k / 10 + 2 * (k // 3) for k in range(33)], None, 1, ""),
    ],
    ids=["short loop", "long loop", "stamps twice", "ten gaps"],
)
def test_odd_stamps_in_a_bag_keep_each_image_with_its_depth_and_pose(tmp_path, caplog, times, kept, sessions, words):
    keyframes = select(open_recording(written(tmp_path, messages_of(rgbd(times)))).events(), KEEP_ALL)
    assert [keyframe.depth[0, 0] - 1 for keyframe in keyframes] == pytest.approx(kept or times, abs=1e-5)
    assert [keyframe.pose.T_odom_body[0, 3] for keyframe in keyframes] == pytest.approx(kept or times)
    assert len({keyframe.pose.id.session for keyframe in keyframes}) == sessions
    assert words in caplog.text


def test_zero_stamps_in_a_bag_never_give_an_image_anothers_depth(tmp_path, caplog):
    events = [replace(event, stamp=0) for event in rgbd()]
    keyframes = select(open_recording(written(tmp_path, messages_of(events))).events(), KEEP_ALL)
    assert len(keyframes) >= len(TIMES) - 1
    assert all(each.depth is None or each.depth[0, 0] == np.float32(1 + TIMES[each.pose.frame]) for each in keyframes)
    assert "stamps are all zero" in caplog.text


def test_odometry_2_s_off_in_a_bag_is_named_with_its_offset(tmp_path, caplog):
    messages = [restamped(each, -2 * 10**9) if each.topic == "odom" else each for each in messages_of(rgbd(LONG[:20]))]
    assert len(select(open_recording(written(tmp_path, messages)).events(), KEEP_ALL)) == 20
    assert re.search(r"the stamps of /odom are (1\.9|2\.0) s behind", caplog.text)


def test_calibration_and_transforms_that_come_after_their_images_still_serve_them(tmp_path):
    small = CAMERA.resized(160, 120)
    events = [frame(t, camera=CAMERA if t < 0.55 else small) for t in TIMES]
    messages = [
        each for each in messages_of([*events, MOUNT]) if each.topic != "camera_info" or each.stamp > stamp(0.2)
    ]
    messages[:-1] = sorted(messages[:-1], key=lambda each: (each.stamp, each.topic == "camera_info"))
    first, *events = open_recording(written(tmp_path, messages)).events()
    assert (first.parent, first.child) == ("base_link", "camera")
    assert [event.camera for event in events if isinstance(event, Frame)] == [CAMERA] * 6 + [small] * 6


def test_stereo_survives_a_bag(tmp_path):
    baseline = along(0.12, 0.02)
    events = [frame(t, right=view(t + 0.12), right_camera=CAMERA, T_camera_right=baseline) for t in TIMES]
    names = {"image": ["/s/left/image_raw"], "camera_info": ["/s/left/camera_info"]}
    names |= {"right/image": ["/s/right/image_raw"], "right/camera_info": ["/s/right/camera_info"]}
    path = written(tmp_path, renamed(messages_of(events), names))
    keyframe = select(open_recording(path).events(), KEEP_ALL)[3]
    assert np.array_equal(keyframe.right, view(0.42))
    np.testing.assert_allclose(keyframe.T_camera_right, baseline, atol=1e-9)
    assert frames_of(path, "mono")[0].load().right is None
    with pytest.raises(InputError, match="no depth"):
        frames_of(path, "rgbd")


def test_an_ambiguous_choice_lists_the_topics_and_an_option_settles_it(tmp_path):
    names = {"image": ["/front/image", "/rear/image"], "odom": ["/odom", "/wheel/odom", "/ground_truth/odom"]}
    path = written(tmp_path, renamed(messages_of(rgbd()), names))
    with pytest.raises(InputError, match=r"--image-topic: /front/image, /rear/image$"):
        open_recording(path)
    with pytest.raises(InputError, match=r"--odometry-topic: /odom, /wheel/odom$"):
        frames_of(path, image_topic="rear/image")
    with pytest.raises(InputError, match=r"--image-topic /side.*/front/image"):
        frames_of(path, image_topic="/side")
    with pytest.raises(InputError, match="/rear/image cannot be both the camera and its depth"):
        frames_of(path, image_topic="/rear/image", depth_topic="/rear/image")
    options = RecordingOptions(image_topic="rear/image", odometry_topic="/wheel/odom")
    events = list(open_recording(path, options).events())
    assert {event.source for event in events if isinstance(event, Odometry)} == {"/wheel/odom"}
    assert_replayed(select(events, KEEP_ALL))


def test_depth_from_another_viewpoint_is_not_used(tmp_path):
    messages = list(messages_of(rgbd()))
    for each in messages:
        if each.topic == "depth":
            each.message.header = replace(each.message.header, frame_id="depth_optical")
    assert frames_of(written(tmp_path, messages))[0].load().depth is None


@pytest.mark.parametrize("source", ["pose", "tf", "file"])
def test_odometry_from_each_source(tmp_path, source):
    events, options = rgbd(), RecordingOptions()
    if source == "tf":
        events = [
            Transform(each.stamp, "odom", "base_link", each.T_odom_body, False) if isinstance(each, Odometry) else each
            for each in events
        ]
    messages = list(messages_of(events))
    if source == "pose":
        kind = "geometry_msgs/msg/PoseStamped"
        for index, (topic, _, time, message) in enumerate(messages):
            if topic == "odom":
                pose = make_message(kind, header=message.header, pose=message.pose.pose)
                messages[index] = messages[index]._make(("/vio/pose", kind, time, pose))
    if source == "file":
        messages = renamed(messages, {"odom": []})
        (tmp_path / "poses.txt").write_text("".join(f"{1_700_000_000 + t:.6f} {t} 0 0 0 0 0 1\n" for t in TIMES))
        options = RecordingOptions(odometry=tmp_path / "poses.txt", body_frame="base_link")
    keyframes = select(open_recording(written(tmp_path, messages), options).events(), KEEP_ALL)
    assert len(keyframes) == len(TIMES)
    assert_replayed(keyframes)


def test_a_kalibr_chain_gives_the_chosen_camera_and_its_mount(tmp_path):
    chain = "".join(
        f"cam{n}:\n  intrinsics: [{250 + n}, 250, 160, 120]\n  resolution: [320, 240]\n  rostopic: /cam{n}/image\n"
        f"  T_cam_imu: [[1, 0, 0, {-0.1 * n}], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]\n"
        for n in range(2)
    )
    (tmp_path / "chain.yaml").write_text(chain)
    events = [each for t in TIMES for each in (odometry(t, body_frame="imu"), frame(t, camera=None))]
    path = written(tmp_path, renamed(messages_of(events), {"image": ["/cam0/image", "/cam1/image"]}))
    options = RecordingOptions(camera=tmp_path / "chain.yaml")
    pair = select(open_recording(path, options).events(), KEEP_ALL)[0]
    assert (pair.camera.fx, pair.right_camera.fx, pair.T_camera_right[0, 3]) == pytest.approx((250, 251, 0.1))
    single = select(open_recording(path, replace(options, image_topic="/cam1/image")).events(), KEEP_ALL)[0]
    assert (single.camera.fx, single.pose.body_frame, single.right) == (251, "imu", None)
    assert single.pose.T_body_camera[0, 3] == pytest.approx(0.1)
