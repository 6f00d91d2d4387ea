from dataclasses import replace

import numpy as np
import pytest
from support.views import Cloud, pose

from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, Prior
from loop_closure_ros.verification.stage import VerificationStage

OLD_ODOMETRY, NEW_ODOMETRY = pose(), pose(x=3, ry=0.4)


def candidate(cloud, number=1, x=0.0, prior=None, session=0):
    view, *neighbours = (cloud.view(number + k, pose(x=x + 0.3 * k), OLD_ODOMETRY, session) for k in (0, -1, 1))
    return Candidate(view, tuple(neighbours), 1.0, prior)


def verify(query, *candidates, recent=(), **parameters):
    return VerificationStage(changed(Config(), parameters)).verify(LoopCandidates(query, (), candidates, recent))


def reasons(verdict):
    return [rejection.reason for rejection in verdict.rejections]


@pytest.mark.parametrize("seed", range(8))
def test_one_camera_and_odometry_give_the_pose(seed):
    cloud = Cloud(seed)
    true = pose(*cloud.random.normal(0, (0.4, 0.2, 0.4, 0.05, 0.1, 0.05)))
    (loop,) = verify(cloud.view(100, true, NEW_ODOMETRY), candidate(cloud)).loops
    error = between(loop.T_match_query, true)
    assert loop.kind is Kind.METRIC
    assert distance(error) < 0.05
    assert np.degrees(angle(error)) < 0.3
    assert np.linalg.eigvalsh(loop.covariance)[0] > 0


def test_without_odometry_the_loop_is_a_direction_and_without_calibration_a_place():
    cloud, true = Cloud(0), pose(x=0.6, z=0.8, ry=-0.1)
    old = Candidate(cloud.view(1, pose()), (), 1.0)
    (loop,) = verify(cloud.view(100, true), old).loops
    assert loop.kind is Kind.DIRECTION
    assert loop.T_match_query == pytest.approx(true, abs=0.02)
    (loop,) = verify(cloud.view(100, true, camera=None), old).loops
    assert loop.kind is Kind.PLACE


def test_a_neighbour_without_calibration_is_passed_over():
    cloud = Cloud(0)
    old = candidate(cloud)
    old = replace(old, neighbours=(replace(old.neighbours[0], camera=None), old.neighbours[1]))
    assert verify(cloud.view(100, pose(x=0.1), NEW_ODOMETRY), old).loops[0].kind is Kind.METRIC


def test_the_same_descriptors_in_other_places_are_no_match():
    cloud, other = Cloud(0), Cloud(1)
    other.descriptors = cloud.descriptors
    assert reasons(verify(other.view(100, pose(), NEW_ODOMETRY), candidate(cloud))) == ["few_inliers"]


def test_one_thing_that_matches_among_others_that_do_not_is_no_loop():
    cloud, elsewhere = Cloud(0, 900), Cloud(1, 900)
    thing = cloud.points[:, 0] < -0.5
    elsewhere.points, elsewhere.descriptors[thing] = cloud.points, cloud.descriptors[thing]
    verdict = verify(elsewhere.view(100, pose(x=0.1), NEW_ODOMETRY), candidate(cloud))
    assert (verdict.loops, reasons(verdict)) == ((), ["partial_view"])


@pytest.mark.parametrize(("travelled", "expected"), [(20, ["against_odometry"]), (60, ["unconfirmed"]), (400, [])])
def test_odometry_vetoes_only_what_its_drift_cannot_explain(travelled, expected):
    cloud = Cloud(0)
    old = candidate(cloud, prior=Prior(pose(x=20), travelled, 0.0))
    assert reasons(verify(cloud.view(100, pose(), NEW_ODOMETRY), old)) == expected


@pytest.mark.parametrize(("jump", "loops"), [(0.0, [100, 101]), (1.5, [])], ids=["agreeing", "disagreeing"])
def test_a_second_keyframe_confirms_the_first_if_their_poses_agree(jump, loops):
    cloud, strict = Cloud(0), {"verification.instant_score": 1e6, "verification.min_score": 200.0}
    first = verify(cloud.view(100, pose(x=0.1), NEW_ODOMETRY), candidate(cloud), **strict)
    assert reasons(first) == ["unconfirmed"]
    query = cloud.view(101, pose(x=0.4), NEW_ODOMETRY @ pose(y=jump))
    second = verify(query, candidate(cloud, 2, 0.3), recent=(first,), **strict)
    assert [loop.query.id.number for loop in second.loops] == loops


def test_a_loop_into_another_session_comes_first():
    cloud = Cloud(0)
    candidates = candidate(cloud, session=1), candidate(cloud, x=0.1)
    (loop,) = verify(cloud.view(100, pose(x=0.1), NEW_ODOMETRY), *candidates).loops
    assert loop.match.id.session == 1


@pytest.mark.parametrize("count", [0, 1, 5, 9])
def test_views_with_hardly_any_features_are_refused(count):
    cloud = Cloud(0)
    query = cloud.view(100, pose(), NEW_ODOMETRY)
    query = replace(query, features=query.features.select(slice(count)))
    assert reasons(verify(query, candidate(cloud))) == ["few_inliers"]
