import os

import cv2
import numpy as np
import pytest
from support.streams import CAMERA, KEEP_ALL, along, select, stamp, view

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.files.trajectories import seconds_text, write_trajectory
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions

TIMES = [index / 10 for index in range(12)]
STAMPS = [stamp(seconds) for seconds in TIMES]
CALIBRATION = "width: 320\nheight: 240\nK: [250, 0, 159.5, 0, 250, 119.5, 0, 0, 1]\n"


def save(folder, names, shift=0.0):
    folder.mkdir(parents=True, exist_ok=True)
    for name, seconds in zip(names, TIMES, strict=False):
        (folder / name).write_bytes(cv2.imencode(".png", view(seconds + shift))[1])


def save_odometry(path, stamps=STAMPS):
    write_trajectory(path, stamps, map(along, TIMES[: len(stamps)]))
    return path


def keyframes_in(path, sensor="auto", **options):
    return select(open_recording(path, RecordingOptions(**options), sensor).events(), KEEP_ALL)


def assert_in_order(keyframes, stamps=None, odometry=False):
    assert np.array_equal([keyframe.image for keyframe in keyframes], [view(seconds) for seconds in TIMES])
    assert stamps is None or [keyframe.pose.stamp for keyframe in keyframes] == stamps
    if odometry:
        assert [keyframe.pose.T_odom_body[0, 3] for keyframe in keyframes] == pytest.approx(TIMES)


@pytest.mark.parametrize("form", ["{}.png", "Frame {} (copy).PNG", "{:06d}.png", os.fsdecode(b"caf\xe9_{}.png")])
def test_images_sort_naturally_and_other_files_are_no_frames(tmp_path, form):
    save(tmp_path, map(form.format, range(12)))
    save(tmp_path / "truth", ["0.png"])
    (tmp_path / "._0.png").write_text("left by macOS")
    (tmp_path / "notes.txt").write_text("second floor")
    os.mkfifo(tmp_path / "pipe.png")
    assert open_recording(tmp_path).frames == 12
    assert_in_order(keyframes_in(tmp_path))


@pytest.mark.parametrize("name", [seconds_text, str, lambda stamp: stamp // 1000, lambda stamp: stamp // 10**6])
def test_names_that_are_unix_times_are_the_stamps(tmp_path, name):
    save(tmp_path, (f"{name(stamp)}.png" for stamp in STAMPS))
    assert_in_order(keyframes_in(tmp_path), STAMPS)


def test_the_side_files_are_found_and_images_without_stamps_take_the_odometrys(tmp_path):
    save(tmp_path, map("{}.png".format, range(12)))
    (tmp_path / "camera.yaml").write_text(CALIBRATION)
    save_odometry(tmp_path / "odometry.txt")
    keyframes = keyframes_in(tmp_path)
    assert_in_order(keyframes, STAMPS, odometry=True)
    assert keyframes[0].camera == CAMERA
    with pytest.raises(InputError, match=r"other\.txt has 11 rows for 12 images"):
        keyframes_in(tmp_path, odometry=save_odometry(tmp_path / "other.txt", STAMPS[:11]))


def test_odometry_at_its_own_rate_is_interpolated(tmp_path):
    save(tmp_path, (f"{stamp}.png" for stamp in STAMPS))
    times = np.arange(-0.1, 1.3, 0.07)
    write_trajectory(tmp_path / "odometry.txt", map(stamp, times), map(along, times))
    assert_in_order(keyframes_in(tmp_path), STAMPS, odometry=True)


@pytest.mark.parametrize("start", [0, stamp(3600)])
def test_odometry_on_another_clock_is_named_with_both_times(tmp_path, caplog, start):
    save(tmp_path, (f"{stamp}.png" for stamp in STAMPS))
    save_odometry(tmp_path / "odometry.txt", [start + stamp - STAMPS[0] for stamp in STAMPS])
    assert all(keyframe.pose.T_odom_body is None for keyframe in keyframes_in(tmp_path))
    assert f"odometry.txt run from {seconds_text(start)}" in caplog.text
    assert "the images start at 1700000000.0" in caplog.text


def test_a_damaged_or_missing_image_keeps_its_frame_number(tmp_path, caplog):
    save(tmp_path, map("{}.png".format, range(5)))
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:900])
    (tmp_path / "3.png").unlink()
    (tmp_path / "3.png").symlink_to("gone")
    assert [keyframe.pose.frame for keyframe in keyframes_in(tmp_path)] == [0, 2, 4]
    assert "1.png: the image is damaged" in caplog.text
    assert "3.png: cannot be read" in caplog.text


