import numpy as np
import pytest

from loop_closure_ros.geometry.bundle_adjustment import DEPTH, SCALE, VALUE, Observations, adjust, linearise
from loop_closure_ros.geometry.poses import between, exp, inverse, log, mahalanobis

SIGMA = 0.001


def two_views(random, count=80, noise=1.0):
    T_a_b = exp(random.normal(0, [0.3, 0.1, 0.3, 0.05, 0.15, 0.05]))
    points = random.uniform([-2, -1.5, 2.5], [2, 1.5, 7], (count, 3))
    views = []
    for T_view_a in (np.eye(4), inverse(T_a_b)):
        seen = points @ T_view_a[:3, :3].T + T_view_a[:3, 3]
        ranges = np.linalg.norm(seen, axis=1)
        rays = seen / ranges[:, None] + noise * random.normal(0, SIGMA, (count, 3))
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        depths = np.column_stack([1 / ranges + noise * random.normal(0, 0.003, count), np.full(count, 0.003)])
        views.append(Observations(rays, np.full(count, SIGMA), depths))
    return *views, T_a_b


@pytest.mark.parametrize("seed", range(10))
def test_the_jacobians_equal_finite_differences(seed):
    random = np.random.default_rng(seed)
    a, b, T_a_b = two_views(random, count=1, noise=10)

    def rows_at(step):
        rows = np.empty((4, 9))
        T_b_a = exp(step[:6]) @ inverse(T_a_b)
        linearise(T_b_a, 1.1 * np.exp(step[SCALE]), a.inverse_depths[0, 0] + step[DEPTH], a, b, 0, 0.8, rows)
        return rows

    steps = 1e-6 * np.eye(8)
    numeric = np.column_stack([(rows_at(step) - rows_at(-step))[:, VALUE] / 2e-6 for step in steps])
    assert rows_at(np.zeros(8))[:, :VALUE] == pytest.approx(numeric, rel=1e-5, abs=1e-4)


def test_a_rough_guess_converges_to_within_the_covariance():
    distances = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        a, b, T_a_b = two_views(random)
        found = adjust(a, b, T_a_b @ exp(random.normal(0, 0.003, 6)))
        assert found.inliers.mean() > 0.9
        distances.append(mahalanobis(log(between(found.T_a_b, T_a_b)), found.covariance))
    assert 1 < np.median(distances) < 12
