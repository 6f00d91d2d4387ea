"""Checking the mount, the clock and the lens against the first metres of motion, and now and then after that."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Pose, angle, between, exp, log, to_row
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import SetupErrors
from loop_closure_ros.tracking.hand_eye import HandEye, Motions, delayed_odometry, fit_delay, fit_mount
from loop_closure_ros.tracking.lens import Pair, better_lens
from loop_closure_ros.tracking.steps import Step

MIN_STEPS = 4
WRONG_MOUNT = np.radians(10)  # A smaller error only widens the covariance.
MOUNT_GAIN = 3.0  # A mount is replaced only by one that fits so many times better.
MAX_MISFIT = 3.0  # Sigmas. Odometry that fits no mount better is too poor to tell.
NOTICEABLE_DELAY, WRONG_DELAY = 0.035, 0.15  # Seconds: one is reported, and the other mended.
NOTICEABLE_LENS, WRONG_LENS = 0.04, 0.15  # Of the focal length: one is reported, and the other withholds all poses.
LENS_PAIRS = 5
MIN_LENS_TURN = np.radians(1.5)
LENS_CHECKS = 3  # They cost as much as fifty keyframes each.


class SelfChecks:
    """What is known of one camera's set-up. `findings` holds a sentence for each fault, by its subject."""

    def __init__(self, view: int = 0) -> None:
        self.parameter_group = f"rig.camera{view}" if view else "odometry"
        self.findings: dict[str, str] = {}
        self.errors = SetupErrors()
        self.trusted = True  # False if no pose may rest on the images.
        self.T_body_camera: Pose | None = None  # Replaces a wrong mount.
        self.delay = 0.0  # Seconds by which the images are stamped late.
        self.has_compared = False  # The images with the odometry.
        self._pairs: deque[Pair] = deque(maxlen=LENS_PAIRS)
        self._lens_checks = 0
        self._found_lens: Camera | None = None
        self._lens_trusted = True

    @property
    def mends(self) -> bool:
        return self.T_body_camera is not None or self.delay > WRONG_DELAY

    def note(self, pair: Pair, turned: float | None) -> None:
        """Take two keyframes, and how far the camera turned if that is known. A straight line shows no lens."""
        if self._lens_checks < LENS_CHECKS and (turned is None or turned > MIN_LENS_TURN):
            self._pairs.append(pair)

    def check(self, steps: Sequence[Step]) -> None:
        """`steps` hold their keyframes as they were given."""
        path = [step for step in steps if step.has_odometry and step.newer.id.number == step.older.id.number + 1]
        both = [step for step in steps if step.has_odometry and step.image_motion]
        if len(both) < MIN_STEPS or not path:  # Perhaps the lens is so wrong that no step fits.
            self._check_lens(turn_ratio=None)
            return
        given = both[-1].newer.T_body_camera
        if any(angle(between(given, step.older.T_body_camera)) > WRONG_MOUNT for step in both):
            return  # The camera moves on the robot, as on a pan-tilt unit.
        self.has_compared = True
        mount = fit_mount(both, given)
        self.delay = fit_delay(both, path, mount.T_body_camera[:3, :3]) or self.delay
        odometry = None
        if self.delay:
            turns, shifts = delayed_odometry(both, path, np.array([self.delay]))
            odometry = Motions(turns[0], shifts[0])
        if self.delay or angle(between(given, mount.T_body_camera)) > WRONG_MOUNT:
            mount = fit_mount(both, given, odometry, with_lever=True)
        mount_error = angle(between(given, mount.T_body_camera))
        suspect = abs(np.log(mount.turn_ratio + 1e-9)) > NOTICEABLE_LENS or mount_error > WRONG_MOUNT / 2
        if suspect:
            self._check_lens(mount.turn_ratio)
        self._judge_clock()
        if self._lens_trusted and self._found_lens is None:
            self._judge_mount(mount, mount_error, both[-1].newer)
        self.trusted = self._lens_trusted and self.delay >= -WRONG_DELAY

    def mended(self, pose: KeyframePose, earlier: Sequence[KeyframePose]) -> KeyframePose:
        """A keyframe with its real mount. The body's motion since a late image was taken becomes a part of that."""
        if pose.T_odom_body is None or not self.mends:
            return pose
        T_body_camera = pose.T_body_camera if self.T_body_camera is None else self.T_body_camera
        if self.delay > WRONG_DELAY:
            T_odom_then = _odometry_at(pose.stamp - round(self.delay * NANOSECONDS), [*earlier, pose])
            T_body_camera = between(pose.T_odom_body, T_odom_then) @ T_body_camera
        return replace(pose, T_body_camera=T_body_camera)

    def _judge_mount(self, mount: HandEye, error: float, pose: KeyframePose) -> None:
        clear = mount.misfit < MAX_MISFIT
        if clear and error > WRONG_MOUNT and mount.given_misfit > MOUNT_GAIN * mount.misfit:
            self.T_body_camera = mount.T_body_camera
            numbers = as_parameter(mount.T_body_camera)
            self.findings["mount"] = (
                f"the camera's mount is wrong by {np.degrees(error):.0f} degrees, and the estimate is used instead: "
                f"the optical frame (x right, y down, z ahead) is at '{numbers}' in '{pose.body_frame}'; "
                f"publish that transform, or set {self.parameter_group}.mount to it"
            )
        if self.T_body_camera is not None:
            self.errors = replace(self.errors, mount_radians=2 * SetupErrors.mount_radians, mount_metres=0.15)
        elif clear:
            self.errors = replace(self.errors, mount_radians=max(SetupErrors.mount_radians, error / 3**0.5))

    def _judge_clock(self) -> None:
        self.findings.pop("clock", None)
        left = abs(self.delay) if self.delay <= WRONG_DELAY else NOTICEABLE_DELAY
        self.errors = replace(self.errors, clock_seconds=max(SetupErrors.clock_seconds, left))
        if abs(self.delay) >= NOTICEABLE_DELAY:
            self.findings["clock"] = (
                f"the images are stamped {abs(self.delay):.2f} s {'late' if self.delay > 0 else 'early'} against the "
                f"odometry{', so loops carry no pose' * (self.delay < -WRONG_DELAY)}; "
                f"mend the driver's clock, or add {self.delay:.2f} to {self.parameter_group}.image_delay"
            )

    def _check_lens(self, turn_ratio: float | None) -> None:
        if len(self._pairs) < LENS_PAIRS:
            return
        given = self._pairs[-1].newer.camera
        assert given is not None
        found = better_lens(list(self._pairs), turn_ratio)
        self._lens_checks += turn_ratio is not None or found is not None
        self._pairs.clear()
        earlier = self._found_lens
        self._found_lens = found
        if found is None or earlier is None:
            return
        error = _lens_error(given, found)
        if error < max(NOTICEABLE_LENS, 3 * _lens_error(earlier, found)):  # Two sets of images must say the same.
            return
        self._lens_checks = LENS_CHECKS
        self.trusted = self._lens_trusted = error < WRONG_LENS
        self.errors = replace(self.errors, focal_share=error)
        self.T_body_camera = None
        self.findings.pop("mount", None)
        self.findings["lens"] = (
            f"the calibration does not fit the images: at {given.width} x {given.height} pixels they show a focal "
            f"length of {found.focal:.0f} and a principal point at ({found.cx:.0f}, {found.cy:.0f}), not "
            f"{given.focal:.0f} and ({given.cx:.0f}, {given.cy:.0f}){', so loops carry no pose' * (not self.trusted)}; "
            "calibrate the camera at this resolution"
        )


def as_parameter(T_body_camera: Pose) -> str:
    """As `odometry.mount` takes it."""
    return " ".join(f"{value:.4f}" for value in to_row(T_body_camera))


def _lens_error(given: Camera, found: Camera) -> float:
    off_centre = np.hypot(found.cx - given.cx, found.cy - given.cy) / found.focal
    return max(abs(float(np.log(found.focal / given.focal))), float(off_centre))


def _odometry_at(stamp: int, keyframes: Sequence[KeyframePose]) -> Pose:
    """Interpolated between keyframes, and extrapolated before the first."""
    known = {pose.stamp: pose.T_odom_body for pose in keyframes if pose.T_odom_body is not None}
    stamps = sorted(sorted(known, key=lambda each: abs(each - stamp))[:4])
    origin = known[stamps[0]]
    if len(stamps) == 1:
        return origin
    seconds = (np.array(stamps) - stamp) / NANOSECONDS
    values = [log(between(origin, known[each])) for each in stamps]
    inside = stamps[0] <= stamp
    return origin @ exp(
        CubicSpline(seconds, values)(0) if inside else values[1] * seconds[0] / (seconds[0] - seconds[1])
    )
