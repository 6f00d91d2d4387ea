import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from support.backends import configured, indexed, random_points, similarities, walls

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.places.backends import fisher, gist, vlad
from loop_closure_ros.places.indexes.dense import unit
from loop_closure_ros.places.registry import make_backend
from loop_closure_ros.places.vocabulary.points import k_means
from loop_closure_ros.places.vocabulary.tree import Tree

MIXTURE = {
    "weights": np.array([0.3, 0.7]),
    "means": np.array([[0.0, 1, 2], [2, 0, 1]]),
    "sigmas": np.array([[1, 0.5, 1], [0.7, 1, 2]]),
}


def drawn(count):
    random = np.random.default_rng(0)
    components = random.choice(2, count, p=MIXTURE["weights"])
    return random.normal(MIXTURE["means"][components], MIXTURE["sigmas"][components])


def likelihood(mixture, vectors):
    logs = norm.logpdf(vectors[:, None], mixture["means"], mixture["sigmas"]).sum(axis=2)
    return logsumexp(logs + np.log(mixture["weights"]), axis=1).mean()


@pytest.mark.parametrize("length", [60, 200_000])
def test_the_dense_index_gives_the_cosine_whatever_the_scale(length):
    random = np.random.default_rng(0)
    query = np.sign(random.normal(size=length))
    vectors = [query * 1e-3, query + random.normal(size=length), -query, 0 * query, query]
    backend = make_backend(configured("gist"))
    for vector in vectors:
        backend.add(vector)
    scores = backend.search(7 * query, np.arange(5) < 4)
    assert scores == pytest.approx([1, unit(query) @ unit(vectors[1]), 0, 0, 0], abs=0.005)


@pytest.mark.parametrize(
    ("config", "length"),
    [
        (configured("vlad", vlad__words=16), 16 * vlad.DIMENSIONS),
        (configured("vlad", vlad__words=16, vlad__depth=2, vlad__normalisation="l2"), 16 * vlad.DIMENSIONS),
        (configured("fisher", fisher__components=4), 2 * 4 * fisher.DIMENSIONS),
        (configured("gist"), 7),
    ],
)
def test_descriptions_have_the_stated_length_and_unit_norm(config, length):
    description = indexed(config, walls()).describe(*walls(shift=4)[0]).astype(float)
    assert description.shape == (length,) and np.linalg.norm(description) == pytest.approx(1, abs=1e-3)


def test_vlad_sums_the_residuals_from_the_flat_codebook():
    points = random_points("bytes", 200)
    codebook, (centres, labels) = Tree.fit(points, 8, 1), k_means(points, 8)
    sums = vlad.residuals(codebook, points)
    assert np.array_equal(sums, [(points[labels == k].astype(int) - centres[k]).sum(axis=0) for k in range(8)])
    assert np.array_equal(sums, vlad.residuals(codebook, points[:50]) + vlad.residuals(codebook, points[50:]))
    assert not vlad.residuals(codebook, centres).any()
    blocks = vlad.normalised(vlad.residuals(codebook, points[labels < 4][::2]), "intra").reshape(8, -1)
    assert np.linalg.norm(blocks, axis=1) == pytest.approx([0.5] * 4 + [0] * 4)


def test_the_fisher_vector_is_the_scaled_gradient_of_the_likelihood():
    vectors = drawn(50) + 0.5
    raw = fisher.gradients(MIXTURE, vectors)
    for part, (name, scale) in enumerate([("means", 1), ("sigmas", 2)]):
        for k, d in np.ndindex(2, 3):
            moved = MIXTURE | {name: MIXTURE[name].copy()}
            moved[name][k, d] += 1e-6
            slope = (likelihood(moved, vectors) - likelihood(MIXTURE, vectors)) / 1e-6
            expected = slope * MIXTURE["sigmas"][k, d] / np.sqrt(scale * MIXTURE["weights"][k])
            assert raw[part, k, d] == pytest.approx(expected, abs=1e-4)
    assert fisher.gradients(MIXTURE, np.tile(vectors, (3, 1))) == pytest.approx(raw)


def test_samples_of_the_mixture_itself_give_nearly_no_gradient():
    assert np.abs(fisher.gradients(MIXTURE, drawn(40_000))).max() < 0.02


def test_responsibilities_sum_to_one_even_far_from_the_mixture():
    assert fisher.responsibilities(MIXTURE, drawn(20) * 1000).sum(axis=1) == pytest.approx(1)


def test_em_never_lowers_the_likelihood():
    gains = np.diff([likelihood(fisher.fit_mixture(drawn(500), 2, steps), drawn(500)) for steps in range(1, 7)])
    assert gains.min() >= 0 and gains[0] > 0


@pytest.mark.parametrize("scale", range(4))
def test_a_grating_excites_the_filter_of_its_own_scale_and_orientation(scale):
    y, x = np.mgrid[: gist.SIDE, : gist.SIDE]
    for orientation in range(8):
        angle = orientation * np.pi / 8
        wave = np.sin(2 * np.pi * gist.FREQUENCIES[scale] * (x * np.cos(angle) + y * np.sin(angle)))
        energy = gist.gabor_energy((128 + 50 * wave).astype(np.uint8))
        assert energy.shape == (4, 8, 4, 4)
        assert energy.sum(axis=(2, 3)).argmax() == 8 * scale + orientation


def test_principal_components_are_orthonormal():
    components = make_backend(configured("gist")).train(walls())["components"]
    assert components @ components.T == pytest.approx(np.eye(7), abs=1e-4)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Random weights, which serve for the plumbing."""
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("network")
    transformers.set_seed(0)
    shape = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    transformers.ResNetModel(shape).save_pretrained(folder)
    return str(folder)


def test_cnn_descriptions_are_unit_vectors_that_rank_alike_by_cosine_and_by_distance(network):
    backend = indexed(configured("cnn", cnn__model=network, cnn__layer=2), walls())
    vectors = np.array([backend.describe(*sample) for sample in walls()], float)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-3)
    squares = ((vectors - vectors[0]) ** 2).sum(axis=1)
    assert similarities(backend, walls()[0], 8) == pytest.approx(1 - squares / 2, abs=1e-3)


def test_another_layer_is_another_identity_and_a_missing_one_is_refused(network):
    identities = {make_backend(configured("cnn", cnn__model=network, cnn__layer=n)).identity() for n in (0, 1)}
    assert len(identities) == 2
    with pytest.raises(ParameterError, match="must be from 0 to 2"):
        make_backend(configured("cnn", cnn__model=network, cnn__layer=3))


@pytest.mark.parametrize(("family", "more"), [("RegNet", {"groups_width": 8}), ("ConvNext", {"num_stages": 2})])
def test_other_families_of_network_serve_too(tmp_path, family, more):
    transformers = pytest.importorskip("transformers")
    shape = getattr(transformers, f"{family}Config")(hidden_sizes=[16, 32], depths=[1, 1], **more)
    transformers.AutoModel.from_config(shape).save_pretrained(tmp_path)
    backend = make_backend(configured("cnn", cnn__model=str(tmp_path), cnn__layer=2))
    assert backend.describe(*walls()[0]).shape == (32 * 2 * 4,)
