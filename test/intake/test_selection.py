import gc
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.streams import KEEP_ALL, along, drive, feed, frame, odometry, select, stamp, view

from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.intake.stage import CameraStage
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.records.inputs import Odometry


def noisy(image, random):
    return image + random.normal(0, 8, image.shape)


def dim_and_noisy(image, random):
    return image * 0.1 + random.normal(0, 4, image.shape)


def flickering(image, random):
    return image * random.uniform(0.3, 1.5)


def banded(image, random):
    return image * (1 + 0.25 * np.sin(np.arange(len(image)) / 15 + random.uniform(0, 7)))[:, None]


def switched_off(image, random):
    return image * random.integers(2)


def vibrating(image, random):
    return np.roll(image, random.integers(-2, 3, 2), (0, 1))


def passer_by(image, random):
    image, left = image.copy(), random.integers(260)
    image[60:, left : left + 45] = view(20)[60:, :45]
    return image


DISTURBANCES = [noisy, dim_and_noisy, flickering, banded, switched_off, vibrating, passer_by]


@pytest.mark.parametrize("disturb", DISTURBANCES)
@pytest.mark.parametrize("jitter", [None, 0.03])
def test_a_resting_robot_adds_nothing(disturb, jitter):
    random, events = np.random.default_rng(1), []
    for index in range(50):
        if jitter:
            events.append(Odometry(stamp(index / 5), exp(random.normal(0, jitter, 6)) @ along(3)))
        events.append(frame(index / 5, np.clip(disturb(view(0), random), 0, 255).astype(np.uint8)))
    assert sum(keyframe.image.any() for keyframe in select(events)) == 1


def test_standing_still_for_5000_frames_touches_no_pixels_and_no_memory():
    stage, loads = CameraStage(Config()), []
    still = frame(0)

    def rest(indices):
        for index in indices:
            image = replace(still, stamp=stamp(index / 30), load=lambda: loads.append(1) or still.load())
            feed(stage, [odometry(index / 30, 1.0), image])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    rest(range(3500))
    tracemalloc.start()
    try:
        before, after = rest(range(3500, 3700)), rest(range(3700, 5000))
    finally:
        tracemalloc.stop()
    assert stage.counts["keyframes"] == len(loads) == 1
    assert after - before < 50_000


def test_drifting_odometry_at_rest_adds_nothing():
    events = [event for t in np.arange(100) / 5 for event in (odometry(t, t / 10), frame(t, view(0)))]
    assert len(select(events)) == 1


@pytest.mark.parametrize("with_odometry", [True, False])
@pytest.mark.parametrize("distance", [1.0, 30.0])
def test_keyframes_are_spaced_by_the_view_whatever_the_scale(distance, with_odometry):
    events = []
    for t in np.arange(300) / 30:
        x = t * distance / 20
        events += [odometry(t, x)] * with_odometry + [frame(t, view(x, distance))]
    steps = np.diff([keyframe.pose.stamp for keyframe in select(events)]) / 1e9 * 250 / 20
    assert len(steps) >= 7
    assert 9 <= steps.min() <= steps.max() <= 16  # Pixels; min_shift is 11 of them.


def test_the_rate_cap_spares_the_pixels():
    stage = CameraStage(Config())
    keyframes = feed(stage, drive(np.arange(90) / 30, lambda t: 3 * t))
    assert [keyframe.pose.frame for keyframe in keyframes] == list(range(0, 90, 6))
    assert stage.counts["too soon"] == 75


def test_a_bonnet_over_half_the_image_does_not_stop_keyframes():
    events = [frame(t, np.vstack([view(t)[:120], view(0)[120:]])) for t in np.arange(20) / 5]
    assert len(select(events)) == 20


def test_in_a_blank_view_odometry_decides():
    grey = np.full((240, 320), 90, np.uint8)
    events = [event for t in np.arange(30) / 5 for event in (odometry(t), frame(t, grey))]
    assert [keyframe.pose.frame for keyframe in select(events)] == list(range(0, 30, 3))


