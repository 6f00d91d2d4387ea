"""Where a stored map's keyframes are, and which of its sessions share a frame."""

import json
from typing import TYPE_CHECKING

from loop_closure_ros.geometry.poses import Pose, between
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed, values
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Kind

if TYPE_CHECKING:
    from loop_closure_ros.graph.stage import PoseGraphStage

Route = tuple[str, int]


def remember_graph_parameters(map_file: MapFile, config: Config) -> None:
    """So that the map's graph can be solved again, anywhere, as it was on the robot."""
    numbers = {name: value for name, value in values(config).items() if type(value) in (int, float)}
    chosen = {name: value for name, value in numbers.items() if name.startswith(("graph.", "odometry."))}
    map_file.set_properties(graph=json.dumps(chosen))


def solved_graph(map_file: MapFile) -> "PoseGraphStage":
    from loop_closure_ros.graph.stage import PoseGraphStage  # GTSAM takes long to load.

    stored, known = json.loads(map_file.properties().get("graph", "{}")), values(Config())
    config = changed(Config(), {name: value for name, value in stored.items() if name in known})
    graph = PoseGraphStage(config, keep_history=True)
    graph.restore(map_file.poses(), map_file.constraints(), map_file.corrected())
    graph.finish()
    return graph


def map_poses(map_file: MapFile) -> dict[KeyframeId, Pose]:
    """`T_map_body` of each keyframe that has odometry.

    Those newer than the pose graph's stored result follow it by odometry. If it lacks a whole session, it is solved.
    """
    placed = map_file.corrected()
    last: dict[Route, tuple[Pose, Pose]] = {}
    for pose in map_file.poses():
        if pose.T_odom_body is None:
            continue
        if pose.id not in placed:
            if pose.id.route not in last:
                return solved_graph(map_file).poses()
            T_map_before, T_odom_before = last[pose.id.route]
            placed[pose.id] = T_map_before @ between(T_odom_before, pose.T_odom_body)
        last[pose.id.route] = placed[pose.id], pose.T_odom_body
    return placed


def frames_of_sessions(map_file: MapFile) -> dict[Route, int]:
    """Sessions that metric loops join get the same number. The oldest one's is 0: that is the map's frame."""
    routes = dict.fromkeys(pose.id.route for pose in map_file.poses() if pose.T_odom_body is not None)
    frames = {route: rank for rank, route in enumerate(routes)}
    joins = {(loop.query.id.route, loop.match.id.route) for loop in map_file.constraints() if loop.kind is Kind.METRIC}
    for join in joins:
        if set(join) <= frames.keys():
            older, newer = sorted(frames[route] for route in join)
            frames = {route: older if frame == newer else frame for route, frame in frames.items()}
    return frames
