"""What `Pipeline` remembers takes no memory, and reads back as it was."""

import gc
import tracemalloc
from dataclasses import asdict
from itertools import islice

import numpy as np
from support.cameras import CAMERAS

from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.graph.culled import CulledPoses
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.simulation.recording import Scenario, simulate
from loop_closure_ros.simulation.routes import laps, standing


def test_frames_at_rest_add_under_100_bytes_each():
    simulation = simulate(Scenario(route=[standing(4.6, 0)] * 3000, camera=CAMERAS["pinhole"], rate=30))
    events = simulation.events()
    with Pipeline() as pipeline:
        pipeline.add(*islice(events, 100))
        tracemalloc.start()
        try:
            traced = []
            for count in (2000, 3800):
                for event in islice(events, count):
                    pipeline.add(event)
                gc.collect()
                traced.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
        pipeline.run(events)
    assert traced[1] - traced[0] < 100 * 1900
    assert pipeline.trajectory()[0] == simulation.stamps


def test_loops_and_keyframes_read_back_as_lists_do():
    simulation = simulate(Scenario(route=laps(1.2, 40), camera=CAMERAS["pinhole"]))
    with Pipeline(load_config([], ["keyframes.keep_all:=true"])) as pipeline:
        assert pipeline.loops == []
        loops = [loop for event in simulation.events() for loop in pipeline.add(event)] + pipeline.finish()
    assert len(loops) > 3
    assert pipeline.loops == loops
    assert loops[-1] in pipeline.loops
    assert pipeline.loops[-3:-1] + pipeline.loops == loops[-3:-1] + loops
    published = list(map(asdict, loops))
    del loops
    gc.collect()
    np.testing.assert_equal(list(map(asdict, pipeline.loops)), published)
    assert [keyframe.stamp for keyframe in reversed(pipeline.keyframes)] == simulation.stamps[::-1]


def test_a_culled_keyframe_follows_a_chain_of_anchors_that_goes_on_growing():
    ids = [KeyframeId("r1", 0, number) for number in range(9)]
    poses = [exp(twist) for twist in np.random.default_rng(0).normal(size=(9, 6))]
    culled = CulledPoses()
    for last in range(1, 9):
        culled.add(ids[last - 1], ids[last], np.linalg.inv(poses[last]) @ poses[last - 1])
        for number in (0, last // 2, last):
            anchor, T_anchor_body = culled.resolve(ids[number])
            assert anchor == ids[last]
            np.testing.assert_allclose(poses[last] @ T_anchor_body, poses[number], atol=1e-9)
