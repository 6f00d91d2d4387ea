"""Parameters of the pretrained networks."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class ModelParameters:
    folder: str = param(
        "", "Folder that holds the networks' weights. If empty, they are downloaded on first use.", read_only=True
    )
