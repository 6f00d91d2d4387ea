"""The four nodes as processes, on simulated laps."""

import hashlib
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from loop_closure_ros.srv import Export, Relocalize, Retract
from rcl_interfaces.srv import DescribeParameters
from std_srvs.srv import Trigger
from support.ros import EVERY_FRAME, LAP, drive, frames, transform_of

from loop_closure_ros import msg
from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.basics import pose_from_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline

ROOT = Path(__file__).parents[2]
DISPLAYED_TYPES = {
    "Map": "nav_msgs/msg/OccupancyGrid",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
    "Path": "nav_msgs/msg/Path",
    "PoseWithCovariance": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "SetInitialPose": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "Image": "sensor_msgs/msg/Image",
}


def error_in_map(simulation, frame, pose):
    return distance(between(between(simulation.truth[0], simulation.truth[frame]), pose_from_msg(pose)))


def test_tuning_changes_the_constraints(bench, capfd):
    laps, constraints = drive(2), bench.listen(channels.CONSTRAINTS)
    bench.start_all(*EVERY_FRAME)
    bench.play_through(laps, 0, LAP + 6)
    assert constraints

    assert bench.set("verification_node", "verification.min_inliers", 5000).successful
    constraints.clear()
    bench.play_through(laps, LAP + 6, LAP + 12)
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
    status = bench.play_through(laps, LAP + 12, LAP + 20)
    assert status["keyframes in map"] == str(LAP + 20)
    assert {loop.query.frame - loop.match.frame for loop in constraints} <= set(range(LAP - 3, LAP + 4))
    assert len(constraints) >= 4
    assert any("[WARN]" in line and "re-indexing" in line for line in capfd.readouterr().err.splitlines())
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
    first_map = bench.play_through(laps)["map"]
    assert Path(first_map).is_relative_to(tmp_path / "ros")
    assert (pictures[0].width, pictures[0].height, pictures[0].encoding) == (640, 240, "bgr8")
    for stage in ("camera", "place", "verification", "pose_graph"):
        status = bench.wait_for_status(stage, "keyframes", laps.frames)
        assert float(status["max latency (ms)"]) >= float(status["mean latency (ms)"]) > 0
        assert float(status["keyframes per second"]) >= 0
    assert any(key.startswith("rejected.") for key in bench.status("verification"))

    rviz = yaml.safe_load((ROOT / "config" / "loop_closure.rviz").read_text())["Visualization Manager"]
    offered = dict(bench.node.get_topic_names_and_types())
    for each in (each for each in rviz["Displays"] + rviz["Tools"] if "Topic" in each):
        assert offered["/" + each["Topic"]["Value"]] == [DISPLAYED_TYPES[each["Class"].partition("/")[2]]]

    views = [bench.listen(each) for each in (channels.GRAPH, channels.MARKERS, channels.PATH, channels.ODOMETRY_PATH)]
    bench.wait(lambda: all(views))
    graphs, [*_, markers], [*_, path], [*_, odometry] = views

    def loop_edges():
        return {(edge.start.number, edge.end.number) for edge in graphs[-1].edges if not edge.step}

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
    assert bench.play_through(drive(2), 52, 57)["keyframes in map"] == "5"
    bench.wait(lambda: len(graphs[-1].nodes) == 5)
    with MapFile(first_map, read_only=True) as kept:
        assert len(kept) == len(kept.corrected()) == laps.frames
        assert loop.id not in {each.id for each in kept.constraints()}


def test_nodes_that_are_killed_are_restarted_and_go_on_with_their_map(bench, tmp_path):
    laps = drive(2)
    acknowledged, paths = bench.listen(channels.KEYFRAME_POSES), bench.listen(channels.PATH)
    live = bench.start_all(*EVERY_FRAME)
    assert bench.call(Trigger, "reset").success
    opened = bench.play_through(laps, 0, LAP + 6)["map"]

    for stage in ("place", "pose_graph", "verification"):
        os.kill(live.nodes()[stage], signal.SIGKILL)
    assert bench.play_through(laps, LAP + 6, LAP + 12)["map"] == opened
    assert list(map(str, tmp_path.glob("ros/loop_closure_ros/*.db"))) == [opened]
    bench.wait(lambda: paths and len(paths[-1].poses) == LAP + 12)
    assert error_in_map(laps, LAP + 11, paths[-1].poses[-1].pose) < 0.1

    os.kill(live.nodes()["camera"], signal.SIGTERM)
    bench.wait_for_status("camera", "keyframes", 0)
    bench.wait_for_status("camera", "sensor", "mono")
    assert bench.play_through(laps, LAP + 12, LAP + 20)["keyframes in map"] == str(LAP + 20)
    assert len({pose.id.session for pose in acknowledged}) == 2
    bench.wait(lambda: len(paths[-1].poses) == LAP + 20)


