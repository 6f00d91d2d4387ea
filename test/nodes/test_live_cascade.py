import shutil

import numpy as np
import pytest
from support.night import at_night
from support.ros import EVERY_FRAME, LAP, drive

from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline

pytest.importorskip("torch", reason="needs the extra `learned`")


def test_the_fallback_closes_the_same_loops_live_as_offline(bench, data, tmp_path, monkeypatch):
    shutil.copytree(data.parent / "weights", tmp_path / "hub" / "checkpoints", copy_function=shutil.copyfile)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    settings = *EVERY_FRAME, "features.fallback:=edgepoint2", "search.verdict_timeout:=300.0"
    events = list(at_night(drive(), LAP - 6))
    with Pipeline(load_config([], settings)) as pipeline:
        offline = pipeline.run(events)
    fallbacks = pipeline.place.counts["fallbacks"]
    assert fallbacks >= 5 and len(offline) >= 5

    verdicts, constraints = bench.listen(channels.VERDICTS), bench.listen(channels.CONSTRAINTS)
    pictures = bench.listen(channels.MATCH_IMAGE)
    bench.start_all(*settings)
    bench.play(events)
    bench.wait(lambda: len(verdicts) == len(pipeline.keyframes) + fallbacks)
    bench.wait(lambda: len(constraints) >= len(offline) and pictures)

    for got, wanted in zip(map(constraint_from_msg, constraints), offline, strict=True):
        assert (got.match.stamp, got.query.stamp, got.kind) == (wanted.match.stamp, wanted.query.stamp, wanted.kind)
        np.testing.assert_allclose(got.T_match_query, wanted.T_match_query, atol=1e-4)
