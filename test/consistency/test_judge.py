"""The judge in front of the pose graph, on simulated drives with wrong matches among the true ones."""

from dataclasses import replace

import numpy as np
import pytest
from support.drives import DECISIVE, JudgedGraph, circuit, drive, feed, ids, make_stage

from loop_closure_ros.consistency.judge import graph_edge
from loop_closure_ros.consistency.runs import MIN_FAILURES
from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.records.loops import Kind

SECOND = ("other", 0)
MODEST = DECISIVE._replace(score=25.0)  # Two such matches make a loop.


def clean_error(run, loops):
    return run.error(feed(make_stage(), run.changes(), loops))


@pytest.fixture
def mapped():
    """A drive, and a judge that has its map."""
    run = drive(circuit(130))
    return run, JudgedGraph(run.whole(run.revisits()))


@pytest.mark.parametrize("seed", range(4))
def test_three_wrong_matches_in_ten_do_not_stand(seed):
    """Only one that drift could explain is published, until the true loops come."""
    run = drive(circuit(170), seed)
    true = run.revisits()
    wrong = []
    for query in run.rng.choice(range(40, 170), 30, replace=False).tolist():
        match = run.rng.choice([other for other in range(query - 30) if 3 < (query - other) % 100 < 97])
        wrong.append(run.wrong(query, int(match), query - 1))
    judged = JudgedGraph().feed(run.changes(), true + wrong)
    assert judged.standing == ids(true)
    assert len(judged.retracted) <= 2
    assert run.error(judged.graph) < 1.1 * clean_error(run, true)


@pytest.mark.parametrize("start", [50, 120])
def test_a_run_of_wrong_matches_that_agree_is_never_published(start):
    """Two stretches of the route look alike, before the first true loop or after it."""
    run = drive(circuit(150))
    true = run.revisits()
    wrong = [run.wrong(start + step, 5 + step, start + step) for step in range(8)]
    judged = JudgedGraph().feed(run.changes(), true + wrong)
    assert set(judged.published) == judged.standing == ids(true)
    assert judged.rejections == ["gate"] * len(wrong)


