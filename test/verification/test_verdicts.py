"""The geometry of two views, on points with exact descriptors."""

from dataclasses import replace

import numpy as np
import pytest
from support.views import Cloud, pose

from loop_closure_ros.consistency.evidence import weigh
from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.keyframes import Unit
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, Prior
from loop_closure_ros.tracking.visual_odometry import triangulated
from loop_closure_ros.verification.stage import VerificationStage

OLD_ODOMETRY = pose()
NEW_ODOMETRY = pose(x=3, ry=0.4)
LIMITS = VerificationParameters()


def with_neighbours(cloud, number=1, x=0.0, session=0):
    views = (cloud.view(number + k, pose(x=x + 0.3 * k), OLD_ODOMETRY, session) for k in (0, -1, 1))
    return [replace(view, unit=Unit.ODOMETRY) for view in views]


def candidate(cloud, prior=None, **where):
    view, *neighbours = with_neighbours(cloud, **where)
    return Candidate(triangulated(view, neighbours), 1.0, prior)


def query_at(cloud, T_world_camera):
    return replace(cloud.view(100, T_world_camera, NEW_ODOMETRY), unit=Unit.ODOMETRY)


def verify(query, *candidates):
    return VerificationStage(LIMITS).verify(LoopCandidates(query, candidates))


def only_loop(verdict):
    (match,) = verdict.matches
    assert weigh(match, None, LIMITS)[1] is None
    return match.constraint


def reasons(verdict):
    return [rejection.reason for rejection in verdict.rejections]


@pytest.mark.parametrize("seed", range(8))
def test_one_camera_and_odometry_give_the_pose(seed):
    cloud = Cloud(seed)
    true = pose(*cloud.random.normal(0, (0.4, 0.2, 0.4, 0.05, 0.1, 0.05)))
    loop = only_loop(verify(query_at(cloud, true), candidate(cloud)))
    error = between(loop.T_match_query, true)
    assert loop.kind is Kind.METRIC
    assert distance(error) < 0.05
    assert np.degrees(angle(error)) < 0.3
    assert np.linalg.eigvalsh(loop.covariance)[0] > 0


def test_without_odometry_the_loop_is_a_direction_and_without_calibration_a_place():
    cloud = Cloud(0)
    true = pose(x=0.6, z=0.8, ry=-0.1)
    old = Candidate(cloud.view(1, pose()), 1.0)
    loop = only_loop(verify(cloud.view(100, true), old))
    assert loop.kind is Kind.DIRECTION
    assert loop.T_match_query == pytest.approx(true, abs=0.02)
    assert np.linalg.eigvalsh(loop.covariance)[0] > 0
    assert only_loop(verify(cloud.view(100, true, camera=None), old)).kind is Kind.PLACE


def test_inverse_depths_of_an_arbitrary_unit_give_no_metric_loop():
    cloud = Cloud(0)
    old = Candidate(replace(candidate(cloud).view, unit=Unit.ARBITRARY), 1.0)
    assert only_loop(verify(cloud.view(100, pose(x=0.5), NEW_ODOMETRY), old)).kind is Kind.DIRECTION


def test_a_neighbour_without_calibration_is_passed_over():
    cloud = Cloud(0)
    view, before, after = with_neighbours(cloud)
    old = Candidate(triangulated(view, [replace(before, camera=None), after]), 1.0)
    assert only_loop(verify(query_at(cloud, pose(x=0.1)), old)).kind is Kind.METRIC


def test_the_same_descriptors_in_other_places_are_no_match():
    cloud, other = Cloud(0), Cloud(1)
    other.descriptors = cloud.descriptors
    assert reasons(verify(query_at(other, pose()), candidate(cloud))) == ["few_inliers"]


def test_one_thing_that_matches_among_others_that_do_not_is_no_loop():
    cloud, elsewhere = Cloud(0, 900), Cloud(1, 900)
    thing = cloud.points[:, 0] < -0.5
    elsewhere.points = cloud.points
    elsewhere.descriptors[thing] = cloud.descriptors[thing]
    (match,) = verify(query_at(elsewhere, pose(x=0.1)), candidate(cloud)).matches
    assert weigh(match, None, LIMITS)[1] == "partial_view"


@pytest.mark.parametrize(("predicted", "verified"), [(0.1, 1), (20, 2), (None, 2)])
def test_only_a_match_where_the_prior_has_it_ends_the_search_for_rivals(predicted, verified):
    cloud = Cloud(0)
    prior = predicted and Prior(pose(x=predicted), 1e-4 * np.eye(7), 20.0)
    candidates = candidate(cloud, prior), candidate(cloud, prior, number=50)
    assert len(verify(query_at(cloud, pose(x=0.1)), *candidates).matches) == verified


def test_the_same_candidates_get_the_same_verdict():
    cloud = Cloud(0)
    proposed = LoopCandidates(query_at(cloud, pose(x=0.3)), (candidate(cloud),))
    stage = VerificationStage(LIMITS)
    first, second = (only_loop(stage.verify(proposed)) for _ in range(2))
    np.testing.assert_equal(first.T_match_query, second.T_match_query)


@pytest.mark.parametrize("count", [0, 1, 5, 9])
def test_views_with_hardly_any_features_are_refused(count):
    cloud = Cloud(0)
    query = query_at(cloud, pose())
    query = replace(query, features=query.features.select(slice(count)))
    assert reasons(verify(query, candidate(cloud))) == ["few_inliers"]
