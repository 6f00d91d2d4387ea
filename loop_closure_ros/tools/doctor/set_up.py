"""Tracks the first metres of motion, and turns what the self-checks find into findings and parameters."""

from collections.abc import Iterable
from itertools import islice

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.inputs import Event
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.tracking.history import WINDOW
from loop_closure_ros.tracking.self_checks import SelfChecks, as_parameter
from loop_closure_ros.tracking.tracker import Tracker

KEYFRAMES = WINDOW  # As many as the self-checks weigh at once.


def check_set_up(diagnosis: Diagnosis, events: Iterable[Event], config: Config) -> None:
    extractor = Extractor(config)
    checks = SelfChecks()
    tracker = Tracker(config.odometry, checks)
    for keyframe in islice(keyframes_of(events, config), KEYFRAMES):
        if keyframe.pose.id.number == 0:
            tracker = Tracker(config.odometry, checks)
        tracker.track(extractor.view(keyframe))

    findings = tracker.findings()
    for subject, finding in findings.items():
        diagnosis.fault(subject, finding)
    if "clock" in findings:
        diagnosis.parameters["odometry.image_delay"] = round(float(checks.delay), 3)
    if checks.T_body_camera is not None:
        diagnosis.parameters["odometry.mount"] = as_parameter(checks.T_body_camera)
    if findings:
        return
    if checks.has_compared:
        diagnosis.found("set-up", "the images agree with the odometry on mount, clock and lens")
    else:
        diagnosis.note("set-up", "mount and clock are unchecked: that takes a calibration, odometry and some motion")
