from importlib import import_module

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from loop_closure_ros.features.matching import match
from loop_closure_ros.networks.inputs import exposed
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed

torch = pytest.importorskip("torch", reason="needs the extra `learned`")

from loop_closure_ros.features.learned import edgepoint2  # noqa: E402
from loop_closure_ros.networks.edgepoint2_weights import load_edgepoint2  # noqa: E402
from loop_closure_ros.networks.selu import Selu  # noqa: E402
from loop_closure_ros.networks.sparse_edgepoint2 import SparseEdgePoint2  # noqa: E402

CONFIG = changed(Config(), {"features.count": 300, "device": "cpu"})
functional = torch.nn.functional


@pytest.fixture
def aliked():
    pytest.importorskip("kornia.feature.aliked", reason="needs Python 3.11")
    return import_module("loop_closure_ros.features.learned.aliked")


@pytest.fixture(params=["edgepoint2", "aliked"])
def detect(request):
    module = edgepoint2 if request.param == "edgepoint2" else request.getfixturevalue("aliked")
    return module.make_detector(CONFIG)


def dense_edgepoint2(weights, image):
    """Scores and descriptors layer by layer, with nothing folded or left out."""

    def conv(x, name, stride=1):
        kernel = weights[f"{name}.weight"]
        padding = min(1, kernel.shape[2] - 1)
        return functional.conv2d(
            x, kernel, weights.get(f"{name}.bias"), stride, padding, 1, x.shape[1] // kernel.shape[1]
        )

    def normalised(x, name, index=0, stride=1):
        parts = (
            weights[f"{name}.layer.{index + 1}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(conv(x, f"{name}.layer.{index}", stride), *parts)

    def residual(x, name):
        shortcut = conv(x, f"{name}.skip") if f"{name}.skip.weight" in weights else x
        return (normalised(normalised(x, name).relu(), name, 3) + shortcut).relu()

    def enlarged(x, factor):
        return functional.interpolate(x, scale_factor=factor, mode="bilinear")

    half = normalised(functional.instance_norm(image[None, None]), "block1.0", stride=2).relu()
    half = residual(normalised(half, "block1.1").relu(), "block1.2")
    eighth = residual(functional.avg_pool2d(half, 4), "block2")
    coarsest = residual(functional.avg_pool2d(eighth, 4), "block3")
    scores = conv(half, "conv1") + enlarged(conv(eighth, "conv2"), 4) + enlarged(conv(coarsest, "conv3"), 16)
    scores = conv(conv(conv(scores, "score_head.0").relu(), "score_head.2").relu(), "score_head.4")
    joined = torch.cat([functional.avg_pool2d(half, 2), enlarged(eighth, 2), enlarged(coarsest, 8)], dim=1)
    descriptors = conv(normalised(conv(joined, "desc_head.0"), "desc_head.1").relu(), "desc_head.2")
    return functional.pixel_shuffle(scores, 2)[0, 0], descriptors


@pytest.mark.parametrize("model", ["edgepoint2-L64", "edgepoint2-S64"])
def test_edgepoint2_agrees_with_the_dense_network(garden, model):
    image = torch.from_numpy(cv2.resize(garden(50), (320, 192), interpolation=cv2.INTER_AREA) / np.float32(255))
    weights = load_edgepoint2(changed(CONFIG, {"edgepoint2.model": model}))
    points = torch.from_numpy(np.random.default_rng(0).uniform(8, (311, 183), (300, 2))).float()
    scores, dense = dense_edgepoint2(weights, image)
    grid = (points + 0.5) / torch.tensor([160, 96]) - 1
    expected = functional.normalize(functional.grid_sample(dense, grid[None, None], align_corners=False)[0, :, 0].T)
    expected = functional.normalize(expected - expected.mean(dim=0))

    network = SparseEdgePoint2(weights, torch.device("cpu"))
    levels = network.levels(image)
    assert (network.scores(levels) - scores).abs().mean() < 0.02 * scores.std()
    assert (network.describe(levels, points) * expected).sum(dim=1).quantile(0.1) > 0.97


@pytest.mark.parametrize("model", ["aliked-t16", "aliked-n16"])
def test_aliked_agrees_with_the_dense_network(aliked, garden, model):
    image = cv2.resize(garden(50), (320, 192), interpolation=cv2.INTER_AREA)
    config = changed(CONFIG, {"aliked.model": model, "aliked.pixels": image.size, "features.count": 150})
    ours = aliked.make_detector(config)(image, None)
    network = aliked.load_aliked(config)
    network.dkd.scores_th = aliked.SCORING.span[0]
    with torch.inference_mode():
        (dense,) = network(torch.from_numpy(exposed(image / np.float32(255)))[None, None])
    distances, nearest = KDTree(dense.keypoints).query(ours.pixels)
    assert len(ours) == 150
    assert np.percentile(distances, 90) < 0.1
    assert np.percentile(np.sum(ours.descriptors * dense.descriptors.numpy()[nearest], axis=1), 10) > 0.99


def test_the_quick_selu_is_torchs_in_any_memory_layout():
    values = torch.linspace(-40, 40, 8000).reshape(1, 8, 25, 40).contiguous(memory_format=torch.channels_last)
    assert torch.allclose(Selu()(values.clone()), torch.selu(values), atol=3e-5)


def test_sigmas_cover_the_error_under_a_known_warp(detect, garden):
    image, warp = garden(120), cv2.getRotationMatrix2D((300, 170), 8, 1.15)
    noise = np.random.default_rng(0).normal(0, 4, image.shape)
    other = (0.6 * cv2.warpAffine(image, warp, image.shape[::-1]) + noise).clip(0, 255).astype(np.uint8)
    a, b = detect(image, None), detect(other, None)
    found = match(a.descriptors, b.descriptors)
    i, j = found.select(found.quality > 0.2)[:2]  # Ambiguous matches join different corners, which no sigma covers.
    errors = (a.pixels[i] @ warp[:, :2].T + warp[:, 2] - b.pixels[j]) / np.hypot(a.sigmas[i], b.sigmas[j])[:, None]
    assert len(errors) > 120
    assert np.mean(np.abs(errors) < 3) > 0.95
    assert np.median(np.abs(errors)) > 0.15  # Nor are they idly large.


def test_positions_do_not_depend_on_the_resolution(detect, garden):
    image = garden(50)
    a, b = detect(image, None), detect(cv2.resize(image, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), None)
    i, j = match(a.descriptors, b.descriptors)[:2]
    assert len(i) > 200
    assert np.abs(np.median((b.pixels[j] + 0.5) / 4 - 0.5 - a.pixels[i], axis=0)).max() < 0.1


def test_the_count_is_spent_outside_the_mask(detect, garden):
    mask = np.zeros_like(garden(50))
    mask[:, 320:] = 255
    features = detect(garden(50), mask)
    assert len(features) == 300
    assert features.pixels[:, 0].min() >= 319.5
    assert np.all(np.diff(features.sigmas) >= 0)
    assert len(detect(garden(50), mask * 0)) == 0


def test_an_underexposed_image_still_matches(detect, garden):
    dim = (0.1 * garden(120) + np.random.default_rng(0).normal(0, 1.5, (360, 640))).clip(0, 255).astype(np.uint8)
    a, b = detect(garden(120), None), detect(dim, None)
    i, j = match(a.descriptors, b.descriptors)[:2]
    assert np.sum(np.linalg.norm(a.pixels[i] - b.pixels[j], axis=1) < 2) > 100


def test_the_noise_of_a_covered_lens_is_not_raised_into_features(detect):
    assert len(detect(np.random.default_rng(0).normal(5, 1.5, (480, 640)).clip(0).astype(np.uint8), None)) < 5


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_image_has_no_features(detect, level):
    assert detect(np.full((480, 640), level, np.uint8), None).descriptors.shape == (0, 64)


@pytest.mark.parametrize("shape", [(120, 160), (641, 33), (16, 4000)])
def test_any_shape_gives_unit_descriptors_inside_the_image(detect, shape):
    features = detect(np.random.default_rng(1).integers(0, 256, shape, np.uint8), None)
    assert len(features) > 0
    assert np.all((features.pixels > -0.5) & (features.pixels < np.array(shape[::-1]) - 0.5))
    assert np.allclose(np.linalg.norm(features.descriptors, axis=1), 1, atol=1e-3)
