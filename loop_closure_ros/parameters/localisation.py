"""Parameters of the robot's pose in the map."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class LocalisationParameters:
    start_pose: str = param(
        "",
        "Where the robot starts in the map, as 'x y yaw' or 'x y z qx qy qz qw'; if empty, at its last pose.",
        read_only=True,
    )
    transform_tolerance: float = param(0.2, "Seconds by which map→odom is dated ahead on /tf.", (0.0, 60.0))
    pose_rate: float = param(10.0, "Messages a second on the topic pose.", (0.1, 100.0), read_only=True)
