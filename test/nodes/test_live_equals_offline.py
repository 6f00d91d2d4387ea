import signal
import subprocess
import time

import numpy as np
import pytest
from support.ros import COMMAND, transform_of

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.nodes import channels
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.messages import stamp_of
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.trajectories import read_trajectory


def test_a_real_sequence_gives_the_offline_constraints_and_corrects_the_drift(bench, data):
    sequence, overrides = data / "tum_desk", ["sensor:=mono", "keyframes.keep_all:=true"]
    with Pipeline(load_config([], overrides)) as pipeline:
        offline = pipeline.run(open_recording(sequence, sensor="mono").events())
    constraints, verdicts = bench.listen(channels.CONSTRAINTS), bench.listen(channels.VERDICTS)
    tf, poses = bench.listen(channels.TF), bench.listen(channels.POSE)
    options = [f"--param={override}" for override in overrides]

    live = bench.command("live", *options)
    bench.wait(lambda: bench.status("camera") and bench.status("pose_graph"))
    player = bench.command("play", sequence, "--rate=0", *options)
    bench.wait(lambda: player.poll() is not None)
    assert player.returncode == 0, player.stderr.read()
    bench.wait(lambda: len(verdicts) == len(pipeline.keyframes))
    bench.wait(lambda: len(constraints) == sum(len(verdict.loops) for verdict in verdicts))

    assert len(constraints) == len(offline) > 50
    for got, wanted in zip(map(constraint_from_msg, constraints), offline, strict=True):
        assert (got.query.stamp, got.match.stamp, got.kind) == (wanted.query.stamp, wanted.match.stamp, wanted.kind)
        assert got.inliers == wanted.inliers
        np.testing.assert_allclose(got.T_match_query, wanted.T_match_query, atol=1e-5)
        np.testing.assert_allclose(got.covariance, wanted.covariance, rtol=1e-3, atol=1e-9)

    first, last = pipeline.keyframes[0], pipeline.keyframes[-1]
    truth = read_trajectory(sequence / "truth" / "poses.txt").poses
    T_map_true = first.T_odom_body @ between(truth[0], truth[-1])
    bench.wait(lambda: poses and stamp_of(poses[-1]) == last.stamp)
    tf.clear()
    bench.wait(lambda: len(tf) > 20)
    edge = tf[-1].transforms[0]
    assert (edge.header.frame_id, edge.child_frame_id) == ("map", "odom")
    drift = distance(between(T_map_true, last.T_odom_body))
    assert distance(between(T_map_true, transform_of(tf[-1]) @ last.T_odom_body)) < drift / 3
    assert np.linalg.eigvalsh(np.reshape(poses[-1].pose.covariance, (6, 6))).min() > 0
    assert bench.status("camera")["dropped"] == "0"

    live.send_signal(signal.SIGINT)
    log = live.communicate(timeout=30)[1]
    assert live.returncode == 0
    assert "Traceback" not in log
    assert "the map is " in log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_node_cleanly(bench, capfd, number):
    [camera] = bench.start(stages=["camera"]).values()
    bench.wait(lambda: bench.status("camera"))
    camera.send_signal(number)
    assert camera.wait(timeout=30) == 0
    assert "Traceback" not in capfd.readouterr().err


def test_a_signal_during_start_up_ends_the_nodes_cleanly(bench):
    live = bench.command("live")
    time.sleep(1.5)
    live.terminate()
    assert "Traceback" not in live.communicate(timeout=30)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["live", "-p", "verification.min_inlier:=9"], "verification.min_inliers"),
        (["live", "-r", "image=/camera"], "from:=to"),
        (["live", "--namespace", "robot-1"], "robot-1"),
        (["live", "--nodes", "camera", "-p", "calibration:=missing.yaml"], "missing.yaml"),
        (["live", "--nodes", "camera", "-p", "topics.image:=a b"], "topics"),
        (["live", "--nodes", "place", "-p", "backend:=votting"], "votting"),
        (["play", "missing"], "missing"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(network, arguments, cause):
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_the_demo_closes_loops_and_lowers_the_error(network):
    output = subprocess.run([*COMMAND, "demo"], capture_output=True, text=True, check=True, timeout=600).stdout
    before, after = (float(line.split()[-2]) for line in output.splitlines()[-2:])
    assert output.count("  loop: ") > 30
    assert after < before / 2