@pytest.mark.parametrize(
    "row",
    ["{0} rgb/my {1}.png", "{0},rgb\\my {1}.png\r", '"rgb/my {1}.png";{0}', "{0} rgb/my {1}.png {0} depth/{1}.png"],
)
def test_tum_lists_as_people_save_them(tmp_path, row):
    save(tmp_path / "rgb", map("my {}.png".format, range(12)))
    rows = (row.format(seconds_text(stamp), index) for index, stamp in enumerate(STAMPS))
    (tmp_path / "rgb.txt").write_text("\ufeff# colour images\n# timestamp filename\n" + "\n".join(rows))
    assert_in_order(keyframes_in(tmp_path), STAMPS)


def test_tum_depth_is_paired_by_stamp_and_has_5000_units_a_metre(tmp_path, caplog):
    save(tmp_path, map("{}.png".format, range(12)))
    (tmp_path / "camera.yaml").write_text(CALIBRATION)
    (tmp_path / "rgb.txt").write_text("".join(f"{seconds:.3f} {k}.png\n" for k, seconds in enumerate(TIMES)))
    (tmp_path / "depth.txt").write_text("0.215 b.png\n0.085 a.png\n0.35 c.png\n")
    for name, units in (("a", 5000), ("b", 10000), ("c", 15000)):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.full((240, 320), units, np.uint16))

    def metres(**options):
        return {k.pose.frame: k.depth[0, 0] for k in keyframes_in(tmp_path, **options) if k.depth is not None}

    assert metres() == {1: 1, 2: 2}
    assert "10 of 12 images have no depth" in caplog.text
    assert metres(depth_scale=1000) == {1: 5, 2: 10}
    assert metres(sensor="mono") == {}


@pytest.fixture
def kitti(tmp_path):
    """Cameras 0 and 1 are grey, and 2 and 3 colour. Each has an offset in pixels times metres."""
    offsets = (0, -125, 15, -110)
    (tmp_path / "calib.txt").write_text(
        "".join(f"P{n}: 2.5e+02 0 159.5 {x} 0 2.5e+02 119.5 0 0 0 1 0\n" for n, x in enumerate(offsets))
    )
    (tmp_path / "times.txt").write_text("".join(f"{seconds:.6e}\n" for seconds in TIMES))
    np.savetxt(tmp_path / "00.txt", [along(seconds)[:3].ravel() for seconds in TIMES], "%.6e")
    return tmp_path


@pytest.mark.parametrize(("number", "mount"), [(0, 0), (2, -0.06)])
def test_kitti_gives_stereo_and_poses_of_camera_0(kitti, number, mount):
    for camera in (0, 1):
        save(kitti / f"image_{number + camera}", map("{:06d}.png".format, range(12)), shift=0.5 * camera)
    keyframes = keyframes_in(kitti, odometry=kitti / "00.txt")
    assert_in_order(keyframes, [stamp - STAMPS[0] for stamp in STAMPS], odometry=True)
    assert keyframes[3].camera == keyframes[3].right_camera == CAMERA
    assert np.array_equal(keyframes[3].right, view(0.8))
    np.testing.assert_allclose(keyframes[3].T_camera_right, along(0.5), atol=1e-9)
    np.testing.assert_allclose(keyframes[3].pose.T_body_camera, along(mount), atol=1e-9)


