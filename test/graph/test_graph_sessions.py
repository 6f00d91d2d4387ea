"""Several sessions in one graph, stored graphs, and long runs."""

import numpy as np
import pytest
from support.drives import circuit, drive, feed, make_stage

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.graph.frames import STUB_KEYFRAMES
from loop_closure_ros.maps.culling import marginalised
from loop_closure_ros.records.edges import GraphChange

SECOND = ("other", 0)


@pytest.fixture(scope="module")
def stored():
    """A mapped drive, its loops and its corrected poses."""
    run = drive(circuit(130))
    loops = run.revisits()
    return run, loops, feed(make_stage(), run.changes(), loops).poses()


def restored(run, loops, poses, fixed=False):
    stage = make_stage()
    stage.restore(run.whole(loops), poses, fixed)
    return stage


def miss(stage, run, visit, number):
    """How far a visitor's keyframe is from where it belongs, seen from the map's keyframe beside it."""
    beside = int(np.linalg.norm(np.array(run.truth)[:, :3, 3] - visit.truth[number][:3, 3], axis=1).argmin())
    found = between(stage.pose(run.keyframes[beside].id), stage.pose(visit.keyframes[number].id))
    return distance(between(found, between(run.truth[beside], visit.truth[number])))


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("with_poses", [True, False])
def test_a_stored_graph_comes_back(stored, with_poses, fixed):
    run, loops, poses = stored
    stage = restored(run, loops, poses if with_poses else {}, fixed)
    assert stage.poses().keys() == poses.keys()
    np.testing.assert_allclose(list(map(stage.pose, poses)), list(poses.values()), atol=0.005)


def test_stored_poses_do_not_outlast_the_loops_behind_them(stored):
    run, _, poses = stored
    assert run.error(restored(run, [], poses)) == pytest.approx(run.error())


@pytest.mark.parametrize("fixed", [False, True])
def test_one_loop_joins_a_session_and_its_retraction_parts_them(stored, fixed):
    run = stored[0]
    stage = restored(*stored, fixed)
    visit = drive(circuit(10, start=40), 1, route=SECOND)
    loop = visit.loop(5, 45, run)
    feed(stage, visit.changes(stop=5), converge=False)
    assert not stage.anchored(SECOND)
    feed(stage, visit.changes(5), [loop], converge=False)
    assert stage.anchored(SECOND)
    assert max(miss(stage, run, visit, number) for number in (0, 9)) < 0.1
    stage.apply(GraphChange(removed=(loop.edge.id,)))
    stage.optimise()
    assert not stage.anchored(SECOND)
    np.testing.assert_allclose(stage.correction(visit.keyframes[-1]), np.eye(4), atol=1e-6)


@pytest.mark.parametrize("reopened", [False, True])
def test_a_stub_does_not_own_the_frame_of_the_map(reopened):
    stub = drive(circuit(STUB_KEYFRAMES // 3, start=60), route=("robot", 0))
    run = drive(circuit(110), 1, route=("robot", 1))
    stage = feed(make_stage(), stub.changes())
    if reopened:
        stage = restored(stub, [], stage.poses())
    feed(stage, run.changes(), run.revisits())
    assert stage.anchored(("robot", 1))
    assert not stage.anchored(("robot", 0))
    stage.apply(GraphChange(edges=(run.loop(61, 1, stub).edge,)))
    stage.optimise()
    assert stage.anchored(("robot", 0))
    np.testing.assert_allclose(stage.correction(run.keyframes[0]), np.eye(4), atol=1e-4)


def test_a_longer_session_does_not_take_the_frame_from_one_that_is_no_stub():
    first = drive(circuit(STUB_KEYFRAMES, start=60), route=("robot", 0))
    second = drive(circuit(50), 1, route=("robot", 1))
    stage = feed(make_stage(), first.changes() + second.changes())
    assert stage.anchored(("robot", 0))
    assert not stage.anchored(("robot", 1))


def test_localising_leaves_the_map_alone(stored):
    run, _, poses = stored
    stage = restored(*stored, fixed=True)
    visit = drive(circuit(300), 1, turn=0.004, route=SECOND)
    loops = [visit.loop(query, query % 100, run) for query in (*range(0, 100, 3), *range(200, 300, 3))]
    feed(stage, visit.changes(), loops, converge=False)
    assert stage.anchored(SECOND)
    assert miss(stage, run, visit, 299) < 0.1
    np.testing.assert_equal([stage.pose(keyframe) for keyframe in poses], list(poses.values()))


def test_a_culled_graph_stays_flat_over_many_laps_and_keeps_their_evidence():
    run = drive(circuit(600), turn=0.004)
    loops = run.revisits()
    network = Network()
    stage = make_stage()
    edge_counts = []
    for number, change in enumerate(run.changes()):
        if number >= 100:
            change = GraphChange(change.keyframes, (*change.edges, loops[number - 100].edge))
        network.apply(change)
        stage.apply(change)
        if number >= 110:
            old = loops[number - 110].edge
            change = marginalised(old.target, old.source, network)
            network.apply(change)
            stage.apply(change)
        stage.optimise()
        edge_counts.append(len(stage.edges()))
    stage.converge()
    assert len(stage.keyframes()) == 110
    assert edge_counts[-1] == edge_counts[299]
    assert not stage.counts["solver failures"]
    assert run.error(stage) < 0.1
