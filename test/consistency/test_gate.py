"""The gate, on priors and measurements drawn at random."""

from dataclasses import replace

import numpy as np
import pytest
from support.drives import LOOP_SIGMAS, matched
from support.views import keyframe, pose

from loop_closure_ros.consistency.gate import coincidence, passes_gate
from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.geometry.similarity import perturbed
from loop_closure_ros.records.loops import Prior

NO_CAP = np.inf


def match_at(T_match_query):
    return matched(keyframe(100, pose()), keyframe(0, pose()), T_match_query, np.diag(LOOP_SIGMAS**2))


def drawn(rng, overconfidence=1.0):
    """A true match, and a prior whose error is so many times what its covariance says."""
    truth = exp(rng.normal(0, 0.5, 6))
    sigmas = np.append(np.repeat(10 ** rng.uniform([-2, -3], [0.5, -1.5]), 3), 1e-3)
    predicted = perturbed(truth, rng.normal(0, overconfidence * sigmas))
    prior = Prior(predicted, np.diag(sigmas**2), travelled=10 ** rng.uniform(0, 2))
    return match_at(truth @ exp(rng.normal(0, LOOP_SIGMAS))), prior


@pytest.mark.parametrize("seed", range(3))
def test_true_matches_pass_an_honest_prior(seed):
    rng = np.random.default_rng(seed)
    assert sum(passes_gate(*drawn(rng), NO_CAP) for _ in range(500)) >= 497


@pytest.mark.parametrize("seed", range(3))
def test_max_drift_only_tightens_the_gate(seed):
    rng = np.random.default_rng(seed)
    trials = [drawn(rng, rng.uniform(1, 5)) for _ in range(200)]
    passes = np.array([[passes_gate(*trial, cap) for cap in (0, 0.02, 0.15, 10, NO_CAP)] for trial in trials])
    assert (passes[:, :-1] <= passes[:, 1:]).all()
    assert passes[:, 0].sum() < passes[:, 2].sum() < passes[:, -1].sum() < 0.9 * len(trials)


@pytest.mark.parametrize(("sigma", "travelled", "passes"), [(1, 400, False), (10, 20, False), (10, 400, True)])
def test_a_prior_vetoes_only_what_its_drift_cannot_explain(sigma, travelled, passes):
    prior = Prior(pose(x=20), np.diag(np.repeat([sigma, 0.01], [3, 4]) ** 2), travelled)
    assert passes_gate(match_at(pose()), prior, 0.15) == passes


def test_without_an_unbroken_way_nothing_is_vetoed():
    prior = Prior(pose(x=20, rz=2), 1e-6 * np.eye(7), 20, broken=True)
    assert passes_gate(match_at(pose()), prior, 0)
    assert passes_gate(match_at(pose()), None, 0)


def test_only_a_close_prediction_that_is_not_on_trial_is_a_second_witness():
    near = Prior(pose(x=0.05), np.eye(7), 50)
    priors = near, replace(near, on_trial=True), replace(near, S_match_query=pose(x=2)), None
    assert [coincidence(replace(match_at(pose()), prior=prior)) for prior in priors] == [1, 0, 0, 0]
