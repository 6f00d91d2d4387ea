import signal

import numpy as np
import pytest
from support.ros import needs_filters, transform_of

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.recordings.opening import open_recording


@pytest.mark.parametrize(
    ("name", "sensor"),
    [
        ("tum_desk", "mono"),
        pytest.param("tum_desk", "rgbd", marks=needs_filters),
        pytest.param("euroc_v101", "stereo", marks=needs_filters),
    ],
)
def test_a_real_sequence_gives_the_offline_constraints_and_corrects_the_drift(bench, data, name, sensor):
    sequence, overrides = data / name, [f"sensor:={sensor}", "keyframes.keep_all:=true"]
    with Pipeline(load_config([], overrides)) as pipeline:
        offline = pipeline.run(open_recording(sequence, sensor=sensor).events())
    constraints, verdicts = bench.listen(channels.CONSTRAINTS), bench.listen(channels.VERDICTS)
    tf, poses = bench.listen(channels.TF), bench.listen(channels.POSE)
    options = [f"--param={override}" for override in overrides]

    live = bench.command("live", *options)
    bench.wait(lambda: bench.status("camera") and bench.status("pose_graph"))
    player = bench.command("play", sequence, "--rate=0", *options)
    bench.wait(lambda: player.poll() is not None)
    assert player.returncode == 0, player.stderr.read()
    bench.wait(lambda: len(verdicts) == len(pipeline.keyframes))
    bench.reports.clear()
    status = bench.wait_for_status("place", "waiting", 0)
    bench.wait(lambda: len(constraints) == int(status["loops"]))

    assert len(constraints) == len(offline) > 30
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
    assert (edge.header.frame_id, edge.child_frame_id) == ("map", last.odom_frame)
    drift = distance(between(T_map_true, last.T_odom_body))
    gain = 2 if sensor == "mono" else 3
    assert distance(between(T_map_true, transform_of(tf[-1]) @ last.T_odom_body)) < drift / gain
    assert np.linalg.eigvalsh(np.reshape(poses[-1].pose.covariance, (6, 6))).min() > 0
    assert bench.status("camera")["dropped"] == "0"

    live.send_signal(signal.SIGINT)
    log = live.communicate(timeout=30)[1]
    assert live.returncode == 0
    assert "Traceback" not in log
    assert "the map is " in log
