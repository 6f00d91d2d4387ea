"""How the odometry errs, learned from its disagreement with the images."""

from collections import deque

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.camera import OdometryParameters

SPAN = 6  # Steps over which errors are summed, since only what adds up matters to a pose graph.
WINDOW = 128  # Steps.
FIRST_GUESS_STEPS = 3  # The drift parameters count as so many steps.
MIN_FACTOR = 0.01  # Of the first guess's variance.
CHI_SQUARED_MEDIAN = 0.455  # With one degree of freedom.
UNIT_WINDOW = 15  # Steps over which the odometry's unit is compared with that of the images.
WANDER_SPAN = 20  # Steps. Over fewer, the noise of single steps hides a change of scale.
WANDER_SIGMAS = 2.4  # Of the images' own drift, beyond which a change of scale is blamed on the odometry.
MIN_WANDER, ARBITRARY_WANDER = 0.00015**2, 0.003**2  # Variance of the log scale that a metre adds, or a step.


class OdometryNoise:
    """`factors` multiply the first guess's six variances. Medians keep a slip from spoiling them."""

    def __init__(self, parameters: OdometryParameters) -> None:
        self.parameters = parameters
        self.factors = np.ones(6)
        self._samples = deque([np.ones(6)] * FIRST_GUESS_STEPS, maxlen=WINDOW)
        self._latest: deque[Array] = deque(maxlen=SPAN)
        self._unit_changes: deque[tuple[float, float]] = deque(maxlen=WANDER_SPAN)
        self._wander_samples: deque[float] = deque(maxlen=WINDOW)

    def scale_wander(self, moved: float) -> float:
        """The variance that one step adds to the logarithm of the odometry's scale."""
        least = MIN_WANDER * moved if self.parameters.metric else ARBITRARY_WANDER
        return max(least, sum(self._wander_samples) / max(1, len(self._wander_samples)))

    def learn(self, *disagreements: Array) -> None:
        """Take `Step.disagreement` of some steps. Only half of the images' noise is taken off, as part cancels."""
        for disagreement in disagreements:
            self._latest.append(disagreement)
            error, first_guess, of_images = np.sum(self._latest, axis=0)
            self._samples.append((error**2 / CHI_SQUARED_MEDIAN - of_images / 2) / first_guess)
        self.factors = np.maximum(np.sort(self._samples, axis=0)[len(self._samples) // 2], MIN_FACTOR)

    def relearn(self, disagreements: list[Array]) -> None:
        self._samples = deque([np.ones(6)] * FIRST_GUESS_STEPS, maxlen=WINDOW)
        self._latest.clear()
        self.learn(*disagreements)

    def learn_scale(self, unit_change: float, variance_of_images: float) -> None:
        """Take the log change of the odometry's unit over a step, as one camera's inverse depths show it."""
        self._unit_changes.append((unit_change, variance_of_images))
        if len(self._unit_changes) == WANDER_SPAN:
            change, variance = map(sum, zip(*self._unit_changes, strict=True))
            self._wander_samples.append((change**2 - WANDER_SIGMAS**2 * variance) / WANDER_SPAN)


class UnitRatio:
    """The length of the odometry's recent steps over that of the images' steps."""

    def __init__(self) -> None:
        self._ratios: deque[float] = deque(maxlen=UNIT_WINDOW)
        self._weights: deque[float] = deque(maxlen=UNIT_WINDOW)

    def __len__(self) -> int:
        return len(self._ratios)

    @property
    def value(self) -> float:
        """Their median, in which a step counts by its length."""
        if not self._ratios:
            return 1.0
        ratios, weights = np.array(sorted(zip(self._ratios, self._weights, strict=True))).T
        middles = weights.cumsum() - weights / 2
        return float(np.interp(weights.sum() / 2, middles, ratios))

    def add(self, by_odometry: float, by_images: float) -> None:
        self._ratios.append(by_odometry / by_images)
        self._weights.append(by_images)

    def fade(self, factor: float) -> None:
        """The steps so far count for less."""
        self._weights = deque((weight * factor for weight in self._weights), maxlen=UNIT_WINDOW)

    def rescale(self, factor: float) -> None:
        """The images' lengths are so many times as large from now on."""
        self._ratios = deque((ratio / factor for ratio in self._ratios), maxlen=UNIT_WINDOW)
        self._weights = deque((weight * factor for weight in self._weights), maxlen=UNIT_WINDOW)
