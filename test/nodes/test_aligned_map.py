"""The four nodes in a map that is aligned to a floor plan."""

import numpy as np
from support.ros import EVERY_FRAME, drive, transform_of

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import between, exp
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline

T_PLAN_MAP = exp(np.array([100.0, 50.0, 0, 0, 0, np.pi / 2]))


def test_map_to_odom_is_in_the_plans_frame(bench, tmp_path):
    path, aligned = str(tmp_path / "site.db"), str(tmp_path / "aligned.db")
    first, later = drive(0.5), drive(0.25, start=0.1, seed=1)
    with Pipeline(load_config([], [f"map.path:={path}", *EVERY_FRAME])) as pipeline:
        pipeline.run(first.events())
    assert (
        main(["map", "place", path, "a", "--at", "0", "0"]) == main(["map", "place", path, "b", "--at", "3", "3"]) == 0
    )
    assert main(["map", "align", path, "--place", "a", "100", "50", "--place", "b", "97", "53", "-o", aligned]) == 0

    transforms = bench.listen(channels.TF)
    bench.start_all(f"map.path:={aligned}", *EVERY_FRAME)
    bench.play_through(later)
    corrections = bench.wait(lambda: [each for each in transforms if each.transforms[0].header.frame_id == "map"])
    T_plan_body = transform_of(corrections[-1]) @ later.odometry[-1]
    true = T_PLAN_MAP @ first.odometry[0] @ between(first.truth[0], later.truth[-1])
    np.testing.assert_allclose(T_plan_body[:2, 3], true[:2, 3], atol=0.5)
