"""Simulated rigs through the whole pipeline."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.rigs import BACK, OUT, REAR, RETURN_TRIP, closed, failing, rig, run

from loop_closure_ros.geometry.poses import angle, between, distance, exp
from loop_closure_ros.records.inputs import Transform
from loop_closure_ros.simulation.odometry import Drift

WAY_BACK = set(range(len(RETURN_TRIP) - len(BACK), len(RETURN_TRIP)))
HALF_WAY = len(RETURN_TRIP) // 2


def share_closed(pipeline, drive, T_body_frame=None):
    count = len(closed(pipeline, drive, T_body_frame=T_body_frame) & WAY_BACK)
    print(f"{count} of {len(WAY_BACK)} frames of the way back")
    return count / len(WAY_BACK)


@pytest.mark.parametrize(
    "options",
    [{}, {"drift": None, "depth": True}, {"drift": Drift(scale_error=0.3), "depth": True}],
    ids=["odometry", "one depth camera and no odometry", "one depth camera and a wrong scale"],
)
def test_front_and_rear_40_ms_apart_close_the_way_back(options):
    drive = rig(**options)
    pipeline = run(drive.events())
    T_body_frame = None if drive.odometry else drive.scenario.T_body_camera
    assert share_closed(pipeline, drive, T_body_frame) >= 0.9
    assert {(loop.query.view, loop.match.view) for loop in pipeline.loops} >= {(0, 1), (1, 0)}
    assert not [subject for _, subject in pipeline.place.findings if subject != "scale"]
    assert not pipeline.camera.warnings.current()


@pytest.mark.parametrize(
    ("view", "cover", "said"), [(0, "dead", "dead"), (1, "cloth", "covered"), (0, "noise", "covered")]
)
def test_a_camera_that_fails_half_way_costs_only_its_own_view_and_is_named(caplog, view, cover, said):
    random = np.random.default_rng(0)
    cloth = cv2.resize(random.integers(0, 200, (30, 40), np.uint8), (320, 240))
    images = {
        "cloth": lambda: cloth + random.integers(0, 6, cloth.shape, np.uint8),
        "noise": lambda: random.integers(0, 60, cloth.shape, np.uint8),
    }
    drive = rig(seed=1)
    pipeline = run(failing(drive, view, HALF_WAY, images.get(cover)))
    assert share_closed(pipeline, drive) >= 0.8
    assert pipeline.counts["camera"]["sessions"] == 1
    assert caplog.messages
    assert all(f"camera{view}" in message and said in message for message in caplog.messages)


def test_a_camera_that_sees_again_is_no_longer_reported(caplog):
    random = np.random.default_rng(0)
    drive = rig(OUT[:24])
    noisy = failing(drive, 1, 4, lambda: random.integers(0, 60, (240, 320), np.uint8))
    events = [bad if bad.stamp < drive.stamps[18] else good for bad, good in zip(noisy, drive.events(), strict=True)]
    assert not run(events).place.findings
    assert "camera1 sees nothing" in caplog.text


def test_a_wrong_mount_is_found_and_mended_for_its_own_camera():
    drive = rig(OUT)
    turned = REAR.T_body_camera @ exp(np.array([0, 0, 0, 0, 0, np.pi / 2]))
    events = (
        replace(event, T_parent_child=turned) if isinstance(event, Transform) and "camera1" in event.child else event
        for event in drive.events()
    )
    pipeline = run(events)
    assert list(pipeline.place.findings) == [("", "camera1 mount")]
    assert "rig.camera1.mount" in pipeline.place.findings["", "camera1 mount"]
    first, *_, last = pipeline.trajectory()[1]
    error = between(between(first, last), between(OUT[0], OUT[-1]))
    assert distance(error) < 0.3 and angle(error) < 0.03