def test_map_to_odom_outlasts_a_busy_graph_and_returns_after_a_reset_of_the_odometry(bench):
    laps, tf = drive(2), bench.listen(channels.TF)
    corrections = bench.listen(channels.CORRECTIONS)
    graph = bench.start_all(*EVERY_FRAME).nodes()["pose_graph"]
    bench.play_through(laps, 0, 20)
    bench.wait(lambda: tf)
    os.kill(graph, signal.SIGSTOP)
    tf.clear()
    bench.wait(lambda: len(tf) > 10)
    os.kill(graph, signal.SIGCONT)

    restarted = replace(laps, odometry=[between(laps.odometry[LAP + 12], pose) for pose in laps.odometry])
    carried = replace(restarted, stamps=[stamp - (LAP - 8) * 10**8 for stamp in laps.stamps])
    bench.play_through(carried, LAP + 12, LAP + 18)
    bench.wait(lambda: len({each.assessment.keyframe.id.session for each in corrections}) == 2)
    tf.clear()
    T_map_body = transform_of(bench.wait(lambda: tf[3:])[-1]) @ carried.odometry[LAP + 17]
    assert distance(between(T_map_body, between(laps.truth[0], laps.truth[LAP + 17]))) < 0.15


def test_the_example_feeds_a_graph_of_its_own(bench, tmp_path):
    laps, constraints, printed = drive(), bench.listen(channels.CONSTRAINTS), tmp_path / "printed.txt"
    tf = bench.listen(channels.TF)
    command = [sys.executable, ROOT / "examples" / "own_graph.py"]
    example = subprocess.Popen(command, stdout=bench.enter_context(printed.open("w")))
    bench.callback(example.kill)
    bench.start(*EVERY_FRAME, "graph.enabled:=false")
    bench.wait(lambda: bench.node.count_subscribers(channels.RETRACTIONS.name) and bench.status("camera"))
    bench.play_through(laps)
    bench.wait(lambda: constraints and constraints[-1].query.id.number == laps.frames - 1)
    metric = [loop for loop in constraints if loop.kind == "metric"]

    def last_line(loops):
        bench.wait(lambda: ["", *printed.read_text().splitlines()][-1].startswith(f"{loops} loops"))
        return printed.read_text().splitlines()[-1].split()

    _, _, _, number, _, _, *position = last_line(len(metric))
    truth = between(laps.truth[0], laps.truth[int(number)])[:3, 3]
    drift = np.linalg.norm(laps.odometry[int(number)][:3, 3] - truth)
    assert np.linalg.norm(np.array(position, float) - truth) < drift / 2
    assert bench.call(Retract, "retract", constraint_id=metric[0].id).success
    last_line(len(metric) - 1)
    assert not tf
    assert example.poll() is None
    example.terminate()
    bench.wait(lambda: example.poll() is not None)


def test_localising_in_a_read_only_map(bench, tmp_path):
    path, mapping = tmp_path / "map.db", drive()
    with Pipeline(load_config([], [*EVERY_FRAME, f"map.path:={path}"])) as pipeline:
        pipeline.run(mapping.events())
    digest = hashlib.sha256(path.read_bytes()).digest()
    visit = drive(0.6, start=0.41, seed=1)
    tf = bench.listen(channels.TF)
    bench.start_all(f"map.path:={path}", "map.read_only:=true", "keyframes.max_rate:=20")

    def truth(frame):
        return between(mapping.truth[0], visit.truth[frame])

    bench.play_through(visit, 0, 8)
    bench.wait(lambda: tf)
    assert distance(between(truth(7), transform_of(tf[-1]) @ visit.odometry[7])) < 0.15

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

    assert not bench.call(Trigger, "reset").success
    assert hashlib.sha256(path.read_bytes()).digest() == digest