def test_a_refused_match_never_moves_the_map():
    run = drive(circuit(60))
    judged = JudgedGraph().feed(run.changes(), [run.wrong(50, 5, 49)])
    assert judged.rejections == ["gate"]
    np.testing.assert_allclose(judged.graph.correction(run.keyframes[-1]), np.eye(4), atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_wrong_loops_that_drift_could_explain_yield_to_more_true_ones(count):
    run = drive(circuit(160))
    true = run.revisits()[8:]
    wrong = [run.wrong(100 + step, 2 + step, step) for step in range(count)]
    judged = JudgedGraph().feed(run.changes(stop=105), wrong)
    assert judged.standing == ids(wrong)
    judged.feed(run.changes(105), true)
    assert judged.retracted.keys() == ids(wrong)
    assert judged.standing == ids(true)
    assert run.error(judged.graph) < 1.1 * clean_error(run, true)


def test_a_wrong_loop_cannot_hide_behind_true_ones_on_the_same_way():
    """The way from the third lap leads over the wrong loop, and then over one of a long run of true ones."""
    run = drive(circuit(215))
    wrong = run.wrong(200, 102, 100)
    true = [*run.revisits()[:20], *(run.loop(query, query - 200) for query in range(205, 215))]
    judged = JudgedGraph().feed(run.changes(), [wrong, *true])
    assert judged.retracted.keys() == ids([wrong])
    assert judged.standing == ids(true)


@pytest.mark.parametrize("seed", range(6))
def test_true_loops_stand_though_they_are_overconfident(seed):
    run = drive(circuit(160), seed, turn=0.004)
    loops = [replace(each, edge=replace(each.edge, covariance=each.edge.covariance / 16)) for each in run.revisits()]
    judged = JudgedGraph().feed(run.changes(), loops)
    assert len(judged.standing) >= 0.9 * len(loops)


def test_a_broken_step_lets_true_loops_through():
    run = drive(circuit(120), slips={50: np.array([4.0, 0, 0, 0, 0, 1.5])})
    loops = run.revisits()
    assert not JudgedGraph().feed(run.changes(), loops).published
    run.break_step(50)
    assert JudgedGraph().feed(run.changes(), loops).standing == ids(loops)


def test_the_loops_on_both_sides_of_a_broken_step_stand():
    run = drive(circuit(180), slips={117: np.array([0.6, 0.6, 0, 0, 0, 0.1])})
    run.break_step(117)
    loops = [loop for loop in run.revisits() if not 114 < loop.edge.target.number < 120]
    assert JudgedGraph().feed(run.changes(), loops).standing == ids(loops)


@pytest.mark.parametrize(("believed", "published"), [(41, 2), (43, 0)], ids=["agreeing", "disagreeing"])
def test_a_second_keyframe_confirms_the_first_if_their_poses_agree(mapped, believed, published):
    run, judged = mapped
    visit = drive(circuit(2, start=40), 1, route=SECOND)
    matches = [visit.loop(0, 40, run, evidence=MODEST), visit.wrong(1, 41, believed, run, evidence=MODEST)]
    judged.feed(visit.changes(stop=1), matches)
    assert judged.rejections == ["unconfirmed"]
    judged.feed(visit.changes(1), matches)
    assert judged.published == [match.constraint.id for match in matches[:published]]


def test_partial_views_never_add_up_to_a_loop(mapped):
    run, judged = mapped
    visit = drive(circuit(20, start=40), 1, route=SECOND)
    partial = DECISIVE._replace(shortfall=0.3)
    judged.feed(visit.changes(), [visit.loop(query, query + 40, run, evidence=partial) for query in range(20)])
    assert judged.rejections == ["partial_view"] * 20


def test_of_two_places_that_match_alike_neither_is_published_until_one_wins(mapped):
    run, judged = mapped
    visit = drive(circuit(8, start=40), 1, route=SECOND)
    true = [visit.loop(query, query + 40, run) for query in range(8)]
    wrong = [visit.wrong(query, query + 90, query + 40, run) for query in range(3)]
    judged.feed(visit.changes(stop=3), wrong + true)
    assert judged.rejections == ["rival"] * 6
    assert not judged.published
    judged.feed(visit.changes(3), true)
    assert set(judged.published) == ids(true)


def test_a_loop_into_another_session_goes_before_one_within_the_session(mapped):
    run, judged = mapped
    visit = drive(circuit(101), 1, route=SECOND)
    matches = [visit.loop(100, 0), visit.loop(100, 0, run)]
    assert judged.feed(visit.changes(), matches).standing == ids(matches[1:])


def test_a_session_that_joined_at_the_wrong_place_is_put_right(mapped):
    run, judged = mapped
    visit = drive(circuit(20, start=40), 1, route=SECOND)
    wrong = visit.wrong(0, 5, 40, run)
    true = [visit.loop(query, query + 40, run) for query in range(5, 20)]
    judged.feed(visit.changes(stop=9), [wrong, *true])
    assert judged.retracted.keys() == ids([wrong])
    found = between(judged.graph.pose(run.keyframes[48].id), judged.graph.pose(visit.keyframes[8].id))
    assert distance(between(found, between(run.truth[48], visit.truth[8]))) < 0.1
    assert judged.feed(visit.changes(9), true).standing == ids(true)


def test_a_join_whose_predicted_views_fail_is_retracted_completely(mapped):
    run, judged = mapped
    visit = drive(circuit(2 + MIN_FAILURES, start=40), 1, route=SECOND)
    joins = [visit.loop(query, query + 40, run) for query in range(2)]
    judged.feed(visit.changes(stop=2), joins)
    judged.feed(visit.changes(2, MIN_FAILURES + 1), predicted=run.keyframes[43].id)
    assert judged.graph.anchored(SECOND)
    judged.feed(visit.changes(MIN_FAILURES + 1), predicted=run.keyframes[45].id)
    assert judged.retracted.keys() == ids(joins)
    assert not judged.graph.anchored(SECOND)
    np.testing.assert_allclose(judged.graph.correction(visit.keyframes[-1]), np.eye(4), atol=1e-6)


def test_a_retracted_loop_lends_no_evidence(mapped):
    run, judged = mapped
    visit = drive(circuit(2 + MIN_FAILURES, start=40), 1, route=SECOND)
    last = MIN_FAILURES + 1
    judged.feed(visit.changes(stop=1), [visit.loop(0, 40, run)])
    judged.feed(visit.changes(1, last), predicted=run.keyframes[43].id)
    judged.feed(visit.changes(last), [visit.loop(last, 40 + last, run, evidence=MODEST)])
    assert judged.rejections == ["unconfirmed"]
    assert not judged.standing


def test_a_newer_session_never_strips_the_map_of_its_loops():
    """The newcomer is pushed unseen, so that its matches disagree with all before."""
    run = drive(circuit(105))
    judged = JudgedGraph().feed(run.changes(), run.revisits())
    visit = drive(circuit(60, start=80), 1, route=SECOND, slips={10: np.array([1.6, 0, 0, 0, 0, 0])})
    matches = [visit.loop(query, (query + 80) % 100, run) for query in range(60)]
    before = judged.graph.poses()
    judged.feed(visit.changes(), matches)
    assert judged.standing >= ids(run.revisits()) | ids(matches[-30:])
    assert max(distance(between(pose, judged.graph.pose(keyframe))) for keyframe, pose in before.items()) < 0.5


def test_a_place_loop_adds_nothing_to_a_graph_with_odometry():
    loop = drive(circuit(101)).direction(100, 0)
    assert not graph_edge(loop).has_position
    assert graph_edge(replace(loop, constraint=replace(loop.constraint, kind=Kind.PLACE))) is None


def test_a_place_passed_twice_before_gets_a_loop_into_each_pass():
    run = drive(circuit(210))
    second_lap = [run.loop(query, query - 100) for query in range(100, 110)]
    third_lap = [run.loop(query, query - back) for query in range(200, 210) for back in (100, 200)]
    neighbours = [run.loop(query, query - 199, evidence=MODEST) for query in range(200, 210)]
    judged = JudgedGraph().feed(run.changes(), second_lap + third_lap + neighbours)
    assert ids(third_lap[2:]) <= judged.standing
    assert len(judged.standing - ids(second_lap)) == len(third_lap)


@pytest.mark.parametrize("closed_elsewhere", [False, True])
def test_partial_views_resume_only_the_track_that_closed_the_last_loop(closed_elsewhere):
    run = drive(circuit(140))
    partial = MODEST._replace(shortfall=0.3)

    def poseless(query, match, evidence):
        loop = run.loop(query, match, evidence=evidence)
        constraint = replace(loop.constraint, kind=Kind.PLACE, T_match_query=np.eye(4))
        return replace(loop, constraint=constraint, scene_range=np.nan)

    lapsed = [poseless(query, query - 100, DECISIVE) for query in range(100, 104)]
    elsewhere = [poseless(query, query - 85, DECISIVE) for query in range(106, 110)] if closed_elsewhere else []
    resumed = [poseless(query, query - 100, partial) for query in range(120, 125)]
    judged = JudgedGraph().feed(run.changes(), lapsed + elsewhere + resumed)
    assert ids(lapsed + elsewhere) <= judged.standing
    assert bool(ids(resumed) & judged.standing) is not closed_elsewhere