def test_an_excerpt_of_kitti_keeps_its_times_but_not_the_poses_of_the_whole(kitti):
    save(kitti / "image_0", ["000004.png", "000006.png"])
    assert [keyframe.pose.stamp for keyframe in keyframes_in(kitti)] == [400_000_000, 600_000_000]
    with pytest.raises(InputError, match="one row for each of the 2 images, but it has 12"):
        keyframes_in(kitti, odometry=kitti / "00.txt")
    with pytest.raises(InputError, match="no calibrated right camera"):
        keyframes_in(kitti, "stereo")


@pytest.mark.parametrize(("start", "stereo"), [("", True), ("mav0", True), ("mav0/cam0", False)])
def test_euroc_opens_at_any_level(data, start, stereo):
    recording = open_recording(data / "euroc_v101" / start, RecordingOptions(odometry=data / "euroc_v101/odometry.txt"))
    mount, odometry, frame, *_ = recording.events()
    assert (recording.frames, frame.stamp, odometry.stamp) == (100, 1403715273262142976, 1403715273262142976)
    assert (mount.parent, mount.child) == (odometry.body_frame, frame.optical_frame)
    assert mount.T_parent_child[1, 3] == pytest.approx(-0.0647, abs=1e-3)
    assert (frame.load().right is not None) is (frame.T_camera_right is not None) is stereo


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "holds no images, no bag"),
        ({"left/0.png": ""}, r"subfolders \(left\) are not searched"),
        ({"drive.mp4": ""}, r"name it, such as .*drive\.mp4"),
        ({"rgb.txt": "0.1 rgb/0.png"}, "none of the images that .* lists is there"),
        ({"rgb.txt": "0.1 0.png\n0.2", "0.png": ""}, "line 2: expected a time stamp and an image file"),
        ({"a.png": "", "b.png": "", "times.txt": "0.1"}, "1 time stamps for 2 images"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, files, words):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        open_recording(tmp_path)


def video(folder, suffix=".avi", codec="MJPG"):
    writer = cv2.VideoWriter(str(path := folder / f"video{suffix}"), cv2.VideoWriter.fourcc(*codec), 10, (320, 240))
    for seconds in TIMES:
        writer.write(np.dstack([view(seconds)] * 3))
    writer.release()
    return path


@pytest.mark.parametrize(("suffix", "codec"), [(".avi", "MJPG"), (".mp4", "mp4v"), (".mkv", "FFV1"), (".ts", "mp2v")])
def test_a_video_of_any_name_gives_its_frames_at_its_rate(tmp_path, suffix, codec):
    path = video(tmp_path, suffix, codec).rename(tmp_path / (os.fsdecode(b"caf\xe9 %03d") + suffix.upper()))
    keyframes = keyframes_in(path)
    assert np.diff([keyframe.pose.stamp for keyframe in keyframes]) == pytest.approx([1e8] * 11)
    for keyframe, seconds in zip(keyframes, TIMES, strict=True):
        assert np.abs(keyframe.image.astype(int) - view(seconds)).mean() < 6


def test_a_video_takes_odometry_row_by_row_or_in_seconds_from_its_start(tmp_path):
    path, odometry = video(tmp_path), tmp_path / "poses.txt"
    for times, start in ((TIMES, STAMPS[0]), (np.arange(0, 1.3, 0.07), 0)):
        write_trajectory(odometry, [start + round(1e9 * seconds) for seconds in times], map(along, times))
        assert [each.pose.T_odom_body[0, 3] for each in keyframes_in(path, odometry=odometry)] == pytest.approx(TIMES)
    with pytest.raises(InputError, match="11 rows for the 12 images"):
        keyframes_in(path, odometry=save_odometry(odometry, STAMPS[:11]))


def test_a_video_that_was_cut_off_is_read_up_to_there_or_refused(tmp_path):
    avi, mp4 = video(tmp_path), video(tmp_path, ".mp4", "mp4v")
    for path in (avi, mp4):
        os.truncate(path, path.stat().st_size // 2)
    assert 3 <= len(keyframes_in(avi)) <= 7
    with pytest.raises(InputError, match=r"video\.mp4 is damaged"):
        keyframes_in(mp4)
