"""Parameters of the map file."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class MapParameters:
    path: str = param(
        "", "Map file. If empty, `run` keeps no map and the nodes start one under ROS_HOME.", read_only=True
    )
    read_only: bool = param(False, "Localise in the map without changing it.", read_only=True)
