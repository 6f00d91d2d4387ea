"""From the frames of several cameras to keyframes."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.rigs import OUT, REAR, rig

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.geometry.poses import to_row
from loop_closure_ros.intake.rig.moments import MAX_LAG, Moments
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.records.inputs import NANOSECONDS, Frame, Transform
from loop_closure_ros.warning_log import WarningLog


def moments_of(arrivals, cameras):
    """`arrivals` are pairs of a camera and its stamp in seconds. So are the frames of each moment."""
    warnings = WarningLog(Counter())
    moments = Moments(tuple(range(cameras)), warnings)
    frames = (Frame(round(seconds * NANOSECONDS), None, view=view) for view, seconds in arrivals)
    found = [moment for frame in frames for moment in moments.add(frame)] + list(moments.complete(may_wait=False))
    return [[(frame.view, frame.stamp / NANOSECONDS) for frame in moment] for moment in found], warnings.current()


@pytest.mark.parametrize("seed", range(10))
def test_each_camera_gives_its_nearest_frame_whatever_its_rate_and_delay(seed):
    random = np.random.default_rng(seed)
    cameras = random.integers(2, 7)
    rates = [random.uniform(5, 30), *random.uniform(1, 30, cameras - 1)]
    stamps = [np.arange(100 + random.random() / rate, 104, 1 / rate).round(6) for rate in rates]
    frames = sorted(((view, stamp) for view in range(cameras) for stamp in stamps[view]), key=lambda each: each[1])
    delays = random.uniform(0, 0.3, cameras)
    moments, said = moments_of(sorted(frames, key=lambda each: each[1] + delays[each[0]]), cameras)
    assert (moments, said) == (moments_of(frames, cameras)[0], [])

    led = [moment for moment in moments if moment[0][0] == 0]
    assert [moment[0][1] for moment in led] == pytest.approx(stamps[0], abs=1e-8)
    for (_, stamp), *others in led:
        lags = {view: np.abs(stamps[view] - stamp).min() for view in range(1, cameras)}
        near = {view: lag for view, lag in lags.items() if lag <= MAX_LAG / NANOSECONDS}
        assert {view: abs(own - stamp) for view, own in others} == pytest.approx(near, abs=1e-8)


@pytest.mark.parametrize("offset", [-3600, 3600])
def test_a_camera_on_another_clock_is_named_and_disturbs_nothing(offset):
    seconds = 10_000 + np.arange(50) / 10
    moments, (said,) = moments_of([each for stamp in seconds for each in ((0, stamp), (1, stamp + offset))], 2)
    assert moments == [[(0, pytest.approx(stamp))] for stamp in seconds]
    assert "camera1" in said and "another clock" in said


def test_a_recording_that_starts_again_is_paired_again():
    once = [each for stamp in 100 + np.arange(30) / 10 for each in ((0, stamp), (1, stamp + 0.02))]
    moments, _ = moments_of(once + once, 2)
    assert moments[-29:] == moments_of(once, 2)[0][1:]


def test_the_motion_until_each_image_is_part_of_its_mount():
    drive = rig(OUT[:6], [replace(REAR, depth=True)])
    drive = replace(drive, odometry=drive.truth)
    keyframes = list(keyframes_of(drive.events(), load_config([], ["keyframes.keep_all:=true"])))
    assert len(keyframes) == 6
    for keyframe in keyframes[:-1]:
        front, rear = keyframe.views
        assert front.depth is None and rear.depth is not None and rear.camera == REAR.camera
        T_world_camera = drive.truth_at(keyframe.pose.stamp + 40_000_000) @ REAR.T_body_camera
        np.testing.assert_allclose(rear.pose.T_odom_body @ rear.pose.T_body_camera, T_world_camera, atol=1e-9)


def test_a_camera_without_a_mount_is_left_out_until_a_parameter_places_it(caplog):
    events = [each for each in rig(OUT[:3]).events() if not (isinstance(each, Transform) and "camera1" in each.child)]
    assert not any(keyframe.others for keyframe in keyframes_of(events, load_config()))
    assert "camera1 ('camera1_optical') has no mount" in caplog.text
    mount = " ".join(map(str, to_row(REAR.T_body_camera)))
    assert next(keyframes_of(events, load_config([], [f"rig.camera1.mount:={mount}"]))).others


def test_a_mask_holds_for_its_own_camera(tmp_path):
    cv2.imwrite(str(tmp_path / "left.png"), np.uint8([[255, 0]]).repeat(32, 0).repeat(32, 1))
    config = load_config([], [f"rig.camera1.mask:={tmp_path / 'left.png'}"])
    keyframe = next(keyframes_of(rig(OUT[:2]).events(), config))
    front, rear = (Extractor(config).extract(view).pixels[:, 0].max() for view in keyframe.views)
    assert rear < 165 and front > 250
