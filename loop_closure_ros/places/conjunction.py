"""Several back ends that have to agree."""

import io
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend, Sample
from loop_closure_ros.records.keyframes import Features, Keyframe

SHORTLIST = 20
MOST_SAMPLES = 256


class Conjunction(Backend):
    """Accepts the places that every member accepts, and ranks them by the geometric mean of their similarities."""

    def __init__(self, config: Config, members: Mapping[str, Backend]) -> None:
        super().__init__(config)
        self.members = members

    def identity(self) -> str:
        return " + ".join(member.identity() for member in self.members.values())

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        packed = io.BytesIO()
        for member in self.members.values():
            np.save(packed, member.describe(keyframe, features))
        return np.frombuffer(packed.getvalue(), np.uint8)

    def add(self, description: Array) -> None:
        for member, part in self._unpacked(description):
            member.add(part)

    def search(self, description: Array, searchable: Array) -> Array:
        scores = [accepted(member.search(part, searchable), searchable) for member, part in self._unpacked(description)]
        return np.prod(scores, axis=0) ** (1 / len(scores))

    def wants_training(self, keyframes: int) -> bool:
        return any(member.wants_training(keyframes) for member in self.members.values())

    def train(self, samples: Iterable[Sample]) -> Mapping[str, Array]:
        kept: list[Sample] = []
        step = 1
        for number, sample in enumerate(samples):
            if number % step == 0:
                kept.append(sample)
            if len(kept) > MOST_SAMPLES:
                kept = kept[::2]
                step = 2 * step
        return joined({name: member.train(kept) for name, member in self.members.items()})

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, member in self.members.items():
            if own := part_of(state, name):
                member.restore(own)

    def _unpacked(self, description: Array) -> Iterator[tuple[Backend, Array]]:
        packed = io.BytesIO(description.tobytes())
        return ((member, np.load(packed)) for member in self.members.values())


def accepted(similarities: Array, searchable: Array) -> Array:
    """Zero all but the best. Similarities share no scale, so a member's threshold is the end of its shortlist."""
    similarities = np.where(searchable, similarities, 0)
    return np.where(similarities >= np.sort(similarities)[-SHORTLIST:].min(initial=1), similarities, 0)


def joined(states: Mapping[str, Mapping[str, Array]]) -> dict[str, Array]:
    """The states of several back ends as one."""
    return {f"{name}/{key}": values for name, state in states.items() for key, values in state.items()}


def part_of(state: Mapping[str, Array], name: str) -> dict[str, Array]:
    return {key.removeprefix(f"{name}/"): values for key, values in state.items() if key.startswith(f"{name}/")}
