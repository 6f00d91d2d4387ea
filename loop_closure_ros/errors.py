"""Faults in what a user supplied. Each message names the cause and the value at fault."""


class LoopClosureError(Exception):
    """The command line exits with status 2 on these; a node logs them and carries on."""


class InputError(LoopClosureError):
    """A recording, file or message that cannot be used."""


class ParameterError(LoopClosureError):
    """An unknown parameter, or a value that it cannot take."""


class MapError(LoopClosureError):
    """A map file that cannot be opened or written."""


class DamagedMapError(MapError):
    """A part of a map that cannot be read. Other parts may be sound."""


class ModelError(LoopClosureError):
    """A neural network whose libraries or weights are missing or unreadable."""
