"""Parameters of the camera stage."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class KeyframeParameters:
    keep_all: bool = param(False, "Make every frame a keyframe, as benchmarks need.")


@dataclass(frozen=True)
class OdometryParameters:
    translation_drift: float = param(0.02, "Position error of odometry, in metres per metre moved.", (0.0001, 1.0))
    rotation_drift: float = param(0.02, "Rotation error of odometry, in radians per radian turned.", (0.0001, 1.0))
    heading_drift: float = param(0.002, "Rotation error of odometry, in radians per metre moved.", (0.0, 1.0))
