import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from loop_closure_ros.features.matching import match
from loop_closure_ros.networks.inputs import exposed
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed

torch = pytest.importorskip("torch", reason="needs the extra `learned`")
pytest.importorskip("kornia.feature.aliked", reason="needs the extra `learned` and Python 3.11")

from loop_closure_ros.features.aliked import MIN_SCORE, make_detector  # noqa: E402
from loop_closure_ros.networks.aliked_weights import load_aliked  # noqa: E402
from loop_closure_ros.networks.selu import Selu  # noqa: E402

CONFIG = changed(Config(), {"features.count": 300, "device": "cpu"})


@pytest.fixture
def detect():
    return make_detector(CONFIG)


@pytest.mark.parametrize("model", ["aliked-t16", "aliked-n16"])
def test_agrees_with_the_dense_network(garden, model):
    image = cv2.resize(garden(50), (320, 192), interpolation=cv2.INTER_AREA)
    config = changed(CONFIG, {"aliked.model": model, "aliked.pixels": image.size, "features.count": 150})
    ours = make_detector(config)(image, None)
    network = load_aliked(config)
    network.dkd.scores_th = MIN_SCORE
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
