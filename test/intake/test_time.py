from dataclasses import replace

import numpy as np
import pytest
from support.streams import KEEP_ALL, along, delayed, described, drive, feed, frame, odometry, select, sessions, stamp

from loop_closure_ros.intake.backlog import MAX_IMAGES
from loop_closure_ros.intake.stage import CameraStage
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.records.inputs import Frame, Odometry, Transform


def unsynchronised(seconds, start=0.0, offset=0.0, **fields):
    """Images at 30 Hz and odometry at 50 Hz, in their order of arrival."""
    images = [frame(t) for t in np.arange(start, seconds, 1 / 30)]
    samples = [odometry(t, **fields) for t in np.arange(start - 0.013, seconds + 0.02, 1 / 50)]
    events = sorted(images + samples, key=lambda event: event.stamp)
    return [replace(e, stamp=e.stamp + round(offset * 1e9)) if isinstance(e, Odometry) else e for e in events]


def test_odometry_200_ms_late_is_interpolated_at_the_stamp(caplog):
    keyframes = select(delayed(unsynchronised(2), 0.2, Odometry), KEEP_ALL)
    assert len(keyframes) == 60
    for keyframe in keyframes:
        assert np.allclose(keyframe.pose.T_odom_body, along(keyframe.pose.frame / 30), atol=1e-3)
    assert not caplog.text


@pytest.mark.parametrize("overrides", [(), (KEEP_ALL,)])
@pytest.mark.parametrize("seed", range(6))
def test_keyframes_do_not_depend_on_the_order_of_arrival(seed, overrides):
    """Two laps of a looping bag, each with an odometry reset, a second odometry on TF and a late static transform."""
    random = np.random.default_rng(seed)
    lap = [
        replace(event, T_odom_body=along(-2.0) @ event.T_odom_body)
        if isinstance(event, Odometry) and event.stamp > stamp(2.0)
        else event
        for event in unsynchronised(3, body_frame="base_link")
    ]
    lap += [Transform(stamp(t), "odom", "base_link", along(5 + t), static=False) for t in np.arange(-0.1, 3, 0.1)]
    lap.sort(key=lambda event: event.stamp)
    timed = [(-1, Transform(0, "base_link", "camera", along(0.3)))]
    timed += [(3.3 * turn + (event.stamp - stamp(0)) / 1e9, event) for turn in (0, 1) for event in lap]
    expected = select([event for _, event in timed], *overrides)
    assert len(set(sessions(expected))) == 4

    delay = {kind: random.uniform(0, 0.7) for kind in (Frame, Odometry, Transform)}
    timed[0] = (random.uniform(0, 0.2), timed[0][1])
    arrivals = [event for _, event in sorted(timed, key=lambda item: item[0] + delay[type(item[1])])]
    stage, keyframes = CameraStage(load_config([], overrides)), []
    for event in arrivals:
        stage.add(event)
        keyframes += iter(stage.pop, None) if random.random() < 0.3 else ()
    stage.finish()
    assert described([*keyframes, *iter(stage.pop, None)]) == described(expected)


def test_a_sparse_recording_played_fast_still_finds_its_odometry():
    times = np.cumsum([0, 7, 0.5, 3, 2, 4, 1, 5, 2, 2])
    samples, images = [odometry(t) for t in times], [frame(t) for t in times]
    late = images[:3] + [event for pair in zip(samples, images[3:], strict=False) for event in pair] + samples[-3:]
    assert described(select(late)) == described(select(drive(times)))


def test_a_calibration_that_is_late_reaches_the_first_frames():
    events = drive(np.arange(20) / 10)
    late = [replace(e, camera=None) if isinstance(e, Frame) and e.stamp < stamp(0.45) else e for e in events]
    assert described(select(late)) == described(select(events))


def test_without_odometry_only_the_first_frames_wait():
    stage = CameraStage(load_config([], [KEEP_ALL]))
    assert not feed(stage, [frame(t / 10) for t in range(5)])
    assert len(feed(stage, [frame(t / 10) for t in range(5, 15)])) == 15
    assert len(feed(stage, [frame(1.5)])) == 1


def test_finish_releases_waiting_frames_and_the_stage_goes_on():
    stage = CameraStage(Config())
    assert not feed(stage, [frame(0)])
    stage.finish()
    assert stage.pop().pose.T_odom_body is None
    assert feed(stage, drive([1]))[0].pose.T_odom_body is not None


