"""Parameters of the pose graph."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class GraphParameters:
    enabled: bool = param(
        True, "Run the pose graph. Switch it off to feed your own from the constraints.", read_only=True
    )
    dof: int = param(
        0,
        "Degrees of freedom to correct: 4 keeps roll and pitch, 3 also height; 0 takes 3 for planar odometry, else 6.",
        choices=(0, 3, 4, 6),
        read_only=True,
    )
