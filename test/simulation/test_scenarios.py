import numpy as np
import pytest

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.inputs import Frame, Odometry
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.recording import CAMERA, RECTIFIED, UNRECTIFIED, Scenario, simulate
from loop_closure_ros.simulation.routes import laps, line


def odometry_error(drift, seed=0):
    route = line((0, 0, 0), (10, 0, 0), 101)
    return between(route[-1], drift.odometry(route, np.random.default_rng(seed))[-1])


def test_each_kind_of_drift_has_its_stated_size():
    assert odometry_error(Drift(0, 0, 0)) == pytest.approx(np.eye(4))
    assert odometry_error(Drift(0, 0.02, 0))[:3, 3] == pytest.approx([0.2, 0, 0])
    assert angle(odometry_error(Drift(0, 0, 0.01))) == pytest.approx(0.1)
    along = [odometry_error(Drift(0.01, 0, 0), seed)[0, 3] for seed in range(30)]
    assert np.std(along) == pytest.approx(0.01 * 0.1 * np.sqrt(100), rel=0.3)


def test_the_second_lap_runs_beside_the_first():
    route = laps()
    gaps = [min(distance(between(old, new)) for old in route[:140]) for new in route[145:275:5]]
    assert min(gaps) > 0.01
    assert 0.2 < max(gaps) < 0.3


def test_sensor_noise_has_its_stated_size_and_follows_the_seed():
    exact = simulate(Scenario(depth=True, pixel_noise=0, depth_noise=0)).pixels(70)
    noisy, again, other = (simulate(Scenario(depth=True), seed).pixels(70) for seed in (1, 1, 2))
    known = exact.depth > 0
    assert np.std(noisy.image - exact.image.astype(float)) == pytest.approx(2, rel=0.05)
    assert np.std((noisy.depth - exact.depth)[known] / exact.depth[known] ** 2) == pytest.approx(0.0015, rel=0.05)
    assert exact.depth.max() <= 8
    assert np.array_equal(noisy.image, again.image)
    assert not np.array_equal(noisy.image, other.image)


def test_the_right_image_is_shifted_by_the_disparity():
    pixels = simulate(Scenario(depth=True, T_camera_right=RECTIFIED, pixel_noise=0, depth_noise=0)).pixels(0)
    columns = np.arange(100, 600)
    shifted = np.interp(columns - CAMERA.fx * 0.12 / pixels.depth[400, columns], np.arange(640), pixels.right[400])
    assert np.abs(shifted - pixels.image[400, columns]).mean() < 1


@pytest.mark.parametrize("sensor", ["mono", "rgbd", "stereo", "unrectified"])
def test_the_command_writes_a_bag_that_reads_back(tmp_path, sensor):
    assert main(["simulate", str(tmp_path / "bag"), "--sensor", sensor, "--laps", "0.025", "--seed", "3"]) == 0
    rig = {"stereo": RECTIFIED, "unrectified": UNRECTIFIED}.get(sensor)
    expected = simulate(Scenario(route=laps(0.025), depth=sensor == "rgbd", T_camera_right=rig), seed=3)

    events = list(open_recording(tmp_path / "bag", RecordingOptions()).events())
    frames, odometry = ([event for event in events if isinstance(event, kind)] for kind in (Frame, Odometry))
    truth = read_trajectory(tmp_path / "bag/truth/poses.txt")
    assert [frame.stamp for frame in frames] == truth.stamps == expected.stamps
    assert np.allclose(truth.poses, expected.truth)
    assert np.allclose([sample.T_odom_body for sample in odometry], expected.odometry)
    read, wanted = frames[2].load(), expected.pixels(2)
    assert np.array_equal(read.image, wanted.image)
    assert np.array_equal(read.right, wanted.right)
    assert np.allclose(read.depth, wanted.depth, atol=0.001) if sensor == "rgbd" else read.depth is None


def test_the_command_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["simulate", str(tmp_path), "--laps", "0.025"]) == 2
    assert str(tmp_path) in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("option", ["--laps=0", "--laps=1e9", "--turn=nan", "--noise=-1", "--seed=-1"])
def test_the_command_refuses_values_out_of_range(tmp_path, capsys, option):
    assert main(["simulate", str(tmp_path / "bag"), option]) == 2
    assert option.split("=")[0] in capsys.readouterr().err
    assert not (tmp_path / "bag").exists()
