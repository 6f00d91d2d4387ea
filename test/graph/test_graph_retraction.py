"""Taking loops out of the pose graph again."""

import numpy as np
import pytest
from support.drives import circuit, drive, feed, make_stage

from loop_closure_ros.records.edges import GraphChange


def retract(stage, loops):
    stage.apply(GraphChange(removed=tuple(loop.edge.id for loop in loops)))
    stage.optimise()


@pytest.mark.parametrize("converge", [True, False])
def test_loops_that_are_retracted_leave_no_trace(converge):
    run = drive(circuit(110), turn=0.004)
    loops = run.revisits(every=3)
    stage = feed(make_stage(), run.changes(), loops, converge)
    assert run.error(stage) < 0.5 * run.error()
    revision = stage.revision
    retract(stage, loops + loops)
    assert stage.revision > revision
    np.testing.assert_allclose(list(stage.poses().values()), [each.T_odom_body for each in run.keyframes], atol=1e-6)
    np.testing.assert_allclose(stage.correction(run.keyframes[-1]), np.eye(4), atol=1e-6)


def test_retracting_a_wrong_loop_gives_what_the_true_ones_give_alone():
    run = drive(circuit(130))
    true = run.revisits()
    wrong = run.wrong(70, 5, 69)
    stage = feed(make_stage(), run.changes(), [wrong, *true], converge=False)
    retract(stage, [wrong])
    clean = feed(make_stage(), run.changes(), true)
    np.testing.assert_allclose(list(stage.poses().values()), list(clean.poses().values()), atol=0.01)


def test_a_loop_can_be_retracted_before_it_takes_effect():
    run = drive(circuit(101))
    stage = feed(make_stage(), run.changes())
    loop = run.loop(100, 0)
    stage.apply(GraphChange(edges=(loop.edge,)))
    retract(stage, [loop])
    assert run.error(stage) == pytest.approx(run.error())
