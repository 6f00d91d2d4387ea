import numpy as np
import yaml
from loop_closure_ros.srv import Export
from std_srvs.srv import Trigger
from support.grids import score_grid
from support.ros import EVERY_FRAME, LAP, drive

from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.keyframes import keyframe_to_msg
from loop_closure_ros.occupancy.grid import Occupancy
from loop_closure_ros.parameters.loading import load_config


def occupancy_of(message):
    info = message.info
    cells = np.reshape(message.data, (info.height, info.width))
    return Occupancy(cells, (info.origin.position.x, info.origin.position.y), info.resolution)


def test_the_grid_is_made_for_a_subscriber_and_follows_the_map(bench, tmp_path):
    """The test is the camera node, which needs message_filters for depth."""
    laps = drive(1.2, depth=True)
    keyframes = list(keyframes_of(laps.events(), load_config([], EVERY_FRAME)))
    acknowledged, publisher = bench.listen(channels.KEYFRAME_POSES), channels.KEYFRAMES.publisher(bench.node)
    bench.start(*EVERY_FRAME, stages=["place", "verification", "pose_graph"])

    def send(chosen):
        for keyframe in chosen:
            count = len(acknowledged)
            publisher.publish(keyframe_to_msg(keyframe, False))
            bench.wait(lambda count=count: len(acknowledged) > count)

    send(keyframes[: LAP // 2])
    grids = bench.listen(channels.GRID)
    half = score_grid(occupancy_of(bench.wait(lambda: grids)[0]), laps)
    assert grids[0].header.frame_id == "map"
    send(keyframes[LAP // 2 :])

    def is_whole():
        score = score_grid(occupancy_of(grids[-1]), laps)
        return score.on_surface >= 0.98 and score.route_free > 0.99 and score.occupied > 1.5 * half.occupied

    bench.wait(is_whole)

    assert "must be below" in bench.set("place_node", "grid.min_height", 3.0).reason
    assert bench.set("place_node", "grid.resolution", 0.25).successful
    bench.wait(lambda: grids[-1].info.resolution == 0.25)
    assert bench.call(Export, "export", folder=str(tmp_path / "export")).success
    assert yaml.safe_load((tmp_path / "export" / "map.yaml").read_text())["resolution"] == 0.25

    whole = len(grids[-1].data)
    assert bench.call(Trigger, "reset").success
    send(keyframes_of(drive(0.05, depth=True).events(), load_config([], [*EVERY_FRAME, "robot:=other"])))
    bench.wait(lambda: len(grids[-1].data) < whole / 3)
