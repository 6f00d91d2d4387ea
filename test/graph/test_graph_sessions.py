"""Several sessions in one graph, stored graphs, and long runs."""

from dataclasses import replace

import numpy as np
import pytest
from support.drives import circuit, drive, feed, make_stage

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.graph import fit
from loop_closure_ros.graph import stage as stage_module

SECOND = ("other", 0)


@pytest.fixture(scope="module")
def stored():
    """A mapped drive, its loops and its corrected poses."""
    run, stage = drive(circuit(130)), make_stage()
    feed(stage, run.keyframes, loops := run.revisits())
    return run, loops, stage.poses()


def restored(stored, **parameters):
    run, loops, poses = stored
    (stage := make_stage(**parameters)).restore(run.keyframes, loops, poses)
    return stage


def miss(stage, run, visit, number):
    """How far a visitor's keyframe is from where it belongs, seen from the map's keyframe beside it."""
    beside = int(np.linalg.norm(np.array(run.truth)[:, :3, 3] - visit.truth[number][:3, 3], axis=1).argmin())
    found = between(stage.pose(run.keyframes[beside].id), stage.pose(visit.keyframes[number].id))
    return distance(between(found, between(run.truth[beside], visit.truth[number])))


@pytest.mark.parametrize("with_poses", [True, False])
def test_a_stored_graph_comes_back(stored, with_poses):
    stage = restored((*stored[:2], stored[2] if with_poses else {}))
    assert not stage.finish()
    np.testing.assert_allclose(list(stage.poses().values()), list(stored[2].values()), atol=0.005)


def test_stored_poses_do_not_outlast_the_loops_behind_them(stored):
    run, _, poses = stored
    assert run.error(restored((run, [], poses))) == pytest.approx(run.error())


def test_reopening_keeps_overconfident_loops_that_the_run_accepted():
    run, stage = drive(circuit(160)), make_stage()
    loops = [replace(loop, covariance=loop.covariance / 16) for loop in run.revisits()]
    retracted = feed(stage, run.keyframes, loops)
    standing = [loop for loop in loops if loop.id not in retracted]
    assert len(standing) >= 0.9 * len(loops) and not restored((run, standing, stage.poses())).finish()


def test_one_loop_bridges_the_laps_that_a_map_has_dropped():
    run, stage = drive(circuit(1020), turn=0.004), make_stage()
    stage.restore(run.keyframes[:102] + run.keyframes[1000:], [run.loop(101, 1), run.loop(1000, 0)])
    assert not stage.finish() and miss(stage, replace(run, truth=run.truth[:100]), run, 1010) < 0.2


def test_one_loop_joins_a_session_and_its_retraction_parts_them(stored):
    run, stage, visit = stored[0], restored(stored), drive(circuit(10, start=40), 1, route=SECOND)
    feed(stage, visit.keyframes[:5], [], finish=False)
    assert not stage.anchored(SECOND)
    feed(stage, visit.keyframes[5:], [loop := visit.loop(5, 45, run)], finish=False)
    assert stage.anchored(SECOND) and max(miss(stage, run, visit, number) for number in (0, 9)) < 0.1
    stage.retract(loop.id, "asked")
    stage.optimise()
    assert not stage.anchored(SECOND)
    np.testing.assert_allclose(stage.correction(SECOND), np.eye(4), atol=1e-3)


@pytest.mark.parametrize("read_only", [False, True])
def test_a_session_that_joined_at_the_wrong_place_is_put_right(stored, read_only):
    run, stage = stored[0], restored(stored, map__read_only=read_only)
    visit = drive(circuit(50, start=40), 1, route=SECOND)
    wrong = replace(visit.loop(0, 40, run), match=run.keyframes[5])
    true = [visit.loop(query, query + 40, run) for query in range(5, 50)]
    feed(stage, visit.keyframes[:9], [wrong, *true], finish=False)
    assert miss(stage, run, visit, 8) < 0.1
    assert feed(stage, visit.keyframes[9:], true, finish=False) == {wrong.id}


def test_localising_leaves_the_map_alone_and_forgets_the_past(stored, monkeypatch):
    monkeypatch.setattr(stage_module, "HISTORY", 40)
    run, stage = stored[0], restored(stored, map__read_only=True)
    visit = drive(circuit(300), 1, turn=0.004, route=SECOND)
    loops = [visit.loop(query, query % 100, run) for query in (*range(0, 100, 3), *range(200, 300, 3))]
    assert not feed(stage, visit.keyframes, loops, finish=False)
    assert stage.anchored(SECOND) and miss(stage, run, visit, 299) < 0.1
    assert len(stage.keyframes()) <= len(run.keyframes) + 81
    np.testing.assert_equal([stage.pose(keyframe) for keyframe in stored[2]], list(stored[2].values()))


def test_the_work_for_a_keyframe_stays_flat_over_many_laps(monkeypatch):
    work, solve = [], fit.Solution

    def counted(problem, effort):
        work[-1] += len(problem.loops.sources) + 0.1 * len(problem.poses)
        return solve(problem, effort)

    monkeypatch.setattr(fit, "Solution", counted)
    run, stage = drive(circuit(1600)), make_stage()
    loops = run.revisits(every=3)
    for start in range(0, 1600, 400):
        work.append(0)
        assert not feed(stage, run.keyframes[start : start + 400], loops, finish=False)
    assert max(work) < 1.5 * work[1]
    stage.finish()
    assert run.error(stage) < 0.1
