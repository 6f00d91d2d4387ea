import logging
import signal

from loop_closure_ros.nodes.launching import restarts
from loop_closure_ros.nodes.launching.restarts import HEALTHY_SECONDS, MAX_EARLY_DEATHS, Restarts


def test_only_early_deaths_in_a_row_end_the_restarts(monkeypatch, caplog):
    now = [0.0]
    monkeypatch.setattr(restarts.time, "monotonic", lambda: now[0])
    node = Restarts("place")
    early = [1.0] * (MAX_EARLY_DEATHS - 1)
    for life in [*early, *[HEALTHY_SECONDS] * 10, *early]:
        now[0] += life
        assert node.allow(-signal.SIGSEGV, logging.getLogger())
    assert not node.allow(1, logging.getLogger())
    assert "given up" in caplog.messages[-1]
