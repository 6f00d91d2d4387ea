"""Large graphs, whose older keyframes move in submaps. Here, fewer keyframes make a graph large."""

from dataclasses import replace

import numpy as np
import pytest
from support.drives import circuit, drive, feed, make_stage, odometry_edges

from loop_closure_ros.geometry.poses import between
from loop_closure_ros.graph import estimator, submaps
from loop_closure_ros.graph.solver import Solver
from loop_closure_ros.records.edges import Culled, Edge, EdgeKind, GraphChange

FREE = 30


@pytest.fixture(autouse=True)
def small_submaps(monkeypatch):
    monkeypatch.setattr(estimator, "FREE_KEYFRAMES", FREE)
    monkeypatch.setattr(submaps, "SUBMAP_STEPS", 6)


def positions(stage):
    return np.array(list(stage.poses().values()))[:, :3, 3]


@pytest.mark.parametrize("dof", [3, 6])
def test_further_laps_do_not_grow_the_solver_and_converge_to_the_optimum(monkeypatch, dof):
    sizes = []
    update = Solver.update
    monkeypatch.setattr(Solver, "update", lambda solver, *change: sizes.append(len(solver)) or update(solver, *change))
    run = drive(circuit(300), dof=dof)
    loops = run.revisits(every=2)
    stage = feed(make_stage(dof), run.changes(), loops, converge=False)
    assert max(sizes) < FREE + 35
    error = run.error(stage)
    stage.converge()
    assert error < run.error(stage) + 0.1 * run.error()

    monkeypatch.setattr(estimator, "FREE_KEYFRAMES", 1000)
    exact = make_stage(dof)
    exact.restore(run.whole(loops), {})
    np.testing.assert_allclose(positions(stage), positions(exact), atol=0.02)


def test_a_long_loop_bends_the_submaps_along_its_way():
    run = drive(circuit(205, lap=200), turn=0.006)
    short = [run.loop(query, query - 3) for query in range(5, 200, 10)]
    stage = feed(make_stage(), run.changes(stop=200), short, converge=False)
    drifted = np.linalg.norm(positions(stage)[100] - between(run.truth[0], run.truth[100])[:3, 3])
    assert drifted > 0.5
    feed(stage, run.changes(200), run.revisits(lap=200), converge=False)
    error = run.error(stage)
    stage.converge()
    assert error < run.error(stage) + 0.1 * run.error()


def test_a_join_inside_submaps_can_be_retracted():
    first = drive(circuit(120))
    second = drive(circuit(70, start=30), 1, route=("robot", 1))
    joins = [second.loop(query, query + 30, first) for query in range(5, 70)]
    stage = feed(make_stage(), first.changes() + second.changes(), first.revisits() + joins, converge=False)
    assert stage.anchored(("robot", 1))
    stage.apply(GraphChange(removed=tuple(loop.edge.id for loop in joins)))
    stage.optimise()
    assert not stage.anchored(("robot", 1))
    poses = [stage.pose(keyframe.id) for keyframe in second.keyframes]
    np.testing.assert_allclose(poses, [keyframe.T_odom_body for keyframe in second.keyframes], atol=1e-6)
    assert first.error(stage) < 0.5 * first.error()


def test_anchors_and_whole_submaps_can_be_culled():
    run = drive(circuit(180), turn=0.004)
    loops = [loop for loop in run.revisits() if not 20 < loop.edge.source.number < 40]
    stage = feed(make_stage(), run.changes(stop=120), loops, converge=False)
    before, after = run.keyframes[20].id, run.keyframes[40].id
    merged = Edge(before, after, EdgeKind.MERGED, between(run.truth[20], run.truth[40]), 1e-4 * np.eye(7))
    stage.apply(GraphChange(edges=(merged,), culled=tuple(Culled(each.id, before) for each in run.keyframes[21:40])))
    feed(stage, run.changes(120), loops, converge=False)
    assert run.error(stage) < 0.3 * run.error()
    stage.converge()
    assert run.error(stage) < 0.3 * run.error()
    assert not stage.counts["solver failures"]


def test_a_stored_map_reopens_where_it_was_and_with_its_drifting_scale():
    run = drive(circuit(200), noise=0, turn=0)
    scales = np.linspace(1, 1.4, 200)
    for number in range(1, 200):
        step = between(run.truth[number - 1], run.truth[number])
        step[:3, 3] /= scales[number - 1]
        run.keyframes[number] = replace(run.keyframes[number], T_odom_body=run.keyframes[number - 1].T_odom_body @ step)
    run.edges = odometry_edges(run.keyframes)
    loops = run.revisits()
    for edge in run.edges:
        edge.covariance[6, 6] = 0.005**2
    for loop in loops:
        source, target = scales[loop.edge.source.number], scales[loop.edge.target.number]
        loop.edge.S_source_target[:3, :3] *= target
        loop.edge.S_source_target[:3] /= source
        loop.edge.covariance[6, 6] = 0.01**2
    stage = feed(make_stage(), run.changes(), loops)
    reopened = make_stage()
    reopened.restore(run.whole(loops), stage.poses())
    np.testing.assert_allclose(positions(reopened), positions(stage), atol=0.1)
    late = run.keyframes[150].id
    assert reopened.scale(late) == pytest.approx(stage.scale(late), rel=0.02)
    assert stage.scale(late) > 1.15
