"""Knowing when the robot is lost, and finding it again, through `Pipeline`."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from support.kidnaps import LAP, RATE, T_WORLD_MAP, Sample, Trip, kidnaps, map_hall, outcomes, stretch

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.geometry.poses import UNMEASURED, between, log, mahalanobis
from loop_closure_ros.intake.lookout import FEW_RETRIES
from loop_closure_ros.localisation.guesses import ROUGH
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.inputs import Odometry
from loop_closure_ros.records.localisation import State
from loop_closure_ros.simulation.buildings import hall


@pytest.fixture(scope="module")
def hall_map(tmp_path_factory):
    return map_hall(tmp_path_factory.mktemp("hall") / "hall.db")


def opened(path, *overrides, read_only=True):
    return Pipeline(load_config([], [f"map.path:={path}", f"map.read_only:={read_only}", *overrides]))


def statuses(pipeline, frames):
    found = []
    for events in frames:
        pipeline.add(*events)
        found.append(pipeline.status())
    return found


def spread(status):
    return status.covariance[:3, :3].trace()


@pytest.mark.parametrize("read_only", [True, False])
def test_a_carried_robot_notices_and_recovers(hall_map, tmp_path, read_only):
    trip, arrivals = kidnaps(range(100, 103))
    samples = []
    with opened(shutil.copy(hall_map, tmp_path), read_only=read_only) as pipeline:
        for index, events in enumerate(trip.frames()):
            pipeline.add(*events)
            status = pipeline.status()
            assert np.linalg.eigvalsh(status.covariance).min() > 0
            samples.append(Sample(len(pipeline.keyframes), status.state.value, trip.error(index, status.T_map_body)))
    for outcome in outcomes(samples, arrivals):
        assert outcome.noticed <= 3 and outcome.recovered <= 5, outcome
    assert pipeline.counts["camera"]["sessions"] == 1


def test_a_robot_that_is_carried_back_is_not_misled_by_its_last_view_from_before(hall_map):
    trip = Trip.along(stretch(1 + 19 / LAP, 6))
    first, *rest = stretch(1 + 4 / LAP, 19)
    trip.carry(first, felt_metres=0.3).drive(rest)
    with opened(hall_map) as pipeline:
        found = statuses(pipeline, trip.frames())
    assert max(trip.error(index, found[index].T_map_body) for index in range(10, len(trip))) < 0.2


def test_behind_a_covered_lens_the_covariance_grows_and_holds_the_truth(hall_map):
    trip = Trip.along(stretch(1.1, 6)).drive(stretch(1.1 + 6 / LAP, 20), covered=True).drive(stretch(1.1 + 26 / LAP, 4))
    with opened(hall_map) as pipeline:
        found = statuses(pipeline, trip.frames())
    blind = found[8:26]
    assert found[5].state is found[-1].state is State.TRACKING
    assert {status.state for status in blind} == {State.ODOMETRY}
    assert spread(found[5]) < spread(blind[0]) < spread(blind[8]) < spread(blind[-1]) > 4 * spread(found[-1])
    assert blind[-1].seconds_since_confirmation == pytest.approx(20 / RATE)
    driven = sum(np.linalg.norm(between(a, b)[:3, 3]) for a, b in zip(trip.route[5:25], trip.route[6:26], strict=True))
    assert blind[-1].metres_since_confirmation == pytest.approx(driven, rel=0.05)
    error = log(between(blind[-1].T_map_body, between(T_WORLD_MAP, trip.route[25])))
    assert mahalanobis(error, blind[-1].covariance) < 30


def test_at_rest_the_view_confirms_without_keyframes_until_the_lens_is_covered(hall_map):
    trip = Trip.along(stretch(1.3, 4)).rest(8).rest(3, covered=True).rest(2)
    with opened(hall_map) as pipeline:
        found = statuses(pipeline, trip.frames())
    resting, covered = found[4 : 4 + 8 * RATE], found[4 + 9 * RATE : 4 + 11 * RATE]
    assert all(status.state is State.TRACKING and status.seconds_since_confirmation <= 1 for status in resting)
    assert {status.state for status in covered} == {State.ODOMETRY}
    assert spread(covered[-1]) > spread(covered[0])
    assert found[-1].state is State.TRACKING
    assert len(pipeline.keyframes) == 4


def test_in_another_building_the_robot_is_lost_and_may_be_anywhere(hall_map):
    trip = Trip.along(stretch(1.1, 20))
    with opened(hall_map) as pipeline:
        found = statuses(pipeline, trip.frames()[:12] + trip.frames(scene=hall(1))[12:])
    assert found[11].state is State.TRACKING
    assert State.TRACKING not in {status.state for status in found[12:]}
    assert found[-1].state is State.LOST
    assert spread(found[-1]) >= UNMEASURED


@pytest.mark.parametrize("threads", [1, 3])
def test_a_robot_that_is_switched_on_in_the_dark_finds_itself_at_rest(hall_map, threads):
    trip = Trip.along(stretch(1.6, 1)).rest(3).rest(4)
    trip.covered = set(range(3 * RATE))
    with opened(hall_map, f"threads:={threads}") as pipeline:
        assert pipeline.status().state is State.INITIALISING
        pipeline.run(event for events in trip.frames() for event in events)
        status = pipeline.status()
    assert status.state is State.TRACKING and trip.error(-1, status.T_map_body) < 0.2


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("read_only", "keyframes"), [(True, 10), (False, 1 + FEW_RETRIES)])
def test_retries_at_an_unmapped_place_do_not_fill_the_map(hall_map, tmp_path, read_only, keyframes, threads):
    frames = Trip.along(stretch(1.6, 1)).rest(12).frames(scene=hall(1))
    with opened(shutil.copy(hall_map, tmp_path), f"threads:={threads}", read_only=read_only) as pipeline:
        pipeline.run(event for events in frames for event in events)
        status = pipeline.status()
    assert (status.state, status.T_map_odom, status.seconds_since_confirmation) == (State.INITIALISING, None, math.inf)
    assert len(pipeline.keyframes) == keyframes


def test_several_frames_find_a_robot_that_one_cannot(hall_map):
    trip = Trip.along(stretch(1.4, 6))
    with opened(hall_map, "verification.instant_score:=10000") as pipeline:
        found = statuses(pipeline, trip.frames())
    assert (found[0].state, found[-1].state) == (State.INITIALISING, State.TRACKING)
    assert trip.error(-1, found[-1].T_map_body) < 0.2


@pytest.mark.parametrize("guessed", [1.41, 1.9])
def test_a_given_pose_holds_at_once_and_is_then_refined_or_overruled(hall_map, guessed):
    trip = Trip.along(stretch(1.4 - 4 / LAP, 5)).rest(10)
    frames, guess = trip.frames(), between(T_WORLD_MAP, stretch(guessed, 1)[0])
    with opened(hall_map) as pipeline:
        statuses(pipeline, frames[:5])
        pipeline.set_pose(guess)
        given = pipeline.status()
        last = statuses(pipeline, frames[5:])[-1]
        with pytest.raises(InputError, match="covariance"):
            pipeline.set_pose(guess, -np.eye(6))
    assert given.state is State.INITIALISING
    np.testing.assert_allclose(given.T_map_body, guess, atol=1e-9)
    np.testing.assert_allclose(given.covariance, ROUGH, atol=1e-5)
    assert last.state is State.TRACKING and trip.error(-1, last.T_map_body) < 0.15
    assert pipeline.counts["camera"]["sessions"] == 1


@pytest.mark.parametrize("text", ["1 2 1.5707963", "[1, 2, 1.5707963]", "1 2 0 0 0 0.7071068 0.7071068"])
def test_the_start_pose_holds_from_the_first_odometry(hall_map, text):
    T_odom_body = stretch(0.3, 1)[0]
    with Pipeline(
        changed(Config(), {"map.path": str(hall_map), "map.read_only": True, "localization.start_pose": text})
    ) as pipeline:
        pipeline.add(Odometry(1, T_odom_body))
        status = pipeline.status()
    assert status.state is State.INITIALISING
    np.testing.assert_allclose(log(status.T_map_odom @ T_odom_body), [1, 2, 0, 0, 0, np.pi / 2], atol=1e-5)


@pytest.mark.parametrize("text", ["dock", "1 2", "1 2 nan", "1 2 3 0 0 0 0"])
def test_a_start_pose_that_is_none_is_refused(text):
    with pytest.raises(ParameterError, match="start_pose"):
        Pipeline(changed(Config(), {"localization.start_pose": text}))


def test_a_new_map_has_a_transform_from_the_first_odometry_on():
    frames = Trip.along(stretch(0.0, 8)).frames()
    with Pipeline() as pipeline:
        assert pipeline.status().T_map_odom is None
        pipeline.add(Odometry(1, np.eye(4), body_frame="base_link"))
        np.testing.assert_allclose(pipeline.status().T_map_odom, np.eye(4))
        assert {status.state for status in statuses(pipeline, frames)} == {State.TRACKING}


def test_the_pose_outlasts_a_reset_of_the_odometry(hall_map):
    trip = Trip.along(stretch(1.1, 8)).rest(1, covered=True).rest(4)
    frames = trip.frames()
    for events in frames[8:]:
        events[0] = replace(events[0], T_odom_body=np.eye(4))
    with opened(hall_map) as pipeline:
        found = statuses(pipeline, frames)
    assert pipeline.counts["camera"]["sessions"] == 2
    assert (found[10].state, found[-1].state) == (State.INITIALISING, State.TRACKING)
    assert max(trip.error(index, status.T_map_body) for index, status in enumerate(found)) < 0.3
