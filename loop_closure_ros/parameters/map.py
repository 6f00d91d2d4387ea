"""Parameters of the map file."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class MapParameters:
    path: str = param(
        "", "Map file. If empty, `run` keeps no map and the nodes start one under ROS_HOME.", read_only=True
    )
    read_only: bool = param(False, "Localise in the map without changing it.", read_only=True)
    export_timeout: float = param(600.0, "Seconds after which the export service gives up.", (0.01, 86400.0))
    min_free_megabytes: int = param(
        500,
        "Free space on the map's disk below which mapping stops, and localisation goes on.",
        (0, 10**9),
        read_only=True,
    )
