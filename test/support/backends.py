"""Inputs for back ends, without a pipeline."""

from functools import cache

import cv2
import numpy as np

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.places.registry import make_backend
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose


def configured(backend, **changes):
    """Write `a__b` for the parameter a.b."""
    return changed(Config(), {"backend": backend} | {name.replace("__", "."): value for name, value in changes.items()})


def texture(seed, shift=0):
    """A view of one of many walls; `shift` pixels further along it."""
    blotches = np.random.default_rng(seed).integers(0, 256, (20, 30), np.uint8)
    return cv2.resize(blotches, (240, 160), interpolation=cv2.INTER_CUBIC)[:, shift : shift + 200].copy()


def sample_of(image, features="orb", preceding=()):
    keyframe = Keyframe(KeyframePose(KeyframeId("", 0, 0), 0, 0), image, preceding=tuple(preceding))
    return keyframe, Extractor(configured("voting", features__type=features, features__count=200)).extract(keyframe)


@cache
def walls(features="orb", shift=0):
    return [sample_of(texture(seed, shift), features, [texture(seed, shift + 3)]) for seed in range(8)]


def indexed(config, samples, state=None):
    """A back end that holds the samples, trained on them unless given its state."""
    backend = make_backend(config)
    if state is None and backend.wants_training(len(samples)):
        state = backend.train(samples)
    if state:
        backend.restore(state)
    for sample in samples:
        backend.add(backend.describe(*sample))
    return backend


def similarities(backend, sample, count):
    return backend.search(backend.describe(*sample), np.ones(count, bool))


def random_points(kind, count, seed=0):
    random = np.random.default_rng(seed)
    if kind == "bits":
        return random.integers(0, 256, (count, 32), np.uint8).view(np.uint64)
    return random.integers(-60, 61, (count, 16), np.int8)
