import numpy as np
import pytest
from scipy.spatial.distance import cdist

from loop_closure_ros.features.matching import MAX_DISTANCE, match


@pytest.mark.parametrize("seed", range(5))
def test_binary_matches_are_those_of_a_search_by_brute_force(seed):
    random = np.random.default_rng(seed)
    a = random.random((150, 256)) < 0.5
    b = random.permutation(a)[:101] ^ (random.random((101, 256)) < random.uniform(0, 0.4, (101, 1)))
    apart = cdist(a, b, "hamming")
    mutual = [(i, j) for i, j in enumerate(apart.argmin(axis=1)) if apart[:, j].argmin() == i]
    found = match(np.packbits(a, axis=1), np.packbits(b, axis=1))
    assert sorted(zip(found.a, found.b, strict=True)) == [pair for pair in mutual if apart[pair] <= MAX_DISTANCE]
    best, second = np.sort(apart[found.a])[:, :2].T
    assert found.quality == pytest.approx(1 - best / second)
    assert (np.diff(found.quality) <= 0).all()


def test_float_descriptors_find_their_noisy_copies():
    random = np.random.default_rng(0)
    a, order = random.standard_normal((80, 64), np.float32), random.permutation(80)
    b = a[order] + 0.3 * random.standard_normal(a.shape, np.float32)
    found = match(*(each / np.linalg.norm(each, axis=1, keepdims=True) for each in (a, b)))
    assert len(found.a) == 80
    assert (order[found.b] == found.a).all()
