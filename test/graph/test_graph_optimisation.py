"""The pose graph on simulated drives whose loops are all true."""

from dataclasses import replace

import gtsam
import numpy as np
import pytest
from support.drives import LOOP_SIGMAS, circuit, drive, feed, make_stage, odometry_edges

from loop_closure_ros.geometry.poses import between, distance, exp, log
from loop_closure_ros.graph.g2o import write_g2o
from loop_closure_ros.graph.solver import Solver, SolverError
from loop_closure_ros.graph.trajectory import session_trajectory
from loop_closure_ros.records.edges import GraphChange
from loop_closure_ros.simulation.routes import BODY_FROM_OPTICAL


def with_edge(loop, **changes):
    return replace(loop, edge=replace(loop.edge, **changes))


def relative(stage, run, first, second):
    return between(stage.pose(run.keyframes[first].id), stage.pose(run.keyframes[second].id))


def test_without_loops_the_poses_are_the_odometry():
    run = drive(circuit(40))
    stage = feed(make_stage(), run.changes())
    np.testing.assert_allclose(list(stage.poses().values()), [each.T_odom_body for each in run.keyframes], atol=1e-9)
    np.testing.assert_allclose(stage.correction(run.keyframes[-1]), np.eye(4), atol=1e-9)


def test_the_first_loop_corrects_the_pose_at_once():
    run = drive(circuit(101), turn=0.004)
    stage = feed(make_stage(), run.changes(), [run.loop(100, 0)], converge=False)
    newest = run.keyframes[-1]
    truth = run.keyframes[0].T_odom_body @ between(run.truth[0], run.truth[-1])
    assert distance(between(newest.T_odom_body, truth)) > 1
    assert distance(between(stage.correction(newest) @ newest.T_odom_body, truth)) < 0.15


@pytest.mark.parametrize("seed", range(10))
def test_loops_improve_on_the_odometry_whatever_both_claim(seed):
    rng = np.random.default_rng(seed)
    noise, turn, overconfidence = np.exp(rng.uniform(np.log([0.005, 0.0005, 0.3]), np.log([0.08, 0.02, 4])))
    run = drive(circuit(int(rng.integers(115, 180))), seed, noise, turn)
    loops = [with_edge(loop, covariance=loop.edge.covariance / overconfidence**2) for loop in run.revisits(every=2)]
    stage = feed(make_stage(), run.changes(), loops)
    assert run.error(stage) < 0.7 * run.error()


def test_exact_odometry_is_bent_by_less_than_the_noise_of_one_loop():
    run = drive(circuit(160), noise=0, turn=0)
    assert run.error(feed(make_stage(), run.changes(), run.revisits())) < LOOP_SIGMAS[0]


def test_a_broken_step_takes_the_whole_correction():
    run = drive(circuit(120), turn=0, slips={50: np.array([0.5, 0, 0, 0, 0, 0.5])})
    run.break_step(50)
    stage = feed(make_stage(), run.changes(), run.revisits())
    assert distance(between(between(run.truth[10], run.truth[110]), relative(stage, run, 10, 110))) < 0.05
    assert run.error(stage) < 0.1 * run.error()


@pytest.mark.parametrize("seed", range(3))
def test_direction_loops_alone_correct_the_drift(seed):
    run = drive(circuit(160), seed, turn=0.004)
    loops = [run.direction(query, query - 100 + (-2, 2)[query % 2]) for query in range(102, 160)]
    stage = feed(make_stage(), run.changes(), loops)
    assert run.error(stage) < 0.3 * run.error()
    assert sum(not edge.has_position for edge in stage.edges()) == len(loops)


def test_a_keyframe_without_odometry_has_a_pose_only_once_an_edge_gives_it_one():
    run = drive(circuit(102))
    stage = feed(make_stage(), run.changes(stop=101))
    blind = replace(run.keyframes[101], T_odom_body=None)
    feed(stage, [GraphChange((blind,))], [run.direction(101, 1)])
    assert stage.pose(blind.id) is None
    feed(stage, [GraphChange((blind,))], [run.loop(101, 2)])
    assert distance(between(between(run.truth[2], run.truth[101]), relative(stage, run, 2, 101))) < 0.1


