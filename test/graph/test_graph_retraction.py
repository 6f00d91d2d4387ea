"""Wrong loops among true ones, and taking loops back."""

import numpy as np
import pytest
from support.drives import circuit, drive, feed, make_stage

from loop_closure_ros.graph.stage import PATIENCE
from loop_closure_ros.records.loops import Retraction


def ids(loops):
    return {loop.id for loop in loops}


def clean_error(run, loops):
    feed(stage := make_stage(), run.keyframes, loops)
    return run.error(stage)


@pytest.mark.parametrize("seed", range(4))
def test_three_wrong_loops_in_ten_are_all_retracted(seed):
    run, stage = drive(circuit(170), seed), make_stage()
    true, wrong = run.revisits(), []
    for query in run.rng.choice(range(40, 170), 30, replace=False).tolist():
        match = run.rng.choice([other for other in range(query - 30) if 3 < (query - other) % 100 < 97])
        wrong.append(run.wrong(query, int(match), query - 1))
    assert feed(stage, run.keyframes, true + wrong) == ids(wrong)
    assert run.error(stage) < 1.1 * clean_error(run, true)


@pytest.mark.parametrize("start", [50, 120])
def test_a_run_of_wrong_loops_that_agree_is_retracted(start):
    """Two stretches of the route look alike, before the first true loop or after it."""
    run, stage = drive(circuit(150)), make_stage()
    true, wrong = run.revisits(), [run.wrong(start + step, 5 + step, start + step) for step in range(8)]
    assert feed(stage, run.keyframes, true + wrong) == ids(wrong)
    assert run.error(stage) < 1.1 * clean_error(run, true)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_wrong_loops_that_drift_could_explain_yield_to_more_true_ones(count):
    run, stage = drive(circuit(160)), make_stage()
    true, wrong = run.revisits()[8:], [run.wrong(100 + step, 2 + step, step) for step in range(count)]
    assert not feed(stage, run.keyframes[:105], wrong, finish=False)
    assert ids(wrong) <= {edge.constraint_id for edge in stage.edges()}
    assert feed(stage, run.keyframes[105:], true, finish=False) == ids(wrong)
    stage.finish()
    assert run.error(stage) < 1.1 * clean_error(run, true)


def test_two_large_groups_both_stand_where_the_wheels_slipped_between_them():
    run = drive(circuit(180), slips={117: np.array([0.6, 0.6, 0, 0, 0, 0.1])})
    assert not feed(make_stage(), run.keyframes, [loop for loop in run.revisits() if not 114 < loop.query.frame < 120])


def test_a_refused_loop_never_moves_the_map_and_is_retracted_in_mid_run():
    run, stage = drive(circuit(95)), make_stage()
    stage.add_loop(wrong := run.wrong(50, 5, 49))
    for keyframe in run.keyframes[:51]:
        stage.add_keyframe(keyframe)
    retractions = []
    for keyframe in run.keyframes[51 : 53 + PATIENCE]:
        stage.add_keyframe(keyframe)
        retractions += stage.optimise()
        np.testing.assert_allclose(stage.correction(keyframe.id.session_id), np.eye(4), atol=1e-6)
    assert [each.constraint_id for each in retractions] == [wrong.id]
    assert "more than odometry can drift" in retractions[0].reason


def test_a_loop_that_is_retracted_on_request_leaves_no_trace():
    run, stage = drive(circuit(110), turn=0.004), make_stage()
    feed(stage, run.keyframes, [loop := run.loop(100, 0)])
    assert run.error(stage) < 0.5 * run.error()
    assert stage.retract(loop.id, "asked") == [Retraction(loop.id, "asked")]
    assert stage.retract(loop.id, "again") == stage.retract("unknown", "asked") == []
    stage.add_loop(loop)
    assert stage.optimise() == []
    np.testing.assert_allclose(list(stage.poses().values()), [each.T_odom_body for each in run.keyframes], atol=1e-3)


def test_a_loop_can_be_retracted_before_it_takes_effect():
    run, stage = drive(circuit(101)), make_stage()
    feed(stage, run.keyframes, [])
    stage.add_loop(loop := run.loop(100, 0))
    assert stage.retract(loop.id, "asked") and not stage.finish()
    assert run.error(stage) == pytest.approx(run.error())
