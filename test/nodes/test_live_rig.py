"""A rig through the real nodes."""

import numpy as np
from support.rigs import OUT, closed, failing, rig, run

from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.recordings.bags.writer import write_bag

REAR = "rig.camera1.image:=camera1/image"


def test_a_return_trip_gives_the_offline_loops(bench, tmp_path):
    drive = rig()
    write_bag(tmp_path / "bag", drive.events())
    offline = run(drive.events())
    assert len(closed(offline, drive)) >= 45
    constraints = bench.listen(channels.CONSTRAINTS)

    bench.start_all(REAR)
    player = bench.command("play", tmp_path / "bag", "--rate=0", "--image-topic=image", "--image-topic=camera1/image")
    bench.wait(lambda: player.poll() is not None)
    assert player.returncode == 0, player.stderr.read()
    bench.wait(lambda: len(constraints) == len(offline.loops))

    for got, wanted in zip(map(constraint_from_msg, constraints), offline.loops, strict=True):
        assert (got.query.stamp, got.match.stamp, got.kind) == (wanted.query.stamp, wanted.match.stamp, wanted.kind)
        np.testing.assert_allclose(got.T_match_query, wanted.T_match_query, atol=1e-4)


def test_a_camera_that_dies_is_named_on_the_diagnostics_and_keyframes_go_on(bench):
    drive = rig(OUT[:30])
    acknowledged = bench.listen(channels.KEYFRAME_POSES)
    bench.start_all(REAR)
    bench.play(failing(drive, view=0, first=6))
    bench.wait_for_status("camera", "message", "camera0 ('camera_optical') gives no image")
    bench.wait(lambda: len(acknowledged) >= 28)
    assert {pose.view for pose in acknowledged[7:]} == {1}
