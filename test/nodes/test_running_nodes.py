"""The four nodes as processes, on simulated laps."""

import hashlib
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from loop_closure_ros.srv import Export, Relocalize, Retract
from rcl_interfaces.srv import DescribeParameters
from std_srvs.srv import Trigger
from support.ros import EVERY_FRAME, LAP, drive, frames

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.nodes import channels
from loop_closure_ros.nodes.conversion.basics import estimate_to_msg, pose_from_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.store.map_file import MapFile


def play(bench, simulation, first, last):
    """Returns once the last keyframe is judged."""
    bench.play(frames(simulation, first, last))
    bench.wait_for_status("place", "waiting", 0)
    bench.reports.clear()
    return bench.wait_for_status("place", "waiting", 0)


def error_in_map(simulation, frame, pose):
    return distance(between(between(simulation.truth[0], simulation.truth[frame]), pose_from_msg(pose)))


def test_tuning_changes_the_constraints(bench):
    laps, constraints = drive(2), bench.listen(channels.CONSTRAINTS)
    bench.start_all(*EVERY_FRAME)
    play(bench, laps, 0, LAP + 6)
    assert constraints

    assert bench.set("verification_node", "verification.min_inliers", 5000).successful
    constraints.clear()
    play(bench, laps, LAP + 6, LAP + 12)
    assert not constraints

    for node, name, value, reason in [
        ("verification_node", "verification.min_inliers", 2, "range"),
        ("verification_node", "verification.min_inliers", "many", "whole number"),
        ("place_node", "backend", "votting", "votting"),
        ("place_node", "map.path", "other.db", "read-only"),
    ]:
        refusal = bench.set(node, name, value)
        assert not refusal.successful
        assert reason in refusal.reason

    assert bench.set("verification_node", "verification.min_inliers", 12.0).successful
    assert bench.set("place_node", "backend", "gist").successful
    status = play(bench, laps, LAP + 12, LAP + 20)
    assert status["keyframes in map"] == str(LAP + 20)
    assert {loop.query.frame - loop.match.frame for loop in constraints} <= set(range(LAP - 3, LAP + 4))
    assert len(constraints) >= 4
    with MapFile(status["map"], read_only=True) as stored:
        assert "gist" in str(stored.properties()).lower()

    [descriptor] = bench.call(
        DescribeParameters, "place_node/describe_parameters", names=["features.count"]
    ).descriptors
    assert descriptor.description
    assert descriptor.integer_range[0].from_value == 100


def test_views_and_services(bench, tmp_path):
    laps, constraints = drive(), bench.listen(channels.CONSTRAINTS)
    pictures, retractions = bench.listen(channels.MATCH_IMAGE), bench.listen(channels.RETRACTIONS)
    bench.start_all(*EVERY_FRAME)
    channels.CONSTRAINTS.publisher(bench.node).publish(msg.LoopConstraint(kind="nonsense"))
    first_map = play(bench, laps, 0, None)["map"]
    assert Path(first_map).is_relative_to(tmp_path / "ros")
    assert (pictures[0].width, pictures[0].height, pictures[0].encoding) == (640, 240, "bgr8")

    views = [bench.listen(each) for each in (channels.GRAPH, channels.MARKERS, channels.PATH, channels.ODOMETRY_PATH)]
    bench.wait(lambda: all(views))
    graphs, [*_, markers], [*_, path], [*_, odometry] = views

    def loop_edges():
        return {(edge.start.number, edge.end.number) for edge in graphs[-1].edges if edge.kind != "odometry"}

    assert len(graphs[-1].nodes) == len(path.poses) == len(odometry.poses) == laps.frames
    assert [edge.kind for edge in graphs[-1].edges].index("metric") >= laps.frames - 1
    assert sum(len(marker.points) for marker in markers.markers) == 2 * len(graphs[-1].edges)
    assert error_in_map(laps, -1, path.poses[-1].pose) < error_in_map(laps, -1, odometry.poses[-1].pose) / 2

    loop = next(each for each in constraints if (each.match.id.number, each.query.id.number) in loop_edges())
    assert bench.call(Retract, "retract", constraint_id=loop.id, reason="looks wrong").success
    assert not bench.call(Retract, "retract", constraint_id="no such loop").success
    bench.wait(lambda: (loop.match.id.number, loop.query.id.number) not in loop_edges())
    bench.wait(lambda: msg.Retraction(constraint_id=loop.id, reason="looks wrong") in retractions)

    export = bench.call(Export, "export", folder=str(tmp_path / "export"))
    assert export.success, export.message
    assert (tmp_path / "export" / "graph.g2o").read_text().count("VERTEX") == laps.frames
    assert not bench.call(Export, "export", folder=f"{first_map}/inside").success

    assert bench.call(Trigger, "reset").success
    assert play(bench, drive(2), 60, 65)["keyframes in map"] == "5"
    bench.wait(lambda: len(graphs[-1].nodes) == 5)
    with MapFile(first_map, read_only=True) as kept:
        assert len(kept) == len(kept.corrected()) == laps.frames
        assert loop.id not in {each.id for each in kept.constraints()}