@pytest.mark.parametrize(("offset", "words"), [(2, "2.0 s ahead of"), (-2, "2.0 s behind")])
def test_odometry_on_another_clock_is_named_with_its_offset(caplog, offset, words):
    assert len(select(unsynchronised(4, offset=offset, source="/wheel/odom"))) > 10
    assert f"/wheel/odom are {words}" in caplog.text


def test_a_looping_bag_starts_a_new_session_with_its_own_odometry():
    keyframes = select(drive(range(5)) + drive(range(5), lambda t: t + 0.5), KEEP_ALL)
    assert [keyframe.pose.id[1:] for keyframe in keyframes] == [(s, n) for s in (0, 1) for n in range(5)]
    assert [keyframe.pose.T_odom_body[0, 3] for keyframe in keyframes[5:]] == [0.5, 1.5, 2.5, 3.5, 4.5]


def test_time_jumping_back_starts_a_session_without_odometry_too():
    assert sessions(select(map(frame, [5, 6, 7, 1, 2]))) == [0, 0, 0, 1, 1]


def test_stamps_sent_twice_make_no_duplicates(caplog):
    keyframes = select([event for event in drive(range(6)) for _ in (0, 1)], KEEP_ALL)
    assert [keyframe.pose.frame for keyframe in keyframes] == [0, 2, 4, 6, 8, 10]
    assert "repeat" in caplog.text


def test_an_image_out_of_order_is_skipped():
    keyframes = select(map(frame, [0, 0.2, 0.1, 0.3]), KEEP_ALL)
    assert [(keyframe.pose.frame, keyframe.pose.id.session) for keyframe in keyframes] == [(0, 0), (1, 0), (3, 0)]


def test_zero_stamps_are_reported_and_the_view_still_selects(caplog):
    stage = CameraStage(Config())
    keyframes = feed(stage, [replace(frame(t // 3), stamp=0) for t in range(30)])
    assert [keyframe.pose.frame for keyframe in keyframes] == list(range(0, 30, 3))
    assert caplog.text.count("stamps are all zero") == 1


@pytest.mark.parametrize("speed", [0.3, 15.0])
def test_ten_gaps_of_two_seconds_start_no_session(caplog, speed):
    times = [2.5 * burst + index / 10 for burst in range(11) for index in range(5)]
    keyframes = select(drive(times, lambda t: speed * t), KEEP_ALL)
    assert sessions(keyframes) == [0] * 55
    assert not caplog.text


@pytest.mark.parametrize("overrides", [(), (KEEP_ALL,)])
@pytest.mark.parametrize("rate", [30, 300])
def test_under_overload_the_newest_win_and_drops_are_counted(rate, overrides):
    stage, lags = CameraStage(load_config([], overrides)), []
    for index in range(3000):
        for event in drive([index / rate]):
            stage.add(event)
        if index % (2 * rate) == rate and (keyframe := stage.pop()):
            lags.append((index - keyframe.pose.frame) / rate)
    left = list(iter(stage.pop, None))
    counts = stage.counts
    assert max(lags) < 2.5
    assert 0 < len(left) <= MAX_IMAGES
    assert counts["dropped"] > 0
    assert counts["frames"] == sum(counts[name] for name in ("keyframes", "dropped", "too soon", "same view"))


def test_a_fast_camera_is_not_starved_by_slow_odometry():
    events = delayed(drive(np.arange(600) / 300), 0.5, Odometry)
    assert len(select(events, KEEP_ALL)) == 600


def test_a_restarted_stage_and_a_requested_session_get_fresh_ids():
    stage = CameraStage(load_config([], ["robot:=rover"]), first_session=1234)
    keyframes = feed(stage, drive([0, 1]))
    stage.new_session()
    keyframes += feed(stage, drive([2]))
    assert [str(keyframe.pose.id) for keyframe in keyframes] == ["rover/1234/0", "rover/1234/1", "rover/1235/0"]


def test_every_frame_with_odometry_is_heard_of():
    heard = []
    stage = CameraStage(Config(), on_frame=heard.append)
    keyframes = feed(stage, unsynchronised(1))
    assert [pose.frame for pose in heard] == list(range(30))
    assert len(keyframes) == 5


def test_a_caller_that_keeps_up_loses_no_frame_at_a_gap():
    assert len(select(map(frame, [*np.arange(10) / 10, 5, 5.1, 5.2]), KEEP_ALL)) == 13