@pytest.mark.parametrize("dof", [3, 4])
def test_fewer_degrees_of_freedom_never_tilt_the_map(dof):
    """The loops all claim some tilt and height, and some join a second session."""
    first = drive(circuit(130), turn=0.004, dof=dof)
    second = drive(circuit(40, start=30), 1, route=("robot", 1), dof=dof)
    loops = [*first.revisits(), first.direction(99, 2)]
    loops += [second.loop(query, query + 30, first) for query in range(10, 30)]
    tilt = exp(np.array([0, 0, 0.03, 0.01, -0.01, 0]))
    loops = [with_edge(loop, S_source_target=loop.edge.S_source_target @ tilt) for loop in loops]
    changes = first.changes() + second.changes()
    stage = make_stage(dof)
    for start in range(0, len(changes), 10):
        feed(stage, changes[start : start + 10], loops, converge=start == len(changes) - 10)
        corrected = np.array(list(stage.poses().values()))
        odometry = np.array([each.T_odom_body for each in stage.keyframes()])
        kept = np.s_[:, 2, : 4 if dof == 3 else 3]  # The vertical in the body's axes, and the height.
        np.testing.assert_allclose(corrected[kept], odometry[kept], atol=1e-5)
    assert first.error(stage) < 0.3 * first.error()
    assert stage.anchored(("robot", 1))
    assert not stage.fault


@pytest.mark.parametrize("planar", [True, False])
def test_by_default_only_planar_odometry_keeps_the_map_level(planar):
    ring = [exp(np.array([0, 0, 0, 0, 0, 0.02 * np.pi * k])) @ exp(8 * np.eye(6)[0]) for k in range(130)]
    run = drive(ring, dof=3 if planar else 6)
    lift = exp(np.array([0, 0, 0.5, 0, 0, 0]))
    loops = [with_edge(loop, S_source_target=loop.edge.S_source_target @ lift) for loop in run.revisits()]
    heights = np.array(list(feed(make_stage(), run.changes(), loops).poses().values()))[:, 2, 3]
    assert np.ptp(heights) < 1e-6 if planar else np.ptp(heights) > 0.4


@pytest.mark.parametrize("dof", [3, 4])
def test_levelling_odometry_whose_z_is_not_vertical_is_refused(dof, caplog):
    """Its axes are a camera's, as on KITTI."""
    run = drive(circuit(130), turn=0.004)
    run.keyframes = [replace(each, T_odom_body=BODY_FROM_OPTICAL.T @ each.T_odom_body) for each in run.keyframes]
    stage = feed(make_stage(dof), run.changes(), run.revisits())
    assert f"graph.dof is {dof}" in stage.fault
    assert "about its y axis" in stage.fault
    assert caplog.text.count(stage.fault) == 1
    assert run.error(stage) < 0.3 * run.error()


def test_order_and_repetition_of_loops_do_not_matter():
    run = drive(circuit(130))
    loops = run.revisits()
    ordered = feed(make_stage(), run.changes(), loops)
    shuffled = feed(make_stage(), run.changes() + run.changes(60, 70))
    for index in run.rng.permutation(2 * len(loops)) // 2:
        shuffled.apply(GraphChange(edges=(loops[index].edge,)))
    shuffled.converge()
    assert len(shuffled.edges()) == len(ordered.edges())
    np.testing.assert_allclose(list(shuffled.poses().values()), list(ordered.poses().values()), atol=0.01)


