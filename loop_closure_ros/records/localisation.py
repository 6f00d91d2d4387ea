"""Where a robot is in the map, and how sure that is."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.records.inputs import Odometry
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, SessionId
from loop_closure_ros.records.loops import LoopConstraint, Match


@dataclass(frozen=True)
class Region:
    """Roughly where a robot is. `covariance` perturbs the pose on its right."""

    T_map_body: Pose
    covariance: Array


class LastPose(NamedTuple):
    robot: str
    stamp: int
    region: Region


@dataclass(frozen=True)
class Localisation:
    """Where a robot is. `covariance` perturbs the pose on its right, and takes the map as exact.

    If `loop` is not metric, the position is that of the matched keyframe, with the variance UNMEASURED.
    """

    T_map_body: Pose
    covariance: Array
    match: Match

    @property
    def loop(self) -> LoopConstraint:
        return self.match.constraint


class State(Enum):
    INITIALISING = "initialising"  # The images have not confirmed the pose yet, or there is none.
    TRACKING = "tracking"
    ODOMETRY = "odometry"  # The images neither confirm the pose nor rule it out.
    LOST = "lost"


@dataclass(frozen=True)
class Assessment:
    """What the images have said about a session's pose, up to one keyframe."""

    keyframe: KeyframePose
    state: State
    confirmed_at: int | None  # The stamp of the last keyframe that they confirmed.
    metres: float  # From there to this keyframe, by the odometry.


@dataclass(frozen=True)
class Correction:
    """The pose graph's result for an assessed keyframe."""

    assessment: Assessment
    T_map_body: Pose | None  # None if the session is not joined to the map.
    covariance: Array


class Look(NamedTuple):
    """A frame that is no keyframe, compared with the last one."""

    keyframe: KeyframeId
    stamp: int
    is_unchanged: bool


class Retry(Enum):
    """How often a robot at rest takes another keyframe of one view."""

    NEVER = auto()
    FEW = auto()  # Each is stored.
    ALWAYS = auto()


class Latest(NamedTuple):
    """What the camera stage knows of the present."""

    stamp: int
    odometry: Odometry | None
    stretch: object  # It changes when the odometry breaks.
    session: SessionId | None  # None until an image has begun the stretch's session.
    look: Look | None = None


@dataclass(frozen=True)
class Status:
    """The robot at `stamp`. `covariance` perturbs `T_map_body` on its right. Both are None while there is no pose."""

    state: State
    stamp: int
    seconds_since_confirmation: float  # Infinite if there has been none.
    metres_since_confirmation: float
    T_map_body: Pose | None = None
    covariance: Array | None = None
    T_map_odom: Pose | None = None
