import numpy as np
import pytest
from support.views import keyframe, pose

from loop_closure_ros.places.priors import Priors
from loop_closure_ros.records.loops import Kind, LoopConstraint

ROUTE = [keyframe(k, pose(x=k)) for k in range(100)]


def closed(priors, query, match):
    loop = LoopConstraint(ROUTE[query], ROUTE[match], Kind.METRIC, pose(y=0.5), np.eye(6), 50, 50.0)
    priors.add_loop(loop)
    return loop.id


def test_a_prior_takes_the_shortest_way_over_the_loops_that_stand():
    priors = Priors()
    for each in ROUTE:
        priors.add(each)

    def way(match, query):
        prior = priors.prior(ROUTE[match].id, ROUTE[query].id)
        return pytest.approx([*prior.T_match_query[:2, 3], prior.travelled])

    assert way(11, 92) == [81, 0, 81]
    latest = closed(priors, 90, 10)
    assert way(11, 92) == [1, 0.5, 3]
    closed(priors, 50, 11)
    assert way(50, 92) == [1, 0, 3]
    priors.retract(latest)
    assert way(11, 92) == [42, 0.5, 42]


def test_sessions_that_no_loop_joins_have_no_prior():
    priors, other = Priors(), keyframe(0, pose(), session=1)
    priors.add(ROUTE[0])
    priors.add(other)
    assert priors.prior(ROUTE[0].id, other.id) is None
