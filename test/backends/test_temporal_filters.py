import numpy as np
import pytest
from support.backends import configured

from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.registry import filtered
from loop_closure_ros.places.temporal import bayes

SIZE = 200
EVERYWHERE = np.ones(SIZE, bool)
both = pytest.mark.parametrize("name", ["bayes", "particles"])


class Given(Backend):
    """The description is the scores themselves."""

    def describe(self, keyframe, features):
        raise NotImplementedError

    def add(self, description):
        raise NotImplementedError

    def search(self, description, searchable):
        self.compared = np.count_nonzero(searchable)
        return description


def make(name):
    return filtered(Given(configured("voting", retrieval__filter=name)))


def scores(seed, place=None):
    row = np.random.default_rng(seed).uniform(0.1, 0.2, SIZE)
    if place is not None:
        row[place - 1 : place + 2] = 0.4, 0.6, 0.4
    return row


@both
def test_a_replayed_route_is_locked_onto_at_any_scale_of_scores(name):
    plain, scaled = make(name), make(name)
    for step in range(40):
        proposal = plain.search(scores(step, 50 + step), EVERYWHERE)
        assert np.array_equal(proposal > 0, scaled.search(scores(step, 50 + step) / 64, EVERYWHERE) > 0)
        if step >= 10:
            assert np.flatnonzero(proposal).tolist() == [50 + step]


@both
def test_an_unseen_route_and_flat_scores_propose_nothing(name):
    follower = make(name)
    for row in [*map(scores, range(100)), np.zeros(SIZE), np.ones(SIZE)]:
        assert not follower.search(row, EVERYWHERE).any()


@both
def test_only_searchable_places_are_proposed_while_the_map_grows(name):
    follower, found = make(name), 0
    for size in range(100):
        searchable = np.arange(size) < size - 30
        row = scores(size, max(size - 40, 1))[:size] + ~searchable
        proposal = follower.search(row, searchable)
        assert proposal.shape == (size,) and not proposal[~searchable].any()
        found += proposal.any()
    assert found > 40


def test_the_posterior_sums_to_one_and_flat_scores_leave_even_odds():
    follower = make("bayes")
    for row in [*(scores(step, 50 + step) for step in range(5)), *np.ones((60, SIZE))]:
        follower.search(row, EVERYWHERE)
        assert follower.no_loop + follower.posterior.sum() == pytest.approx(1)
        assert bayes.likelihoods(row).min() >= 1
    assert follower.no_loop == pytest.approx(0.5, abs=1e-3)


def undecided():
    follower = make("bayes")
    follower.no_loop, follower.posterior = 0.5, np.full(SIZE, 0.5 / SIZE)
    return follower


def test_one_frame_alone_never_convinces_the_bayes_filter():
    assert not undecided().search(np.eye(SIZE)[70], EVERYWHERE).any()


@pytest.mark.parametrize(("peak", "steps"), [(20, 4), (10, 6), (5, None)])
def test_on_plain_scores_a_higher_peak_convinces_the_bayes_filter_sooner(monkeypatch, peak, steps):
    monkeypatch.setattr(bayes, "sharpened", lambda scores: scores)
    follower, convinced = undecided(), []
    for step in range(1, 13):
        row = np.ones(SIZE)
        row[50 + step : 53 + step] = (peak + 1) / 2, peak, (peak + 1) / 2
        if follower.search(row, EVERYWHERE).any():
            convinced.append(step)
    assert min(convinced, default=None) == steps


def test_the_particle_filter_compares_no_more_places_than_it_has_particles():
    follower = make("particles")
    for step in range(20):
        follower.search(scores(step, 50 + step), EVERYWHERE)
        assert follower.inner.compared <= 100
