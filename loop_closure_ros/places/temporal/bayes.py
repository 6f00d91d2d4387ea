"""A discrete Bayes filter over which past keyframe, if any, is the present place (Angeli et al. 2008)."""

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.temporal.windows import REACH, heaviest, spread
from loop_closure_ros.places.wrapper import Wrapper

SWITCH = 0.1  # The chance that a loop begins or ends at one keyframe.
MOTION = np.exp(-0.5 * np.arange(-REACH, REACH + 1) ** 2)
THRESHOLD = 0.8
SHARPNESS = 4.0


class BayesFilter(Wrapper):
    """Proposes one place, once the scores of several keyframes in a row have pointed to its neighbourhood."""

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner)
        self.no_loop = 1.0
        self.posterior: Array = np.zeros(0)

    def search(self, description: Array, searchable: Array) -> Array:
        scores = self.inner.search(description, searchable)
        proposal = np.zeros(len(scores))
        if searchable.any():
            self._predict(searchable)
            self.posterior[searchable] *= likelihoods(sharpened(scores[searchable]))
            total = self.no_loop + self.posterior.sum()
            self.no_loop = self.no_loop / total
            self.posterior = self.posterior / total
            window, mass = heaviest(self.posterior)
            if mass > THRESHOLD:
                peak = window.start + self.posterior[window].argmax()
                proposal[peak] = min(mass, 1) * (scores[peak] > 0)
        return proposal

    def _predict(self, searchable: Array) -> None:
        before = np.pad(self.posterior, (0, len(searchable) - len(self.posterior))) * searchable
        moved = spread(before / spread(searchable, MOTION).clip(MOTION.min()), MOTION)
        self.posterior = ((1 - SWITCH) * moved + SWITCH * self.no_loop / searchable.sum()) * searchable
        self.no_loop = 1 - self.posterior.sum()


def sharpened(scores: Array) -> Array:
    """Back ends differ in how far a true match stands out, so scores count in units of their own spread."""
    if not np.ptp(scores):
        return np.ones(len(scores))
    return np.exp(SHARPNESS * (scores - scores.max()) / scores.std())


def likelihoods(scores: Array) -> Array:
    """For positive scores. At least 1, which is also the likelihood of "no loop"."""
    return np.maximum((scores - scores.std()) / scores.mean(), 1)
