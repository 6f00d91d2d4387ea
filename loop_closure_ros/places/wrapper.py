"""The base of back ends that change one thing about another."""

from collections.abc import Iterable, Mapping

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.backend import Backend, Sample
from loop_closure_ros.records.keyframes import Features, Keyframe


class Wrapper(Backend):
    """Passes every call on to `inner`."""

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner.config)
        self.inner = inner
        self.stored_rows = inner.stored_rows

    def identity(self) -> str:
        return self.inner.identity()

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        return self.inner.describe(keyframe, features)

    def add(self, description: Array) -> None:
        self.inner.add(description)

    def search(self, description: Array, searchable: Array) -> Array:
        return self.inner.search(description, searchable)

    def wants_training(self, keyframes: int) -> bool:
        return self.inner.wants_training(keyframes)

    def train(self, samples: Iterable[Sample]) -> Mapping[str, Array]:
        return self.inner.train(samples)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.inner.restore(state)
