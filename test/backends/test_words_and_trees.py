import numpy as np
import pytest
from support.backends import configured, indexed, random_points, similarities, walls

from loop_closure_ros.places.indexes.inverted_file import InvertedFile
from loop_closure_ros.places.vocabulary.adaptive import GrowingTree
from loop_closure_ros.places.vocabulary.points import as_points, k_means
from loop_closure_ros.places.vocabulary.tree import Tree

both_kinds = pytest.mark.parametrize("kind", ["bits", "bytes"])
both_norms = pytest.mark.parametrize("cosine", [False, True])


def file_of(images):
    file = InvertedFile()
    for words in images:
        file.add(np.array(words, int))
    return file


def coordinates(points):
    return (np.unpackbits(points.view(np.uint8), axis=1) if points.dtype == np.uint64 else points).astype(int)


@both_norms
@pytest.mark.parametrize("seed", range(5))
def test_the_inverted_file_scores_as_dense_tf_idf_does(seed, cosine):
    random = np.random.default_rng(seed)
    images = [random.integers(0, 60, random.integers(5, 80)) for _ in range(20)]
    counts = np.array([np.bincount(words, minlength=60) for words in images])
    vectors = counts * np.log(len(images) / (counts > 0).sum(axis=0))
    vectors /= np.linalg.norm(vectors, 2 if cosine else 1, axis=1, keepdims=True)
    dense = vectors @ vectors.T if cosine else 1 - np.abs(vectors[:, None] - vectors).sum(axis=2) / 2
    file = file_of(images)
    scores = np.array([file.scores(random.permutation(words), cosine) for words in images])
    assert scores == pytest.approx(dense)
    assert scores == pytest.approx(scores.T)
    assert scores.diagonal() == pytest.approx(1)


@both_norms
def test_disjoint_unknown_and_ubiquitous_words_score_nothing(cosine):
    file = file_of([[0, 1], [0, 2], [0]])
    assert file.scores(np.array([0, 1, 9]), cosine) == pytest.approx([1, 0, 0])
    assert not file.scores(np.array([0, 9]), cosine).any()
    assert not file_of([[1, 2]]).scores(np.array([1, 2]), cosine).any()


@both_kinds
def test_k_means_gives_each_point_its_nearest_centre(kind):
    points = random_points(kind, 300)
    centres, labels = k_means(points, 7)
    gaps = ((coordinates(points)[:, None] - coordinates(centres)) ** 2).sum(axis=2)
    assert len(centres) == 7 and np.array_equal(labels, gaps.argmin(axis=1))


def test_the_centre_of_bits_is_their_majority_with_ties_to_zero():
    points = as_points(np.repeat(np.array([[0b10000111], [0b10000011], [0b10000001], [0]], np.uint8), 32, axis=1))
    assert (k_means(points, 1)[0].view(np.uint8) == 0b10000001).all()


@both_kinds
def test_a_tree_has_at_most_k_to_the_depth_leaves_and_each_node_holds_its_childrens_points(kind):
    points = random_points(kind, 500)
    counts = [np.bincount(Tree.fit(points, 3, depth).quantise(points)) for depth in (1, 3)]
    assert 9 < np.count_nonzero(counts[1]) <= 27
    children = Tree.fit(points, 3, 3).children.array

    def held(node):
        first, count = children[node]
        return sum(map(held, range(first, first + count))) if count else counts[1][node]

    assert [held(node) for node in (1, 2, 3)] == counts[0][1:].tolist()


def test_indexing_never_changes_a_trained_tree():
    config = configured("vocabulary_tree")
    state = indexed(config, []).train(walls())
    tree = indexed(config, walls(shift=4), state).tree
    assert all(np.array_equal(values, state[name]) for name, values in tree.state().items())


def grown(images, capacity, factor=0.5):
    tree = GrowingTree(capacity, factor)
    for points in images:
        tree.insert(points)
    return tree


@both_kinds
@pytest.mark.parametrize("capacity", [4, 20])
def test_the_adaptive_tree_keeps_every_point_where_a_query_finds_it(kind, capacity):
    images = [random_points(kind, 50, seed) for seed in range(40)]
    tree = grown(images, capacity)
    sizes = [len(entries) for entries in tree.file.lists.values()]
    assert np.array_equal(tree.points.array, np.concatenate(images))
    assert sum(sizes) == 2000 and max(sizes) <= capacity and len(sizes) >= 2000 / capacity
    recounted = file_of(map(tree.quantise, images))
    assert recounted.lists == tree.file.lists
    for cosine in (False, True):
        words = tree.quantise(images[3])
        assert tree.file.scores(words, cosine) == pytest.approx(recounted.scores(words, cosine))


@pytest.mark.parametrize("factor", [0.25, 0.5, 1.0])
def test_no_fresh_leaf_exceeds_its_share_of_the_capacity(factor):
    tree = grown([random_points("bits", 1000)], 40, factor)
    assert max(map(len, tree.file.lists.values())) <= 40 * factor


def test_a_smaller_capacity_gives_more_words_and_storage_grows_with_the_points():
    images = [random_points("bits", 100, seed) for seed in range(40)]
    assert len(grown(images, 10).file.lists) > 2 * len(grown(images, 50).file.lists)
    assert grown(images, 50).nbytes / grown(images[:20], 50).nbytes == pytest.approx(2, rel=0.05)


def test_identical_points_overflow_their_leaf():
    same = np.repeat(random_points("bits", 1), 30, axis=0)
    tree = grown([same, random_points("bits", 30, 1), same], 10)
    assert tree.file.size(tree.quantise(same)[0]) >= 60


@pytest.mark.parametrize("features", ["orb", "sift"])
def test_votes_are_whole_for_the_image_itself_and_never_fall_as_the_threshold_loosens(features):
    config = configured("adaptive_tree", retrieval__similarity="voting", features__type=features)
    backend = indexed(config, walls(features))
    assert similarities(backend, walls(features)[2], 8)[2] == 1
    query = backend.describe(*walls(features, shift=4)[2])
    votes = np.array([backend.votes(query, backend.tree.quantise(query), reach) for reach in 2 ** np.arange(20)])
    assert (np.diff(votes, axis=0) >= 0).all() and votes[0].sum() < votes[-1].sum() and votes.max() <= 1
