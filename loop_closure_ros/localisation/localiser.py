"""The robot's pose and status now: the pose graph's last correction or a guess, carried on by the odometry."""

import math
from dataclasses import dataclass, replace

import numpy as np

from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import (
    UNMEASURED,
    Array,
    Pose,
    adjoint,
    angle,
    between,
    distance,
    exp,
    inverse,
    isotropic,
    propagated,
)
from loop_closure_ros.localisation.guesses import ROUGH, checked
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.localisation import Assessment, Correction, Latest, Look, Region, Retry, State, Status

SILENCE = 3 * NANOSECONDS  # Without word from the images for so long, the robot is on odometry alone.
JITTER = 0.02  # Metres or radians. Smaller steps of the odometry add nothing to the way.
UNSEEN_MOTION = isotropic(0.01, 0.005)  # For each second that nothing confirms: a robot at rest may be pushed.
ANYWHERE = isotropic(math.sqrt(UNMEASURED), math.pi)


@dataclass(frozen=True)
class _Fix:
    """A pose in the map, with the odometry and the odometer of that moment."""

    T_map_body: Pose
    covariance: Array
    T_odom_body: Pose | None
    odometer: Array
    is_guess: bool


class Localiser:
    """Runs on the robot. Call `update` before anything that should apply to the present."""

    def __init__(self, parameters: OdometryParameters) -> None:
        self.parameters = parameters
        self.read_only = False
        self._latest = Latest(0, None, None, None)
        self._odometer = np.zeros(2)  # Metres and radians.
        self._T_odom_counted: Pose | None = None
        self._fix: _Fix | None = None
        self._starts_map = False
        self._is_first_session = False  # Of a new map. It has nothing to find, even if it has no pose yet.
        self._hint: Region | None = None  # A guess that the search has not been told of yet.
        self._hinted_at = -math.inf  # The stamp of the keyframe that told it.
        self._assessment: Assessment | None = None
        self._is_joined = False
        self._confirmed_at = -math.inf
        self._confirmed_metres = -math.inf  # On the odometer.

    @property
    def retry(self) -> Retry:
        """A robot that has not been assessed yet waits for that."""
        if self._assessment is None or self._is_tracking:
            return Retry.NEVER
        if self._is_first_session and self._assessment.state is State.TRACKING:
            return Retry.NEVER
        return Retry.ALWAYS if self.read_only else Retry.FEW

    @property
    def has_pose(self) -> bool:
        return self._fix is not None

    def update(self, latest: Latest) -> None:
        """When the odometry breaks or a session ends, the last pose becomes a guess."""
        is_broken = self._latest.stretch not in (None, latest.stretch)
        if is_broken or self._latest.session not in (None, latest.session):
            self.doubt()
        if is_broken:
            self._T_odom_counted = None
        self._latest = latest
        self._count_motion()
        if self._starts_map and self._T_odom_body is not None:
            self.start_map()
        elif self._fix is not None and self._fix.is_guess and (is_broken or self._fix.T_odom_body is None):
            self._fix = replace(self._fix, T_odom_body=self._T_odom_body)
        self._note_look()

    def start_map(self) -> None:
        """A new map's frame is the odometry's."""
        self.start_from(None)
        T_odom_body = self._T_odom_body
        self._starts_map = T_odom_body is None
        self._is_first_session = True
        if T_odom_body is not None:
            self._fix = _Fix(T_odom_body, np.zeros((6, 6)), T_odom_body, self._odometer, is_guess=False)

    def start_from(self, region: Region | None) -> None:
        """Forget all else. The pose holds until the images find the robot, wherever that is."""
        self._forget_session()
        self._starts_map = False
        self._hint = None
        self._fix = None
        if region is not None:
            self._fix = _Fix(region.T_map_body, region.covariance, self._T_odom_body, self._odometer, is_guess=True)

    def guess(self, region: Region) -> None:
        """As `start_from`, but the search begins there, and only keyframes from now on can overrule it."""
        self.start_from(checked(region))
        self._hint = region

    def doubt(self) -> None:
        """Keep the pose only as a guess."""
        if self._fix is not None and not self._fix.is_guess:
            T_map_body, covariance = self._dead_reckoned(self._fix)
            self._fix = _Fix(T_map_body, covariance + ROUGH, self._T_odom_body, self._odometer, is_guess=True)
        self._forget_session()

    def take_hint(self, keyframe: KeyframePose) -> Region | None:
        """The guess that should travel with this keyframe, if any."""
        hint = self._hint
        if hint is not None:
            self._hint = None
            self._hinted_at = keyframe.stamp
        return hint

    def correct(self, correction: Correction) -> None:
        assessment = correction.assessment
        keyframe = assessment.keyframe
        if keyframe.id.session_id != self._latest.session or self._hint is not None or keyframe.stamp < self._hinted_at:
            return
        is_repeated = self._assessment is not None and self._assessment.keyframe.id == keyframe.id
        self._assessment = assessment
        self._is_joined = correction.T_map_body is not None
        if self._fix is not None and self._fix.is_guess:
            is_found = self._is_joined and assessment.confirmed_at is not None
            if not is_found or (assessment.confirmed_at or 0) < self._hinted_at:
                return
        if correction.T_map_body is None:
            self._fix = None
            self._starts_map = False
        elif keyframe.T_odom_body is not None or self._T_odom_body is None:
            odometer = self._fix.odometer if self._fix and is_repeated else self._odometer_at(keyframe)
            self._fix = _Fix(correction.T_map_body, correction.covariance, keyframe.T_odom_body, odometer, False)
            if assessment.confirmed_at is not None:
                self._confirmed_at = max(self._confirmed_at, assessment.confirmed_at)
                self._confirmed_metres = odometer[0] - assessment.metres
            self._note_look()

    def status(self, waited: int = 0) -> Status:
        """`waited` is the time since the latest input came, in nanoseconds."""
        now = self._latest.stamp + waited
        seconds = max(0.0, (now - self._confirmed_at) / NANOSECONDS)
        state = self._state(now)
        status = Status(state, self._latest.stamp, seconds, float(self._odometer[0] - self._confirmed_metres))
        if self._fix is None:
            return status
        T_map_body, covariance = self._dead_reckoned(self._fix)
        if state is State.ODOMETRY and math.isfinite(seconds):
            covariance = covariance + seconds * UNSEEN_MOTION
        T_map_odom = None
        if self._fix.T_odom_body is not None:
            T_map_odom = self._fix.T_map_body @ inverse(self._fix.T_odom_body)
        return replace(status, T_map_body=T_map_body, covariance=covariance, T_map_odom=T_map_odom)

    @property
    def _T_odom_body(self) -> Pose | None:
        return None if self._latest.odometry is None else self._latest.odometry.T_odom_body

    @property
    def _is_placed(self) -> bool:
        """Whether the pose is the pose graph's."""
        return self._is_joined and self._fix is not None and not self._fix.is_guess

    @property
    def _is_tracking(self) -> bool:
        return self._is_placed and self._assessment is not None and self._assessment.state is State.TRACKING

    @property
    def _look(self) -> Look | None:
        """The latest, if it was compared with the assessed keyframe."""
        look = self._latest.look
        if look is None or self._assessment is None or look.keyframe != self._assessment.keyframe.id:
            return None
        return look

    def _state(self, now: int) -> State:
        if self._assessment is None or not self._is_placed:
            return State.LOST if math.isfinite(self._confirmed_at) else State.INITIALISING
        if not self._is_tracking:
            return self._assessment.state
        has_changed = self._look is not None and not self._look.is_unchanged
        is_silent = now - max(self._confirmed_at, self._assessment.keyframe.stamp) > SILENCE
        is_unused = self._assessment.keyframe.T_odom_body is None and self._T_odom_body is not None
        return State.ODOMETRY if has_changed or is_silent or is_unused else State.TRACKING

    def _forget_session(self) -> None:
        self._is_first_session = False
        self._assessment = None
        self._is_joined = False
        self._hinted_at = -math.inf
        self._confirmed_at = -math.inf
        self._confirmed_metres = -math.inf

    def _note_look(self) -> None:
        """A view that is still that of a confirmed keyframe confirms the pose again."""
        look = self._look
        if look is not None and look.is_unchanged and self._is_tracking:
            self._confirmed_at = max(self._confirmed_at, look.stamp)

    def _count_motion(self) -> None:
        if self._T_odom_counted is None:
            self._T_odom_counted = self._T_odom_body
            return
        step = self._motion_since(self._T_odom_counted)
        if step.max() >= JITTER:
            self._odometer = self._odometer + step
            self._T_odom_counted = self._T_odom_body

    def _motion_since(self, T_odom_earlier: Pose | None) -> Array:
        """Metres and radians, in a straight line."""
        if T_odom_earlier is None or self._T_odom_body is None:
            return np.zeros(2)
        motion = between(T_odom_earlier, self._T_odom_body)
        return np.array([distance(motion), angle(motion)])

    def _odometer_at(self, keyframe: KeyframePose) -> Array:
        return self._odometer - self._motion_since(keyframe.T_odom_body)

    def _dead_reckoned(self, fix: _Fix) -> tuple[Pose, Array]:
        """T_map_body now, and its covariance."""
        motion = np.eye(4)
        if fix.T_odom_body is not None and self._T_odom_body is not None:
            motion = between(fix.T_odom_body, self._T_odom_body)
        if self._is_placed and self._assessment is not None and self._assessment.state is State.LOST:
            return fix.T_map_body @ motion, ANYWHERE
        metres, radians = self._odometer - fix.odometer
        sigmas = step_sigmas(exp(np.array([metres, 0, 0, 0, 0, min(radians, math.pi)])), self.parameters)
        sigmas[:3] = np.hypot(sigmas[:3], sigmas[3] * distance(motion) / 2)  # A wrong heading leads astray.
        return fix.T_map_body @ motion, propagated(adjoint(inverse(motion)), fix.covariance) + np.diag(sigmas**2)
