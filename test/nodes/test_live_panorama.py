from dataclasses import replace

import numpy as np
from support.cameras import WIDE_CAMERAS
from support.ros import EVERY_FRAME

from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.records.inputs import Frame
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.recording import Scenario, simulate
from loop_closure_ros.simulation.routes import line

SETTINGS = 'Camera:\n  setup: "monocular"\n  model: "equirectangular"\n  cols: 1920\n  rows: 960\n'


def test_a_calibration_file_stands_in_for_camera_info_and_the_way_back_closes(bench, tmp_path):
    out = line((-3, -3, 0), (3, -3, 0), 20)
    turn = line((3, -3, 0), (3, -2.8, np.pi), 10)[1:-1]
    back = line((3, -2.8, np.pi), (-3, -2.8, np.pi), 20)
    simulation = simulate(Scenario(route=out + turn + back, camera=WIDE_CAMERAS["equirectangular"], rate=2))
    (tmp_path / "theta.yaml").write_text(SETTINGS)
    heard = bench.listen(channels.CONSTRAINTS)
    bench.start_all(f"calibration:={tmp_path / 'theta.yaml'}", *EVERY_FRAME)

    bench.play(replace(event, camera=None) if isinstance(event, Frame) else event for event in simulation.events())
    bench.wait(lambda: heard and constraint_from_msg(heard[-1]).query.stamp == simulation.stamps[-1])

    truth = dict(zip(simulation.stamps, simulation.truth, strict=True))
    loops = [loop for loop in map(constraint_from_msg, heard) if loop.kind is Kind.METRIC]
    assert sum(angle(loop.T_match_query) > 3 for loop in loops) >= 0.9 * len(back)
    for loop in loops:
        error = between(loop.T_match_query, between(truth[loop.match.stamp], truth[loop.query.stamp]))
        assert distance(error) < 0.15 and angle(error) < 0.03
