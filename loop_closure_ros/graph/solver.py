"""GTSAM: Levenberg-Marquardt on the whole graph, then iSAM2 (Kaess et al., 2012) as it grows.

Both eliminate by QR, since Cholesky fails where weights differ as widely as here.
"""

from collections.abc import Iterable, Mapping

import gtsam
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.similarity import scale_of
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframeId

ROTATION_FIRST = np.ix_([3, 4, 5, 0, 1, 2, 6], [3, 4, 5, 0, 1, 2, 6])
GAUGE = gtsam.noiseModel.Isotropic.Sigma(7, 1e-6)
HUBER = gtsam.noiseModel.mEstimator.Huber(4.0)  # In sigmas: the 97.5 % quantile with seven degrees of freedom.
CAUCHY = gtsam.noiseModel.mEstimator.Cauchy(4.0)  # For a broken step, which may be wrong by any amount.
MAX_ITERATIONS = 40
MAX_UPDATES = 4  # Of iSAM2 for one loop. What is left is done with the next.
RELINEARISE = np.repeat([0.01, 0.2, 0.01], [3, 3, 1])  # Radians, metres, log scale. Shifts are all but linear.


class SolverError(Exception):
    pass


class Solver:
    """Each `gauge` keyframe stays where `initial` has it."""

    def __init__(
        self, initial: Mapping[KeyframeId, Array], edges: Iterable[Edge], gauges: Iterable[KeyframeId]
    ) -> None:
        self._keys: dict[KeyframeId, int] = {}
        self._values = self._new_values(initial)
        self._factors = self._new_factors(edges)
        for keyframe in gauges:
            self._factors.add(gtsam.PriorFactorSimilarity3(self._keys[keyframe], _to_gtsam(initial[keyframe]), GAUGE))
        self._isam: gtsam.ISAM2 | None = None

    def __contains__(self, keyframe: KeyframeId) -> bool:
        return keyframe in self._keys

    def __len__(self) -> int:
        return len(self._keys)

    def solve(self) -> None:
        parameters = gtsam.LevenbergMarquardtParams()
        parameters.setLinearSolverType("MULTIFRONTAL_QR")
        parameters.setMaxIterations(MAX_ITERATIONS)
        parameters.setRelativeErrorTol(1e-4)
        try:
            self._values = gtsam.LevenbergMarquardtOptimizer(self._factors, self._values, parameters).optimize()
        except RuntimeError as error:
            raise SolverError(str(error).strip().splitlines()[0]) from error
        if not np.isfinite(self._factors.error(self._values)):
            raise SolverError("its error is not finite")

    def update(self, initial: Mapping[KeyframeId, Array], edges: Iterable[Edge]) -> None:
        try:
            if self._isam is None:
                parameters = gtsam.ISAM2Params()
                parameters.setFactorization("QR")
                thresholds = gtsam.ISAM2ThresholdMap()
                thresholds.insert(("\0", RELINEARISE))  # By the letter of a symbol, which plain keys lack.
                parameters.setRelinearizeThreshold(thresholds)
                parameters.relinearizeSkip = 1
                self._isam = gtsam.ISAM2(parameters)
                self._isam.update(self._factors, self._values)
            values = self._new_values(initial)
            self._isam.update(self._new_factors(edges), values)
            for _ in range(MAX_UPDATES - 1):
                if self._isam.update().getVariablesRelinearized() < len(self._keys) / 10:
                    break
            newest = self.estimate(next(reversed(self._keys)))  # Back-substitution is put off until now.
        except (RuntimeError, IndexError) as error:
            raise SolverError(str(error).strip().splitlines()[0]) from error
        if not np.isfinite(newest).all():
            raise SolverError("its estimate is not finite")

    def estimate(self, keyframe: KeyframeId) -> Array:
        key = self._keys[keyframe]
        value = self._values.atSimilarity3(key) if self._isam is None else self._isam.calculateEstimateSimilarity3(key)
        matrix = value.matrix()
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(matrix / matrix[3, 3])

    def _new_values(self, initial: Mapping[KeyframeId, Array]) -> gtsam.Values:
        values = gtsam.Values()
        for keyframe, S_map_keyframe in initial.items():
            self._keys[keyframe] = len(self._keys)
            values.insert(self._keys[keyframe], _to_gtsam(S_map_keyframe))
        return values

    def _new_factors(self, edges: Iterable[Edge]) -> gtsam.NonlinearFactorGraph:
        factors = gtsam.NonlinearFactorGraph()
        for edge in edges:
            noise: gtsam.noiseModel.Base = gtsam.noiseModel.Gaussian.Covariance(edge.covariance[ROTATION_FIRST], False)
            if edge.step is StepKind.BROKEN:
                noise = gtsam.noiseModel.Robust.Create(CAUCHY, noise)
            elif edge.kind is not EdgeKind.ODOMETRY:
                noise = gtsam.noiseModel.Robust.Create(HUBER, noise)
            keys = self._keys[edge.source], self._keys[edge.target]
            factors.add(gtsam.BetweenFactorSimilarity3(*keys, _to_gtsam(edge.S_source_target), noise))
        return factors


def _to_gtsam(S_a_b: Array) -> gtsam.Similarity3:
    """GTSAM divides the whole matrix by the scale."""
    scale = scale_of(S_a_b)
    return gtsam.Similarity3(gtsam.Rot3.ClosestTo(S_a_b[:3, :3] / scale), S_a_b[:3, 3] / scale, scale)
