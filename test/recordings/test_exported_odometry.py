"""Odometry as ROS's tools export a topic. Each form arrives 40 ms after its stamp, where it says when it arrived."""

import tracemalloc

import numpy as np
import pytest
from support.bags import messages_of, whole
from support.streams import KEEP_ALL, along, frame, select, stamp

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import from_row, to_row
from loop_closure_ros.recordings.files import trajectories
from loop_closure_ros.recordings.files.trajectories import read_odometry, read_trajectory
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.inputs import Transform

ROWS = [[1.5, -2.0, 0.25, 0.0, 0.0, 0.6, 0.8], [1.75, -2.0, 0.25, 0.0, 0.28, 0.0, 0.96]]
LATE = 40_000_000
POSE = [f"pose.pose.position.{axis}" for axis in "xyz"] + [f"pose.pose.orientation.{axis}" for axis in "xyzw"]


def table(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in ([header] if header else []) + rows)


def rostopic_csv(poses, child="base"):
    names = ["header.seq", "header.stamp", "header.frame_id", "child_frame_id", *POSE]
    return table(
        ["%time", *(f"field.{name}" for name in names)], [[t + LATE, 7, t, "odom", child, *p] for t, p in poses]
    )


def rosbag_to_csv(poses):
    names = ["header.stamp.secs", "header.stamp.nsecs", "child_frame_id", *POSE, "pose.covariance"]
    rows = [["2025/05/13/16:49:43.57", *divmod(t, 10**9), "base", *p, '"(0.0, 0.0)"'] for t, p in poses]
    return table(["time", *(f".{name}" for name in names)], rows)


def bagpy(poses):
    names = ["Time", "header.stamp.secs", "header.stamp.nsecs", "child_frame_id", *POSE]
    return table(names, [[(t + LATE) / 1e9, *divmod(t, 10**9), "base", *p] for t, p in poses])


def plotjuggler(poses):
    imu = ["header.stamp.sec", "header.stamp.nanosec", *(f"orientation.{axis}" for axis in "xyzw")]
    odom = ["header.stamp.sec", "header.stamp.nanosec", *POSE]
    names = ["__time", *(f"/imu/{name}" for name in imu), *(f"/odom/{name}" for name in odom)]
    rows = []
    for t, p in poses:
        rows.append([t / 1e9, 5, 0, 0, 0, 0, 1, *[""] * len(odom)])
        rows.append([(t + LATE) / 1e9, *[""] * len(imu), *divmod(t, 10**9), *p])
    return table([name.replace(".", "/") for name in names], rows)


def ros2_csv(poses):
    return table(None, [[*divmod(t, 10**9), "odom", "base", *p, *[0.0] * 78] for t, p in poses])


def ros2_pose_csv(poses):
    return table(None, [[*divmod(t, 10**9), "odom", *p] for t, p in poses])


def echo(poses, seconds="sec", nanoseconds="nanosec", remark="A message was lost!!!\n\ttotal count: 1---\n"):
    text = "WARNING: topic [/odom] does not appear to be published yet\n"
    for t, p in poses:
        text += f"header: \n  stamp:\n    {seconds}: {t // 10**9}\n    {nanoseconds}: {t % 10**9:9}\n"
        text += 'child_frame_id: "base"\npose:\n  pose:\n    position:\n'
        text += "".join(f"      {axis}: {value}\n" for axis, value in zip("xyz", p[:3], strict=True))
        text += "    orientation:\n"
        text += "".join(f"      {axis}: {value}\n" for axis, value in zip("xyzw", p[3:], strict=True))
        text += f"  covariance:\n  - 0.0\ntwist:\n  twist:\n    linear:\n      x: 9.0\n---\n{remark}"
    return text


def ros1_echo(poses):
    return echo(poses, "secs", "nsecs", remark="")


def cut_off_echo(poses):
    return echo(poses) + echo(poses)[:150]


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "odom.txt").write_text(text)
        return tmp_path / "odom.txt"

    return save


