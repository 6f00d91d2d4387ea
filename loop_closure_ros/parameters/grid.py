"""Parameters of the occupancy grid."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class GridParameters:
    enabled: bool = param(True, "Offer the occupancy grid on `map`. Switch it off if a map server publishes there.")
    resolution: float = param(0.05, "Side of a cell, in metres.", (0.01, 10.0))
    min_height: float = param(
        0.15, "Metres above the body frame's origin from which a point is an obstacle.", (-99.0, 99.0)
    )
    max_height: float = param(1.5, "Metres above the body frame's origin up to which it is one.", (-99.0, 99.0))
    min_range: float = param(0.2, "Metres from the camera within which points are the robot's own.", (0.0, 50.0))
    max_range: float = param(4.0, "Metres from the camera up to which it marks and clears cells.", (0.1, 50.0))
