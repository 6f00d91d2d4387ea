"""The pose graph on simulated drives whose loops are all true."""

from dataclasses import replace

import gtsam
import numpy as np
import pytest
from support.drives import LOOP_SIGMAS, circuit, drive, feed, make_stage

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import between, distance, exp, log
from loop_closure_ros.graph import solver
from loop_closure_ros.graph.g2o import write_g2o
from loop_closure_ros.records.loops import Kind

MOUNT = exp(np.array([0.3, 0.1, 0.5, -1.2, 1.2, -1.2]))


def test_without_loops_the_poses_are_the_odometry():
    run, stage = drive(circuit(40)), make_stage()
    feed(stage, run.keyframes, [])
    np.testing.assert_allclose(list(stage.poses().values()), [each.T_odom_body for each in run.keyframes], atol=1e-9)
    np.testing.assert_allclose(stage.correction(("robot", 0)), np.eye(4), atol=1e-9)


def test_the_first_loop_corrects_the_pose_at_once():
    run, stage = drive(circuit(101), turn=0.004), make_stage()
    feed(stage, run.keyframes, [run.loop(100, 0)], finish=False)
    newest, truth = run.keyframes[-1], run.keyframes[0].T_odom_body @ between(run.truth[0], run.truth[-1])
    assert distance(between(newest.T_odom_body, truth)) > 1
    assert distance(between(stage.correction(newest.id.session_id) @ newest.T_odom_body, truth)) < 0.15


@pytest.mark.parametrize("seed", range(10))
def test_loops_improve_on_the_odometry_whatever_both_claim(seed):
    rng = np.random.default_rng(seed)
    noise, turn, overconfidence = np.exp(rng.uniform(np.log([0.005, 0.0005, 0.3]), np.log([0.08, 0.02, 4])))
    run, stage = drive(circuit(int(rng.integers(115, 180))), seed, noise, turn), make_stage()
    loops = [replace(loop, covariance=loop.covariance / overconfidence**2) for loop in run.revisits(every=2)]
    retracted = feed(stage, run.keyframes, loops)
    assert run.error(stage) < 0.7 * run.error() and len(retracted) <= 0.1 * len(loops)


def test_exact_odometry_is_bent_by_less_than_the_noise_of_one_loop():
    run, stage = drive(circuit(160), noise=0, turn=0), make_stage()
    feed(stage, run.keyframes, run.revisits())
    assert run.error(stage) < LOOP_SIGMAS[0]


def test_a_true_loop_gets_through_after_a_wheel_slipped():
    run, stage = drive(circuit(120), slips={50: np.array([0.5, 0, 0, 0, 0, 0.5])}), make_stage()
    assert not feed(stage, run.keyframes, run.revisits())
    assert distance(between(between(run.truth[10], run.truth[110]), relative(stage, run, 10, 110))) < 0.05


def relative(stage, run, first, second):
    return between(stage.pose(run.keyframes[first].id), stage.pose(run.keyframes[second].id))


@pytest.mark.parametrize("seed", range(3))
def test_direction_loops_alone_correct_the_drift(seed):
    run, stage = drive(circuit(160), seed, turn=0.004, T_body_camera=MOUNT), make_stage()
    loops = [run.bearing(query, query - 100 + (-2, 2)[query % 2]) for query in range(102, 160)]
    assert not feed(stage, run.keyframes, loops)
    assert run.error(stage) < 0.2 * run.error()
    assert sum(edge.kind == "direction" for edge in stage.edges()) == len(loops)


def test_place_loops_and_keyframes_without_odometry_are_left_out():
    run, stage = drive(circuit(102)), make_stage()
    blind = replace(run.keyframes[101], T_odom_body=None)
    loops = [replace(run.loop(100, 0), kind=Kind.PLACE), replace(run.loop(101, 1), query=blind)]
    feed(stage, [*run.keyframes[:101], blind], loops)
    assert stage.counts["loops_unusable"] == 2 and stage.pose(blind.id) is None
    assert {edge.kind for edge in stage.edges()} == {"odometry"}


@pytest.mark.parametrize("dof", [3, 4])
def test_fewer_degrees_of_freedom_never_tilt_the_map(dof):
    """The loops all claim some tilt and height, one is wrong, and some join a second session."""
    first, stage = drive(circuit(130), turn=0.004, dof=dof), make_stage(graph__dof=dof)
    second = drive(circuit(40, start=30), 1, route=("robot", 1), dof=dof)
    loops = [*first.revisits(), first.wrong(80, 10, 79), first.bearing(99, 2)]
    loops += [second.loop(query, query + 30, first) for query in range(10, 30)]
    loops = [
        replace(loop, T_match_query=loop.T_match_query @ exp(np.array([0, 0, 0.03, 0.01, -0.01, 0]))) for loop in loops
    ]
    keyframes = first.keyframes + second.keyframes
    for start in range(0, len(keyframes), 10):
        feed(stage, keyframes[start : start + 10], loops, finish=start == len(keyframes) - 10)
        corrected = np.array(list(stage.poses().values()))
        odometry = np.array([each.T_odom_body for each in stage.keyframes()])
        kept = np.s_[:, 2, : 4 if dof == 3 else 3]  # The vertical in the body's axes, and the height.
        np.testing.assert_allclose(corrected[kept], odometry[kept], atol=1e-9)
    assert first.error(stage) < 0.3 * first.error() and stage.anchored(("robot", 1))


