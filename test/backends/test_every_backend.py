"""What holds for every method."""

import numpy as np
import pytest
from support.backends import configured, indexed, sample_of, similarities, texture, walls

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.places.conjunction import SHORTLIST, accepted
from loop_closure_ros.places.registry import filtered, make_backend

ON_FEATURES = [
    ("bovw", {}),
    ("bovw", {"retrieval__similarity": "cosine"}),
    ("vocabulary_tree", {}),
    ("vocabulary_tree", {"retrieval__similarity": "voting"}),
    ("adaptive_tree", {"adaptive_tree__capacity": 10}),
    ("adaptive_tree", {"retrieval__similarity": "voting"}),
    ("vlad", {}),
    ("vlad", {"vlad__depth": 3, "vlad__normalisation": "sqrt"}),
    ("fisher", {"fisher__components": 4}),
    ("pooled", {}),
]
CONFIGS = [
    *(configured(name, features__type=kind, **more) for name, more in ON_FEATURES for kind in ("orb", "sift")),
    *map(configured, ("gist", "motion_codewords", "vocabulary_tree + gist+voting")),
]
every = pytest.mark.parametrize("config", CONFIGS, ids=lambda config: f"{config.backend}-{config.features.type}")


@every
def test_recognises_a_shifted_view_reproducibly_and_without_changing(config):
    stored, queries = walls(config.features.type), walls(config.features.type, shift=4)
    backend, twin = indexed(config, stored), indexed(config, stored)
    scores = np.array([similarities(backend, query, 8) for query in queries])
    assert scores.argmax(axis=1).tolist() == list(range(8))
    assert scores.min() >= 0 and scores.max() <= 1
    assert np.array_equal(scores[-1], similarities(twin, queries[-1], 8))


@every
def test_blank_images_and_an_empty_map_give_no_candidate(config):
    stored = walls(config.features.type)
    blank = sample_of(np.zeros_like(texture(0)), config.features.type, [texture(0)])
    assert similarities(indexed(config, []), stored[0], 0).shape == (0,)
    assert not similarities(indexed(config, [blank] * 3), blank, 3).any()
    backend = indexed(config, [blank, *stored[:3]])
    assert not similarities(backend, blank, 4).any()
    scores = similarities(backend, stored[0], 4)
    assert scores[0] == 0 < scores[1]


@pytest.mark.parametrize("name", ["bovw", "vocabulary_tree", "vlad", "fisher", "gist"])
def test_trains_on_one_image_seen_again_and_again(name):
    scores = similarities(indexed(configured(name), walls()[:1] * 4), walls()[0], 4)
    assert np.isfinite(scores).all() and not np.ptp(scores)


@pytest.mark.parametrize(("blanks", "expected"), [(0, [2, 8, 32, 128]), (40, [2, 4, 8, 16, 32, 64, 128, 512])])
def test_self_training_goes_on_until_it_has_seen_enough(blanks, expected):
    samples = [sample_of(np.zeros_like(texture(0)))] * blanks + walls() * 140
    backend, trained = make_backend(configured("bovw", bovw__words=2)), []
    for count in range(len(samples)):
        if backend.wants_training(count):
            backend.restore(backend.train(samples[:count]))
            trained.append(count)
    assert trained == expected


def test_a_conjunction_accepts_exactly_the_intersection():
    samples, everywhere = [sample_of(texture(seed)) for seed in range(2 * SHORTLIST)], np.ones(2 * SHORTLIST, bool)
    first, second, both = (
        similarities(indexed(configured(name), samples), walls(shift=4)[5], len(samples))
        for name in ("vocabulary_tree", "gist", "vocabulary_tree+gist")
    )
    first, second = accepted(first, everywhere), accepted(second, everywhere)
    assert 0 < np.count_nonzero(both) < np.count_nonzero(first)
    assert both == pytest.approx(np.sqrt(first * second))


@pytest.mark.parametrize("name", ["bayes", "particles"])
def test_a_filter_keeps_the_map_of_its_back_end(name):
    assert (
        filtered(make_backend(configured("vlad", retrieval__filter=name))).identity()
        == make_backend(configured("vlad")).identity()
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (configured("bow"), "unknown backend 'bow'; choose from adaptive_tree, bovw"),
        (configured("vlad+"), "unknown backend ''"),
        (configured("motion_codewords", features__type="sift"), "needs features.type orb, not sift"),
        (configured("vlad", vlad__depth=7), "needs vlad.words of at least 128"),
    ],
)
def test_a_senseless_choice_is_refused_with_the_valid_ones(config, message):
    with pytest.raises(ParameterError, match=message):
        make_backend(config)
