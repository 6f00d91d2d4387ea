"""Priors along the shortest way, against sampling and known answers."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from loop_closure_ros.consistency.network import CORRELATED_STEPS, Network
from loop_closure_ros.geometry.similarity import difference, inverted, perturbed
from loop_closure_ros.records.edges import Edge, EdgeKind, GraphChange, StepKind
from loop_closure_ros.records.keyframes import KeyframeId

SURE = 1e-6 * np.eye(7)


def node(number):
    return KeyframeId("", 0, number)


def shift(x=0.0, y=0.0):
    return perturbed(np.eye(4), np.array([x, y, 0, 0, 0, 0, 0], float))


def network_of(edges):
    network = Network()
    for edge in edges:
        network.add_keyframe(edge.source)
        network.add_keyframe(edge.target)
        network.add_edge(edge)
    return network


def straight(steps):
    return [Edge(node(k), node(k + 1), EdgeKind.ODOMETRY, shift(1), SURE, StepKind.CONFIRMED) for k in range(steps)]


def loop(query, match):
    return Edge(node(match), node(query), EdgeKind.LOOP, shift(y=0.5), SURE)


def prior(network, match, query, **options):
    return network.ways(node(query), [node(match)], **options).prior(node(match))


@pytest.mark.parametrize("seed", range(5))
def test_the_propagated_covariance_is_that_of_sampled_ways(seed):
    """The edges have any scale and rotation, and point either way."""
    rng = np.random.default_rng(seed)
    edges = []
    for k in range(6):
        S = perturbed(np.eye(4), rng.normal(0, [2, 2, 2, 1, 1, 1, 0.3]))
        root = rng.normal(0, 0.001, (7, 7))
        ends = (node(k), node(k + 1))[:: rng.choice([1, -1])]
        edges.append(Edge(*ends, EdgeKind.LOOP, S, root @ root.T))

    def way(errors):
        parts = [perturbed(edge.S_source_target, error) for edge, error in zip(edges, errors, strict=True)]
        forwards = [S if edge.source < edge.target else inverted(S) for edge, S in zip(edges, parts, strict=True)]
        return reduce(np.matmul, forwards)

    found = prior(network_of(edges), 0, 6)
    np.testing.assert_allclose(found.S_match_query, way(np.zeros((6, 7))), atol=1e-9)
    draws = np.stack([rng.multivariate_normal(np.zeros(7), edge.covariance, 2000) for edge in edges], axis=1)
    errors = np.array([difference(found.S_match_query, way(draw)) for draw in draws])
    whitened = np.linalg.solve(np.linalg.cholesky(found.covariance), errors.T)
    np.testing.assert_allclose(np.cov(whitened), np.eye(7), atol=0.16)  # Five deviations of the diagonal.


@pytest.mark.parametrize("steps", [1, 10, 3 * CORRELATED_STEPS])
def test_errors_of_steps_persist(steps):
    found = prior(network_of(straight(steps)), 0, steps)
    assert found.covariance[5, 5] == pytest.approx(SURE[5, 5] * steps * min(steps, CORRELATED_STEPS))


def test_parallel_edges_are_fused():
    (odometry,) = straight(1)
    tracking = replace(odometry, kind=EdgeKind.TRACKING, S_source_target=shift(1.4), covariance=3 * SURE)
    found = prior(network_of([odometry, tracking]), 0, 1)
    np.testing.assert_allclose(found.S_match_query, shift(1.1), atol=1e-9)
    np.testing.assert_allclose(found.covariance[:6, :6], 0.75 * SURE[:6, :6], atol=1e-12)


def test_a_prior_takes_the_shortest_way_over_the_loops_that_stand():
    network = network_of(straight(99))

    def position(match, query, **options):
        return pytest.approx(prior(network, match, query, **options).S_match_query[:2, 3].tolist())

    assert position(11, 92) == [81, 0]
    assert prior(network, 11, 92).travelled == pytest.approx(81)
    latest = loop(90, 10)
    network.add_edge(latest)
    assert position(11, 92) == [1, 0.5]
    assert network.ways(node(92), [node(11)]).loops_on(node(11)) == [latest.id]
    assert position(11, 92, without=[latest.id]) == [81, 0]
    network.add_edge(loop(50, 11))
    assert position(50, 92) == [1, 0]
    network.apply(GraphChange(removed=(latest.id,)))
    assert position(11, 92) == [42, 0.5]


def test_a_broken_step_is_the_last_resort_and_marks_the_prior():
    edges = straight(20)
    edges[10] = replace(edges[10], step=StepKind.BROKEN)
    network = network_of(edges)
    assert prior(network, 9, 12).broken
    network.add_edge(loop(20, 0))
    assert not prior(network, 9, 12).broken


def test_keyframes_that_no_edge_joins_have_no_prior():
    network = network_of(straight(3))
    network.add_keyframe(node(9))
    assert prior(network, 0, 9) is None


def test_ways_outlast_the_removal_of_most_keyframes():
    network = network_of([*straight(200), loop(195, 2)])
    before = prior(network, 0, 200)
    for number in range(3, 195):
        network.remove_keyframe(node(number))
    after = prior(network, 0, 200)
    assert len(network.keyframes) < 100
    np.testing.assert_allclose(after.S_match_query, before.S_match_query)
    np.testing.assert_allclose(after.covariance, before.covariance)