def test_frames_between_keyframes_are_corrected_without_a_jump():
    run = drive(circuit(601, lap=500), turn=0.004)
    kept = [replace(each, id=each.id._replace(number=each.id.number // 5)) for each in run.keyframes[::5]]
    sparse = replace(run, truth=run.truth[::5], keyframes=kept, edges=odometry_edges(kept))
    stage = feed(make_stage(), sparse.changes(), sparse.revisits())
    frames = [each.stamp for each in run.keyframes], np.array([each.T_odom_body for each in run.keyframes])
    poses = np.array(session_trajectory(frames, kept, stage.pose)[1])
    np.testing.assert_allclose(poses[::5], list(stage.poses().values()), atol=1e-9)
    errors = np.linalg.inv(np.linalg.inv(poses[:-1]) @ poses[1:]) @ np.linalg.inv(run.truth[:-1]) @ run.truth[1:]
    assert max(map(distance, errors)) < 0.01


def test_the_covariance_grows_until_a_loop_and_covers_the_error():
    misfits = []
    for seed in range(8):
        run = drive(circuit(110), seed, noise=0.02)
        stage = make_stage()
        loops = run.revisits()
        spreads = []
        for start, stop in ((0, 20), (20, 100), (100, 110)):
            feed(stage, run.changes(start, stop), loops, converge=False)
            newest = run.keyframes[stop - 1].id
            truth = run.keyframes[0].T_odom_body @ between(run.truth[0], run.truth[stop - 1])
            error = log(between(stage.pose(newest), truth))
            covariance = stage.covariance(newest)
            misfits.append(error @ np.linalg.solve(covariance, error))
            spreads.append(np.trace(covariance[:3, :3]))
        assert spreads[1] > 4 * max(spreads[0], spreads[2])
    assert 0.2 < np.mean(misfits) < 8  # Below 6, since the graph allows for errors that persist, and these do not.
    assert max(misfits) < 25


def test_gtsam_reads_the_export_and_finds_it_optimal(tmp_path):
    run = drive(circuit(130), turn=0.004)
    stage = feed(make_stage(), run.changes(), [*run.revisits(every=2), run.direction(121, 24)])
    write_g2o(tmp_path / "graph.g2o", stage)
    graph, values = gtsam.readG2o(str(tmp_path / "graph.g2o"), True)
    assert (values.size(), graph.size()) == (130, 129 + 15 + 1)
    graph.add(gtsam.NonlinearEqualityPose3(0, values.atPose3(0)))
    best = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    ours = list(stage.poses().values())
    np.testing.assert_allclose([best.atPose3(key).matrix() for key in range(130)], ours, atol=0.002)


@pytest.mark.parametrize(
    "change",
    [
        {"S_source_target": np.full((4, 4), np.nan)},
        {"covariance": np.full((7, 7), np.inf)},
        {"covariance": np.zeros((7, 7))},
        {"covariance": np.diag([1.0, 1, 1, 1, 1, -1, 1])},
    ],
)
def test_a_malformed_loop_is_refused_and_harms_nothing(change, caplog):
    run = drive(circuit(102), turn=0.004)
    stage = feed(make_stage(), run.changes(), [with_edge(run.loop(100, 0), **change), run.loop(101, 1)])
    assert run.error(stage) < 0.5 * run.error()
    assert stage.counts["malformed edges"] == 1
    assert "robot/0/100" in caplog.text


def test_a_solver_failure_is_logged_and_counted_and_the_next_loop_mends_it(monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError("Indeterminant linear system\nand a page of advice")

    run = drive(circuit(110), turn=0.004)
    loops = run.revisits()
    with monkeypatch.context() as patch:
        patch.setattr(gtsam, "LevenbergMarquardtOptimizer", fail)
        stage = feed(make_stage(), run.changes(stop=101), loops)
    assert stage.counts["solver failures"] == 1
    assert [record.levelname for record in caplog.records if "Indeterminant" in record.message] == ["ERROR"]
    assert np.isfinite(list(stage.poses().values())).all()
    feed(stage, run.changes(101), loops, converge=False)
    assert run.error(stage) < 0.3 * run.error()


def test_a_failed_update_is_counted_and_made_good_at_once(monkeypatch):
    def fail(*_):
        raise SolverError("it is singular")

    monkeypatch.setattr(Solver, "update", fail)
    run = drive(circuit(102), turn=0.004)
    stage = feed(make_stage(), run.changes(), run.revisits(), converge=False)
    assert stage.counts["solver failures"] == 1
    assert run.error(stage) < 0.3 * run.error()


@pytest.mark.parametrize("seed", range(6))
def test_wild_odometry_and_covariances_never_stop_the_graph(seed):
    rng = np.random.default_rng(seed)
    stage = make_stage((6, 4, 3)[seed % 3])
    runs = [drive(circuit(10, lap=4), seed, route=("robot", session)) for session in range(2)]
    for run in runs:
        for first in rng.integers(10, size=2):
            jump = exp(np.append(10 ** rng.uniform(0, 9) * np.eye(3)[rng.integers(3)], rng.normal(size=3)))
            moved = slice(first, rng.choice([first + 1, 10]))
            run.keyframes[moved] = [replace(k, T_odom_body=jump @ k.T_odom_body) for k in run.keyframes[moved]]
        run.edges = odometry_edges(run.keyframes)
        loops = [run.loop(query, query % 4, runs[0]) for query in range(4, 10)]
        loops = [with_edge(loop, covariance=np.diag(10 ** rng.uniform(-12, 4, 7))) for loop in loops]
        feed(stage, run.changes(), loops, converge=False)
        assert all(np.isfinite(stage.covariance(keyframe.id)).all() for keyframe in stage.keyframes())
    stage.converge()
    assert np.isfinite(list(stage.poses().values())).all()