def test_a_white_first_frame_and_black_frames_do_not_hide_what_follows():
    images = [np.full((240, 320), 255, np.uint8), view(0), *[np.zeros((240, 320), np.uint8)] * 30, view(1)]
    assert [keyframe.pose.frame for keyframe in select(map(frame, range(33), images))] == [0, 1, 32]


@pytest.mark.parametrize("sequence", ["kitti00", "tum_desk", "office_loop"])
def test_a_real_view_at_rest_adds_nothing(data, sequence):
    random = np.random.default_rng(0)
    frames = [event for event in open_recording(data / sequence, sensor="mono").events() if hasattr(event, "load")]
    for source in frames[:: len(frames) // 4]:
        image = source.load().image
        noise = random.normal(0, 5, (2 * len(image), image.shape[1])).astype(np.float32)
        shots = [
            cv2.addWeighted(image, random.uniform(0.7, 1.2), noise[shift : shift + len(image)], 1, 0, dtype=cv2.CV_8U)
            for shift in range(0, 160, 20)
        ]
        assert len(select([frame(t, shot, source.camera) for t, shot in enumerate(shots)])) == 1


def test_keep_all_and_thresholds_change_while_running():
    stage = CameraStage(Config())
    assert len(feed(stage, drive(range(5), lambda t: 1))) == 1
    stage.configure(load_config([], [KEEP_ALL]))
    assert len(feed(stage, drive(range(5, 10), lambda t: 1))) == 5
    stage.configure(load_config([], ["keyframes.min_distance:=2.5"]))
    assert [k.pose.frame for k in feed(stage, drive(range(10, 17), lambda t: t - 8))] == [12, 15]


def test_a_forced_keyframe_is_made_at_rest():
    stage = CameraStage(Config())
    feed(stage, drive(range(3), lambda t: 1))
    stage.force_keyframe()
    assert [keyframe.pose.frame for keyframe in feed(stage, drive(range(3, 6), lambda t: 1))] == [3]


def test_keyframes_bring_their_preceding_frames_but_none_from_another_session():
    times = np.arange(13) / 30
    keyframes = select(drive([*(times + 2), *times]), "backend:=motion_codewords", "motion_codewords.frames:=3")
    assert [len(keyframe.preceding) for keyframe in keyframes] == [0, 2, 2, 0, 2, 2]
    assert np.array_equal(keyframes[-1].preceding, [view(times[10]), view(times[11])])
    assert not any(keyframe.preceding for keyframe in select(drive(times)))


@pytest.mark.parametrize("lateness", [-0.5, 0.0, 0.8])
def test_triggers_choose_the_keyframes_and_give_them_their_stamps(lateness):
    stage, keyframes = CameraStage(load_config([], ["keyframes.triggered:=true"])), []
    wanted = [0.53, 1.0, 2.27]
    unsent = list(wanted)
    for t in np.arange(45) / 10:
        while unsent and unsent[0] + lateness <= t:
            stage.trigger(stamp(unsent.pop(0)))
        keyframes += feed(stage, drive([t]))
    assert [(keyframe.pose.frame, keyframe.pose.stamp) for keyframe in keyframes] == [
        (round(10 * t), stamp(t)) for t in wanted
    ]
    for keyframe, t in zip(keyframes, wanted, strict=True):
        assert np.allclose(keyframe.pose.T_odom_body, along(t))
        assert np.allclose(keyframe.pose.T_odom_body @ keyframe.pose.T_body_camera, along(round(t, 1)))
    assert stage.counts["dropped"] == 0


def test_a_trigger_that_comes_too_late_is_reported(caplog):
    stage = CameraStage(load_config([], ["keyframes.triggered:=true"]))
    feed(stage, drive(np.arange(40) / 10))
    stage.trigger(stamp(0.5))
    assert not feed(stage, drive(np.arange(40, 50) / 10))
    assert "no image is left for the trigger at 1700000000.500" in caplog.text