def test_order_and_repetition_do_not_matter():
    run, ordered, shuffled = drive(circuit(130)), make_stage(), make_stage()
    loops = run.revisits()
    feed(ordered, run.keyframes, loops)
    for index in run.rng.permutation(2 * len(run.keyframes)) // 2:
        shuffled.add_keyframe(run.keyframes[index])
    for index in run.rng.permutation(2 * len(loops)) // 2:
        shuffled.add_loop(loops[index])
    assert not shuffled.finish() and len(shuffled.edges()) == len(ordered.edges())
    np.testing.assert_allclose(list(shuffled.poses().values()), list(ordered.poses().values()), atol=0.01)


def test_frames_between_keyframes_are_corrected_without_a_jump():
    run, stage = drive(circuit(601, lap=500), turn=0.004), make_stage()
    kept = [replace(each, id=each.id._replace(number=each.id.number // 5)) for each in run.keyframes[::5]]
    sparse = replace(run, truth=run.truth[::5], keyframes=kept)
    feed(stage, kept, sparse.revisits())
    stamps, odometry = map(np.array, zip(*((each.stamp, each.T_odom_body) for each in run.keyframes), strict=True))
    poses = stage.trajectory(("robot", 0), stamps, odometry)
    np.testing.assert_allclose(poses[::5], list(stage.poses().values()), atol=1e-9)
    errors = np.linalg.inv(np.linalg.inv(poses[:-1]) @ poses[1:]) @ np.linalg.inv(run.truth[:-1]) @ run.truth[1:]
    assert max(map(distance, errors)) < 0.01


def test_the_covariance_grows_until_a_loop_and_covers_the_error():
    misfits = []
    for seed in range(8):
        run, stage = drive(circuit(110), seed, noise=0.02), make_stage()
        loops, spreads = run.revisits(), []
        for part in (run.keyframes[:20], run.keyframes[20:100], run.keyframes[100:]):
            feed(stage, part, loops, finish=False)
            truth = run.keyframes[0].T_odom_body @ between(run.truth[0], run.truth[part[-1].frame])
            error, covariance = log(between(stage.pose(part[-1].id), truth)), stage.covariance(part[-1].id)
            misfits.append(error @ np.linalg.solve(covariance, error))
            spreads.append(np.trace(covariance[:3, :3]))
        assert spreads[1] > 4 * max(spreads[0], spreads[2])
    assert 1 < np.mean(misfits) < 8 and max(misfits) < 25  # An honest covariance gives a mean of 6.


def test_gtsam_reads_the_export_and_finds_it_optimal(tmp_path):
    run, stage = drive(circuit(130), turn=0.004, T_body_camera=MOUNT), make_stage()
    feed(stage, run.keyframes, [*run.revisits(every=2), run.bearing(121, 24), run.wrong(70, 5, 69)])
    write_g2o(tmp_path / "graph.g2o", stage)
    graph, values = gtsam.readG2o(str(tmp_path / "graph.g2o"), True)
    assert (values.size(), graph.size()) == (130, 129 + 15 + 1)
    graph.add(gtsam.NonlinearEqualityPose3(0, values.atPose3(0)))
    best = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    ours = list(stage.poses().values())
    np.testing.assert_allclose([best.atPose3(key).matrix() for key in range(130)], ours, atol=0.002)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"T_match_query": np.full((4, 4), np.nan)}, "not finite"),
        ({"covariance": np.full((6, 6), np.inf)}, "not finite"),
        ({"covariance": np.zeros((6, 6))}, "zero or negative"),
        ({"covariance": np.diag([1.0, 1, 1, 1, 1, -1])}, "zero or negative"),
    ],
)
def test_a_malformed_loop_is_refused_and_harms_nothing(change, message):
    run, stage = drive(circuit(101)), make_stage()
    with pytest.raises(InputError, match=message):
        stage.add_loop(replace(run.loop(100, 0), **change))
    feed(stage, run.keyframes, [run.loop(100, 0)])
    assert run.error(stage) < 0.5 * run.error()


@pytest.mark.parametrize("seed", range(6))
def test_wild_odometry_and_covariances_never_stop_the_graph(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(solver, "BY_QR", ())  # As on Python 3.10.
    rng, stage = np.random.default_rng(seed), make_stage(graph__dof=(6, 4, 3)[seed % 3])
    runs = [drive(circuit(10, lap=4), seed, route=("robot", session)) for session in range(2)]
    for run in runs:
        for first in rng.integers(10, size=2):
            jump = exp(np.append(10 ** rng.uniform(0, 9) * np.eye(3)[rng.integers(3)], rng.normal(size=3)))
            moved = slice(first, rng.choice([first + 1, 10]))
            run.keyframes[moved] = [replace(k, T_odom_body=jump @ k.T_odom_body) for k in run.keyframes[moved]]
        loops = [run.loop(query, query % 4, runs[0]) for query in range(4, 10)]
        loops = [replace(loop, covariance=np.diag(10 ** rng.uniform(-12, 4, 6))) for loop in loops]
        feed(stage, run.keyframes, loops, finish=False)
        assert all(np.isfinite(stage.covariance(keyframe.id)).all() for keyframe in stage.keyframes())
    stage.finish()
    assert np.isfinite(list(stage.poses().values())).all()
