"""What the running nodes tell of each step, and how they keep wrong loops and joins from their users."""

from dataclasses import replace

import numpy as np
from loop_closure_ros.srv import Retract
from support.cameras import CAMERAS
from support.ros import EVERY_FRAME, LAP, drive

from loop_closure_ros.geometry.poses import UNMEASURED, between, distance, exp
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.basics import pose_from_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.inputs import Transform
from loop_closure_ros.simulation.recording import Scenario, simulate
from loop_closure_ros.simulation.routes import laps

NO_GRAPH = "graph.enabled:=false"


def start_without_graph(bench):
    bench.start(*EVERY_FRAME, NO_GRAPH)
    bench.wait(lambda: all(map(bench.status, ("camera", "place", "verification"))))


def step_counts(status):
    return {key.removeprefix("steps."): int(count) for key, count in status.items() if key.startswith("steps.")}


def test_each_step_is_published_and_counted_with_its_kind(bench):
    half_a_lap, slip = drive(0.5), 14
    spun = half_a_lap.odometry[slip] @ exp(np.array([0, 0, 0, 0, 0, 0.2])) @ np.linalg.inv(half_a_lap.odometry[slip])
    odometry = [*half_a_lap.odometry[:slip], *(spun @ pose for pose in half_a_lap.odometry[slip:])]
    published = bench.listen(channels.EDGES)
    start_without_graph(bench)
    status = bench.play_through(replace(half_a_lap, odometry=odometry))
    bench.wait(lambda: published and published[-1].end.number == half_a_lap.frames - 1)

    assert step_counts(status) == {"confirmed": half_a_lap.frames - 2, "corrected": 1}
    for edge in published:
        assert np.linalg.eigvalsh(np.reshape(edge.covariance, (6, 6))).min() > 0
        assert edge.scale > 0
    newest = {(edge.kind, edge.start.number, edge.end.number): edge for edge in published}
    for end in range(1, half_a_lap.frames):
        tracking = newest["tracking", end - 1, end]
        assert tracking.step == newest["odometry", end - 1, end].step == ("corrected" if end == slip else "confirmed")
        truth = between(half_a_lap.truth[end - 1], half_a_lap.truth[end])
        assert distance(between(truth, pose_from_msg(tracking.pose))) < 0.1


def test_a_wrong_mount_is_named_on_diagnostics(bench):
    def without_optical_axes(event):
        if isinstance(event, Transform):
            return replace(event, T_parent_child=np.eye(4))
        return event

    start_without_graph(bench)
    bench.play(map(without_optical_axes, drive(0.6).events()))
    message = bench.wait_for_status("place", "message", "mount is wrong")["message"]
    assert "odometry.mount" in message


def test_tracking_edges_are_withdrawn_when_the_clock_proves_wrong(bench):
    """The odometry is that of three frames before, as if the images were stamped early."""
    lap = drive(1.3)
    published = bench.listen(channels.EDGES)
    start_without_graph(bench)
    status = bench.play_through(replace(lap, odometry=[lap.odometry[0]] * 3 + lap.odometry[:-3]))
    assert "early" in status["message"]
    bench.wait(lambda: published and published[-1].end.number == lap.frames - 1)
    newest = {edge.end.number: edge for edge in published if edge.kind == "tracking"}
    assert newest
    assert all(edge.covariance[0] == UNMEASURED for edge in newest.values())


def test_the_gate_refuses_a_twin_floor_without_the_graph(bench):
    """A lift rises by 4 m at half a lap, and the floor above looks the same."""
    route, lift = laps(1.3, LAP), LAP // 2
    route[lift:lift] = [route[lift]] * 3
    building = simulate(Scenario(route=route, camera=CAMERAS["pinhole"], rate=1))
    heights = np.interp(range(building.frames), (lift, lift + 3), (0, 4))
    odometry = [exp(np.array([0, 0, z, 0, 0, 0])) @ pose for z, pose in zip(heights, building.odometry, strict=True)]
    constraints = bench.listen(channels.CONSTRAINTS)
    start_without_graph(bench)
    status = bench.play_through(replace(building, odometry=odometry))
    assert int(status["rejected.gate"]) >= 10
    assert status["loops"] == "0"
    assert not constraints


def test_map_to_odom_stops_once_every_joining_loop_is_retracted(bench, tmp_path):
    settings = [*EVERY_FRAME, f"map.path:={tmp_path}/map.db"]
    with Pipeline(load_config([], settings)) as pipeline:
        pipeline.run(drive(0.9).events())
    constraints = bench.listen(channels.CONSTRAINTS)
    corrections = bench.listen(channels.CORRECTIONS)
    tf = bench.listen(channels.TF)
    bench.start_all(*settings)
    status = bench.play_through(drive(0.6, start=0.41, seed=1), 0, 8)
    bench.wait(lambda: tf and len(constraints) == int(status["loops"]))

    for loop in constraints:
        assert bench.call(Retract, "retract", constraint_id=loop.id).success
    bench.wait(lambda: not corrections[-1].pose)
    bench.wait_for_status("pose_graph", "message", "not joined")
    bench.reports.clear()
    bench.wait(lambda: bench.status("camera"))  # By now it has had the correction.
    tf.clear()
    bench.player.spin(1)
    assert not tf
