"""A particle filter that follows the robot through the map, and looks only at its particles (Liu and Zhang 2012)."""

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.temporal.windows import heaviest
from loop_closure_ros.places.wrapper import Wrapper

STEPS = (-1, 0, 1, 2)
STEP_CHANCES = (0.1, 0.2, 0.5, 0.2)
REDRAWN = 0.2
MIN_WEIGHT = 0.5
MIN_PROMINENCE = 3.0  # Particles always gather somewhere, so the place must also stand out from the redrawn ones.


class ParticleFilter(Wrapper):
    """A particle is the number of a past keyframe."""

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner)
        count = self.config.retrieval.particles
        self._random = np.random.default_rng(0)
        self.particles: Array = np.full(count, min(STEPS) - max(STEPS))  # Off the map, whatever their first step.
        self.weights: Array = np.full(count, 1 / count)

    def search(self, description: Array, searchable: Array) -> Array:
        proposal = np.zeros(len(searchable))
        if not searchable.any():
            return proposal
        redrawn = self._move(searchable)
        visited = np.bincount(self.particles, minlength=len(searchable)) > 0
        scores = np.where(visited, self.inner.search(description, visited), 0)
        prominence = _prominence(scores, scores[self.particles[redrawn]])
        log_likelihoods = prominence[self.particles] - prominence[self.particles].max()
        self.weights *= np.exp(log_likelihoods.clip(-30))
        self.weights /= self.weights.sum()
        window, weight = heaviest(np.bincount(self.particles, self.weights, len(scores)))
        best = window.start + scores[window].argmax()
        if weight >= MIN_WEIGHT and prominence[best] >= MIN_PROMINENCE:
            proposal[best] = scores[best]
        effective_sample_size = 1 / (self.weights**2).sum()
        if effective_sample_size < len(self.weights) / 2:
            self._resample()
        return proposal

    def _move(self, searchable: Array) -> Array:
        """Step every particle, and return which of them were drawn afresh instead."""
        count = len(self.particles)
        self.particles += self._random.choice(STEPS, count, p=STEP_CHANCES)
        places = np.flatnonzero(searchable)
        redrawn = (self._random.permutation(count) < REDRAWN * count) | ~np.isin(self.particles, places)
        self.particles[redrawn] = self._random.choice(places, np.count_nonzero(redrawn))
        return redrawn

    def _resample(self) -> None:
        """Systematic resampling (Kitagawa 1996)."""
        count = len(self.particles)
        comb = (self._random.random() + np.arange(count)) / count
        self.particles = self.particles[np.searchsorted(self.weights.cumsum(), comb).clip(max=count - 1)]
        self.weights = np.full(count, 1 / count)


def _prominence(scores: Array, background: Array) -> Array:
    """How far each score lies above the background's median, in the background's mean deviations."""
    typical = np.median(background)
    return (scores - typical) / max(np.abs(background - typical).mean(), 1e-6)
