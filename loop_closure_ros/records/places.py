"""Places that people have named."""

from dataclasses import dataclass

from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.records.keyframes import KeyframeId


@dataclass(frozen=True)
class NamedPlace:
    """It is tied to a keyframe, and so follows every correction."""

    name: str
    keyframe: KeyframeId
    T_body_place: Pose
    T_world_place: Pose | None = None  # On the floor plan, if the map is aligned by this place.