def test_nodes_that_are_killed_rejoin(bench, tmp_path):
    laps, settings = drive(2), (*EVERY_FRAME, f"map.path:={tmp_path}/map.db")
    acknowledged, paths = bench.listen(channels.KEYFRAME_POSES), bench.listen(channels.PATH)
    processes = bench.start_all(*settings)
    play(bench, laps, 0, LAP + 6)

    for stage in ("place", "pose_graph"):
        processes[stage].kill()
        processes[stage].wait()
    bench.start(*settings, stages=["place", "pose_graph"])
    play(bench, laps, LAP + 6, LAP + 12)
    bench.wait(lambda: paths and len(paths[-1].poses) == LAP + 12)
    assert error_in_map(laps, LAP + 11, paths[-1].poses[-1].pose) < 0.1

    processes["camera"].terminate()
    processes["camera"].wait()
    bench.reports.clear()
    bench.start(*settings, stages=["camera"])
    bench.wait_for_status("camera", "sensor", "mono")
    assert play(bench, laps, LAP + 12, LAP + 20)["keyframes in map"] == str(LAP + 20)
    assert len({pose.id.session for pose in acknowledged}) == 2
    bench.wait(lambda: len(paths[-1].poses) == LAP + 20)


def test_localising_in_a_read_only_map(bench, tmp_path):
    path, mapping = tmp_path / "map.db", drive()
    with Pipeline(load_config([], [*EVERY_FRAME, f"map.path:={path}"])) as pipeline:
        pipeline.run(mapping.events())
    digest = hashlib.sha256(path.read_bytes()).digest()
    visit = drive(0.6, start=0.41, seed=1)
    tf, corrections = bench.listen(channels.TF), bench.listen(channels.CORRECTIONS)
    answers, guesses = bench.listen(channels.RELOCALIZATIONS), channels.INITIAL_POSE.publisher(bench.node)
    bench.start_all(f"map.path:={path}", "map.read_only:=true", "keyframes.max_rate:=20")

    def truth(frame):
        return between(mapping.truth[0], visit.truth[frame])

    play(bench, visit, 0, 8)
    bench.wait(lambda: tf)
    assert distance(between(truth(7), pose_from_msg(corrections[-1].odom_pose) @ visit.odometry[7])) < 0.15

    def relocalize(events):
        call = bench.request(Relocalize, "relocalize")
        bench.player.spin(1)
        bench.play(events)
        return bench.wait(call.result)

    found = relocalize(frames(visit, 8, 9))
    assert found.found, found.message
    assert distance(between(truth(8), pose_from_msg(found.pose.pose.pose))) < 0.15
    assert 0 < found.pose.pose.covariance[0] < 0.1
    lost = relocalize(frames(drive(0.6, start=0.41, seed=1, pixel_noise=1e4), 9, 10))
    assert not lost.found
    assert "not found" in lost.message

    guesses.publish(PoseWithCovarianceStamped())
    for frame, guess, is_found in [(10, truth(23), False), (11, truth(11), True)]:
        answers.clear()
        guesses.publish(estimate_to_msg(0, "map", guess, 0.01 * np.eye(6)))
        bench.player.spin(1)
        bench.play(frames(visit, frame, frame + 1))
        assert bench.wait(lambda: answers)[0].found == is_found

    assert not bench.call(Trigger, "reset").success
    assert hashlib.sha256(path.read_bytes()).digest() == digest
