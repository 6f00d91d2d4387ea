import cv2
import numpy as np
import pytest

from loop_closure_ros.features.fixed import FixedFeatures
from loop_closure_ros.features.matching import match
from loop_closure_ros.features.orb import detect
from loop_closure_ros.features.steering import roll, turned
from loop_closure_ros.simulation.textures import collage


def picture(seed):
    return cv2.resize(collage(4, 3, seed), (480, 360), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize(("degrees", "zoom"), [(0, 1), (0, 1.4), (30, 1), (90, 0.8), (180, 1), (-115, 1.2)])
def test_features_match_after_a_roll_and_a_zoom(degrees, zoom):
    warp = cv2.getRotationMatrix2D((240, 180), -degrees, zoom) + np.array([[0, 0, 3.3], [0, 0, -1.6]])
    a, b = (detect(image, None, 1000) for image in (picture(1), cv2.warpAffine(picture(1), warp, (480, 360))))
    angle = roll(a.descriptors, b.descriptors)
    assert np.cos(angle - np.radians(degrees)) > np.cos(np.radians(20))
    found = match(turned(a.descriptors, angle), b.descriptors).select(slice(100))
    errors = np.linalg.norm(a.pixels[found.a] @ warp[:, :2].T + warp[:, 2] - b.pixels[found.b], axis=1)
    assert np.mean(errors < 3 * b.sigmas[found.b]) > 0.85
    assert np.median(errors / b.sigmas[found.b]) < 1


@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (700, 2), (13, 13), (40, 30)])
def test_tiny_and_narrow_images_give_only_features_inside_them(shape):
    features = detect(np.random.default_rng(0).integers(0, 256, shape, np.uint8), None, 1000)
    assert features.descriptors.shape == (len(features), 32)
    assert ((features.pixels >= 0) & (features.pixels < shape[::-1])).all()


def test_an_overlay_loses_its_features_and_the_scene_keeps_its_own():
    fixed = FixedFeatures()
    for seed in range(5):
        image = picture(seed)
        image[260:] = picture(99)[260:]
        found = detect(image, None, 1000)
        kept = fixed.removed(image, found)
    assert np.sum(found.pixels[:, 1] > 260) > 100
    assert np.sum(kept.pixels[:, 1] > 270) < 5
    assert np.sum(kept.pixels[:, 1] < 220) > 0.97 * np.sum(found.pixels[:, 1] < 220)


def test_a_camera_at_rest_keeps_its_features():
    fixed, features = FixedFeatures(), detect(picture(0), None, 1000)
    assert [len(fixed.removed(picture(0), features)) for _ in range(10)] == [len(features)] * 10


@pytest.mark.parametrize("seed", range(3))
def test_a_camera_that_creeps_keeps_its_features(seed):
    fixed = FixedFeatures()
    for pixels in range(30):
        image = np.roll(picture(seed), pixels, axis=1)
        found = detect(image, None, 1000)
        assert len(fixed.removed(image, found)) > 0.8 * len(found)


def test_a_strong_pattern_does_not_hide_that_the_scene_has_changed():
    pattern = picture(99) > 170
    fixed = FixedFeatures()
    for seed in range(3):
        image = np.where(pattern, 255, picture(seed) // 2).astype(np.uint8)
        found = detect(image, None, 1000)
        kept = fixed.removed(image, found)
    assert len(kept) < 0.5 * len(found)
