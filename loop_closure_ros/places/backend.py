"""The interface of a place-recognition method."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import Features, Keyframe

Sample = tuple[Keyframe, Features]


class Backend(ABC):
    """Turns keyframes into descriptions, and scores one against all that were added.

    The map stores each description and the learned state. Reopening it calls `restore`, then `add` for each.
    """

    feature_types: tuple[str, ...] = ()  # The values of `features.type` that it works with; empty for any.
    stored_rows: int | None = None  # If `add` reads only a description's first rows, the map keeps only so many.

    def __init__(self, config: Config) -> None:
        self.config = config

    def settings(self) -> object:
        """The parameters that descriptions and the learned state depend on. Its `repr` must be stable."""
        return ()

    def identity(self) -> str:
        """Descriptions and states made under another identity are of no use to this back end."""
        return f"{type(self).__name__} on {self.config.feature_kind} features, {self.settings()!r}"

    @abstractmethod
    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        """Describe a keyframe, without changing the index."""

    def stored_parts(self, descriptions: Sequence[Array]) -> list[Array]:
        return [each if self.stored_rows is None else each[: self.stored_rows] for each in descriptions]

    @abstractmethod
    def add(self, description: Array) -> None:
        """Append a description to the index."""

    @abstractmethod
    def search(self, description: Array, searchable: Array) -> Array:
        """Similarity in [0, 1] to each added description, in order. Only those where `searchable` is true are read."""

    def wants_training(self, keyframes: int) -> bool:
        """Whether to `train` now on a map of so many keyframes, which are then indexed afresh."""
        return False

    def train(self, samples: Iterable[Sample]) -> Mapping[str, Array]:
        """Fit a model, and return it as the state for `restore`."""
        return {}

    def restore(self, state: Mapping[str, Array]) -> None:  # noqa: B027
        """Adopt a trained state. Called on an empty index."""
