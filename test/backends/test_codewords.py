import numpy as np
import pytest
from support.backends import configured, indexed, sample_of, similarities, texture, walls

from loop_closure_ros.features import codewords
from loop_closure_ros.features.codewords import BITS, LENGTH, MASK

COUNT = 300


def learned(*views):
    return codewords.from_views(np.array(views), np.ones((len(views), COUNT), bool))


def ones(bits):
    return np.unpackbits(bits.view(np.uint8), axis=1).sum(axis=1).astype(int)


def hamming(a, b):
    return ones(a[BITS] ^ b[BITS])


def distance(a, b):
    return np.array([codewords.distance(*a, n, *b, n) for n in range(a.shape[1])])


@pytest.fixture(scope="module")
def views():
    """Pairs of views, bright enough to overflow a sum of bytes, and an unrelated pair."""
    random = np.random.default_rng(0)
    patches = random.integers(60, 230, (2, 1, COUNT, 2, LENGTH))
    return (patches + random.integers(-25, 26, (2, 2, COUNT, 2, LENGTH))).astype(np.uint8)


def test_a_codeword_lies_between_its_sources_and_agrees_with_both_on_its_stable_bits(views):
    first, second, mean = learned(views[0, 0]), learned(views[0, 1]), learned(*views[0])
    stable, apart = codewords.stable_bits(mean), hamming(first, second)
    for source in (first, second):
        assert not ((mean[BITS] ^ source[BITS]) & mean[MASK]).any()
    assert np.array_equal(hamming(mean, first) + hamming(mean, second), apart)
    assert np.array_equal(apart, LENGTH - stable) and apart.min() > 0
    assert distance(mean, first) + distance(mean, second) == pytest.approx(apart * stable / (LENGTH + stable))


def test_the_distance_is_local_symmetric_and_hamming_for_full_masks(views):
    first, second, mean, other = learned(views[0, 0]), learned(views[0, 1]), learned(*views[0]), learned(*views[1])
    assert (distance(other, mean) <= hamming(other, mean)).all()
    assert (distance(other, mean) <= hamming(other, first) + hamming(other, second)).all()
    assert distance(other, mean) == pytest.approx(distance(mean, other))
    assert not distance(mean, mean).any()
    assert np.array_equal(distance(first, second), hamming(first, second))
    assert (codewords.stable_bits(learned(views[0, 0], views[0, 0])) == LENGTH).all()


def test_the_distance_is_no_metric():
    a, b, c = (np.array(word, np.uint64).reshape(2, 1, 1) for word in [(0, 15), (3, 12), (3, 15)])
    assert [*distance(a, b), *distance(b, c), *distance(a, c)] == pytest.approx([2 / 3, 0, 2])


def test_merging_keeps_only_the_bits_that_the_members_share(views):
    first, second = learned(views[0, 0]), learned(views[0, 1])
    joined = codewords.merged(np.concatenate([first, second], axis=1), radius=100)
    assert np.array_equal(joined[MASK], learned(*views[0])[MASK])


def test_more_frames_make_narrower_masks_and_a_cut_teaches_nothing():
    def stable(frames, preceding):
        backend = indexed(configured("motion_codewords", motion_codewords__frames=frames), [])
        return codewords.stable_bits(backend.describe(*sample_of(texture(0), preceding=preceding)))

    turning = [np.array([np.roll(row, n * y // 12) for y, row in enumerate(texture(0), -80)]) for n in (3, 2, 1)]
    assert LENGTH >= stable(1, turning).mean() > stable(2, turning).mean() > stable(4, turning).mean()
    assert stable(4, turning).min() >= LENGTH // 2
    assert np.median(stable(2, [texture(1)])) == LENGTH


def test_a_replay_adds_few_words_and_a_query_none():
    backend = indexed(configured("motion_codewords"), walls())
    words, scores = backend.words, similarities(backend, walls()[0], 8)
    assert scores[0] == pytest.approx(1) and scores[1:].max() < 0.5
    assert backend.words == words
    for sample in walls(shift=4):
        backend.add(backend.describe(*sample))
    assert backend.words < 1.3 * words
