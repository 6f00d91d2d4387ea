"""The Fisher vector: how an image's descriptors would move a Gaussian mixture (Sanchez et al. 2013)."""

import warnings
from collections.abc import Mapping

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.dense import DenseBackend, signed_root, unit
from loop_closure_ros.places.training import Trainable, fit_projection, project
from loop_closure_ros.records.keyframes import Features, Keyframe

DIMENSIONS = 64
POINTS_PER_COMPONENT = 500
ITERATIONS = 20
VARIANCE_FLOOR = 1e-4  # Of the data's variance.


class Fisher(Trainable, DenseBackend):
    def settings(self) -> object:
        return self.config.fisher

    def sample_size(self) -> int:
        return POINTS_PER_COMPONENT * self.config.fisher.components

    def fit(self, rows: Array) -> Mapping[str, Array]:
        projection = fit_projection(rows, DIMENSIONS)
        return projection | fit_mixture(project(projection, rows), self.config.fisher.components)

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        if not self.model:
            return np.empty(0, np.float16)
        raw = gradients(self.model, project(self.model, features.descriptors))
        return unit(signed_root(raw.ravel())).astype(np.float16)


def fit_mixture(vectors: Array, components: int, iterations: int = ITERATIONS) -> dict[str, Array]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(
        min(components, len(vectors)),
        covariance_type="diag",
        reg_covar=VARIANCE_FLOOR * float(vectors.var()),
        max_iter=iterations,
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # A rough fit retrieves as well as a converged one.
        mixture.fit(vectors.astype(np.float64))
    return {"weights": mixture.weights_, "means": mixture.means_, "sigmas": np.sqrt(mixture.covariances_)}


def responsibilities(mixture: Mapping[str, Array], vectors: Array) -> Array:
    means = mixture["means"]
    precisions = mixture["sigmas"] ** -2
    offsets = np.log(mixture["weights"]) + 0.5 * (np.log(precisions) - means**2 * precisions).sum(axis=1)
    logs = offsets + vectors @ (means * precisions).T - 0.5 * vectors**2 @ precisions.T
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def gradients(mixture: Mapping[str, Array], vectors: Array) -> Array:
    """The raw vector, (2, K, D): the mean log-likelihood's scaled gradient in the means, then in the sigmas."""
    means = mixture["means"]
    sigmas = mixture["sigmas"]
    weights = mixture["weights"][:, None]
    shares = responsibilities(mixture, vectors).T / max(len(vectors), 1)
    mass = shares.sum(axis=1, keepdims=True)  # The statistics of order 0, 1 and 2.
    first = shares @ vectors
    second = shares @ vectors**2
    in_means = (first - mass * means) / sigmas
    in_sigmas = (second - 2 * means * first + mass * means**2) / sigmas**2 - mass
    return np.stack([in_means / np.sqrt(weights), in_sigmas / np.sqrt(2 * weights)])
