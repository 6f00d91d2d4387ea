"""The base of the back ends that need a model, and the sampling and PCA that they share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.backend import Backend, Sample
from loop_closure_ros.records.keyframes import Features, Keyframe

ENOUGH_KEYFRAMES = 100
REFIT_GROWTH = 4


class Trainable(Backend):
    """Without a model file, fits a model at 2, 8, 32 and 128 keyframes; for longer if many of them were blank."""

    model: Mapping[str, Array] = {}  # Empty until there has been something to learn from.
    _learned_from: int | None = None

    @abstractmethod
    def sample_size(self) -> int:
        """Most rows to fit to."""

    def training_rows(self, keyframe: Keyframe, features: Features) -> Array:
        return features.descriptors

    @abstractmethod
    def fit(self, rows: Array) -> Mapping[str, Array]:
        """The model for two or more rows."""

    def wants_training(self, keyframes: int) -> bool:
        if self._learned_from is None:
            return keyframes >= 2
        outgrown = self._learned_from < ENOUGH_KEYFRAMES and keyframes >= REFIT_GROWTH * self._learned_from
        return outgrown and keyframes.bit_count() == 1

    def train(self, samples: Iterable[Sample]) -> Mapping[str, Array]:
        rows, keyframes = _draw(
            (self.training_rows(*sample) for sample in samples if len(sample[1])), self.sample_size()
        )
        varied = len(rows) > 1 and (rows != rows[0]).any()
        return {**(self.fit(rows) if varied else {}), "keyframes": np.array(keyframes if varied else 0)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._learned_from = state["keyframes"].item()
        self.model = {name: values for name, values in state.items() if name != "keyframes"}


def _draw(batches: Iterable[Array], limit: int) -> tuple[Array, int]:
    """An even sample of at most `limit` rows, in bounded memory, and the number of batches."""
    random = np.random.default_rng(0)
    kept: list[Array] = []
    share, held, count = 1.0, 0, 0
    for batch in batches:
        kept.append(batch[random.random(len(batch)) < share])
        held = held + len(kept[-1])
        count = count + 1
        if held > 2 * limit:
            kept = [random.permutation(np.concatenate(kept))[:limit]]
            share = share * limit / held
            held = limit
    return random.permutation(np.concatenate(kept))[:limit] if kept else np.empty(0), count


def fit_projection(rows: Array, components: int) -> dict[str, Array]:
    """The mean and the principal components, as `project` takes them."""
    from sklearn.decomposition import PCA

    vectors = _vectors(rows)
    pca = PCA(min(components, len(vectors) - 1, vectors.shape[1]), random_state=0).fit(vectors)
    return {"mean": pca.mean_.astype(np.float32), "components": pca.components_.astype(np.float32)}


def project(model: Mapping[str, Array], rows: Array) -> Array:
    return (_vectors(rows) - model["mean"]) @ model["components"].T


def _vectors(rows: Array) -> Array:
    return (np.unpackbits(rows, axis=1) if rows.dtype == np.uint8 else rows).astype(np.float32)
