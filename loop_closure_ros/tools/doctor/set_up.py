"""Tracks the first metres of motion, and turns what the self-checks find into findings and parameters."""

from collections.abc import Iterable
from itertools import islice

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.inputs import Event
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.tracking.history import WINDOW
from loop_closure_ros.tracking.rig import RigTracker
from loop_closure_ros.tracking.self_checks import SelfChecks, as_parameter

KEYFRAMES = WINDOW  # As many as the self-checks weigh at once.


def check_set_up(diagnosis: Diagnosis, events: Iterable[Event], config: Config) -> None:
    extractor = Extractor(config)
    checks: dict[int, SelfChecks] = {}
    tracker = RigTracker(config.odometry, checks)
    for keyframe in islice(keyframes_of(events, config), KEYFRAMES):
        if keyframe.pose.id.number == 0:
            tracker = RigTracker(config.odometry, checks)
        tracker.track(list(map(extractor.view, keyframe.views)), [view.lag for view in keyframe.views])

    findings = tracker.findings()
    for subject, finding in findings.items():
        diagnosis.fault(subject, finding)
    for own in checks.values():
        if "clock" in own.findings:
            diagnosis.parameters[f"{own.parameter_group}.image_delay"] = round(float(own.delay), 3)
        if own.T_body_camera is not None:
            diagnosis.parameters[f"{own.parameter_group}.mount"] = as_parameter(own.T_body_camera)
    if findings:
        return
    if checks and all(own.has_compared for own in checks.values()):
        diagnosis.found("set-up", "the images agree with the odometry on mount, clock and lens")
    else:
        diagnosis.note("set-up", "mount and clock are unchecked: that takes a calibration, odometry and some motion")