@pytest.mark.parametrize("start", [1_747_151_383_569_859_889, 12_067_000_000], ids=["wall clock", "simulated clock"])
@pytest.mark.parametrize(
    "export", [rostopic_csv, rosbag_to_csv, bagpy, plotjuggler, ros2_csv, ros2_pose_csv, echo, ros1_echo, cut_off_echo]
)
def test_every_export_is_read_by_its_header_stamps(save, export, start):
    stamps = [start, start + 50_000_001]
    trajectory, body_frame = read_odometry(save(export(list(zip(stamps, ROWS, strict=True)))))
    assert trajectory.stamps == stamps
    np.testing.assert_allclose(trajectory.poses, [from_row(row) for row in ROWS], atol=1e-12)
    assert body_frame == ("" if export in (plotjuggler, ros2_pose_csv) else "base")


@pytest.mark.parametrize(
    ("name", "rows", "first_stamp", "first_x"),
    [
        ("ros2_topic_echo.txt", 10, 399_320_000_000, 1.4465794809134538),
        ("rosbag_to_csv.csv", 199, 1_890_067_000_000, 0.408789490725),
        ("rostopic_echo_p.csv", 299, 1_747_151_383_569_859_889, 0.00016862864140421152),
    ],
)
def test_real_exports(data, name, rows, first_stamp, first_x):
    (stamps, poses), body_frame = read_odometry(data / "trajectories" / name)
    assert (len(poses), stamps[0], poses[0, 0, 3], body_frame) == (rows, first_stamp, first_x, "base_footprint")


ONE = [(stamp(0), ROWS[0])]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (rostopic_csv(ONE) + rostopic_csv(ONE, child="wheel"), "line 4: the pose is of 'wheel'"),
        (rostopic_csv(ONE).replace("orientation.w", "yaw"), "not all of a stamp, a position and a quaternion"),
        (rostopic_csv(ONE).replace("header.seq", "goal.position.x"), "several poses"),
        (echo(ONE).replace("position", "velocity"), "line 2: the message is no Odometry"),
        (echo(ONE).replace("      w: 0.8\n", ""), "has no pose.pose.orientation.w"),
        (echo(ONE).replace("0.25", "oops"), "line 2: .*'oops'"),
        (echo(ONE * 2).replace("\n---\n", "\n"), "no '---' ends it"),
        (echo(ONE)[:150], "no whole message"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_export_is_refused_with_the_cause(save, text, words):
    with pytest.raises(InputError, match=rf"odom\.txt.*{words}"):
        read_trajectory(save(text))


@pytest.mark.parametrize("child", ["base", "unknown"])
def test_an_export_moves_the_frame_that_it_names_if_tf_knows_it(tmp_path, save, child, caplog):
    times = [0, 0.1, 0.2]
    mount = Transform(stamp(0), "base", "camera", along(0.3))
    bag = whole("mcap")(tmp_path / "bag", messages_of([mount, *map(frame, times)]))
    file = save(rostopic_csv([(stamp(t), to_row(along(t))) for t in times], child))
    pose = select(open_recording(bag, RecordingOptions(odometry=file)).events(), KEEP_ALL)[-1].pose
    assert pose.T_odom_body[0, 3] == pytest.approx(0.2)
    assert (pose.body_frame, pose.T_body_camera[0, 3]) == (("base", 0.3) if child == "base" else ("camera", 0))
    assert ("holds poses of 'unknown'" in caplog.text) == (child == "unknown")


def test_memory_goes_to_the_poses_and_not_to_the_text(save):
    count = 3000
    path = save(ros2_csv([(stamp(index), ROWS[0]) for index in range(count)]))
    tracemalloc.start()
    poses = read_trajectory(path).poses
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(poses) == count
    assert peak < 4e6  # The cells alone would take 14 MB.


@pytest.mark.parametrize("export", [ros2_csv, echo])
def test_too_many_poses_are_refused(save, monkeypatch, export):
    monkeypatch.setattr(trajectories, "MAX_POSES", 3)
    with pytest.raises(InputError, match=r"too many .* limit .*is 3"):
        read_trajectory(save(export(ONE * 4)))


def test_an_endless_line_and_a_folder_are_refused(save, tmp_path):
    with pytest.raises(InputError, match="line 1: it is over the limit"):
        read_trajectory(save("0 " * 2**20))
    with pytest.raises(InputError, match="not a regular file"):
        read_trajectory(tmp_path)
