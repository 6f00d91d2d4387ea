"""Where a stored map's keyframes are, and which of its sessions share a frame."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from loop_closure_ros.geometry.poses import Pose, between
from loop_closure_ros.graph.frames import owner_of_map
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.progress import working
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.graph import GraphParameters
from loop_closure_ros.records.keyframes import KeyframeId, SessionId

if TYPE_CHECKING:
    from loop_closure_ros.graph.stage import PoseGraphStage


def remember_graph_parameters(map_file: MapFile, config: Config) -> None:
    """So that the map's graph can be solved again, anywhere, as it was on the robot."""
    map_file.set_properties(graph=json.dumps({"graph.dof": config.graph.dof}))


def stored_dof(map_file: MapFile) -> int:
    return json.loads(map_file.properties().get("graph", "{}")).get("graph.dof", GraphParameters.dof)


def solved_graph(map_file: MapFile, start: Mapping[KeyframeId, Pose] | None = None) -> "PoseGraphStage":
    """It starts from the stored poses, unless others are given. Where any is missing, it starts from the edges."""
    from loop_closure_ros.graph.stage import PoseGraphStage  # GTSAM takes long to load.

    graph = PoseGraphStage(GraphParameters(dof=stored_dof(map_file)))
    graph.restore(map_file.graph(), map_file.corrected() if start is None else start)
    graph.converge()
    return graph


def store_solution(map_file: MapFile, start: Mapping[KeyframeId, Pose] | None = None) -> None:
    with working("optimising"):
        map_file.set_corrected(solved_graph(map_file, start).poses())


def starting_poses(map_file: MapFile) -> dict[KeyframeId, Pose]:
    """What a pose graph is restored with. A read-only map's are final."""
    return map_poses(map_file) if map_file.read_only else map_file.corrected()


def map_poses(map_file: MapFile) -> dict[KeyframeId, Pose]:
    """`T_map_body` of each keyframe that has one, as localisation and exports use it.

    Those newer than the pose graph's stored result follow it by odometry. If that cannot place all, it is solved.
    """
    placed = map_file.corrected()
    last: dict[SessionId, tuple[Pose, Pose]] = {}
    for pose in map_file.poses():
        if pose.T_odom_body is None:
            continue
        if pose.id not in placed:
            if pose.id.session_id not in last:
                return solved_graph(map_file).poses()
            T_map_before, T_odom_before = last[pose.id.session_id]
            placed[pose.id] = T_map_before @ between(T_odom_before, pose.T_odom_body)
        last[pose.id.session_id] = placed[pose.id], pose.T_odom_body
    if len(placed) < len(map_file) and any(
        edge.has_position and edge.target not in placed for edge in map_file.edges()
    ):
        return solved_graph(map_file).poses()
    return placed


def poses_in_map_frame(map_file: MapFile) -> dict[KeyframeId, Pose]:
    """As `map_poses`, without the sessions that are not joined to the map's frame."""
    frames = frames_of_sessions(map_file)
    return {keyframe: pose for keyframe, pose in map_poses(map_file).items() if frames.get(keyframe.session_id) == 0}


def frames_of_sessions(map_file: MapFile) -> dict[SessionId, int]:
    """Sessions that loops with a pose join get the same number. That of the map's frame is 0."""
    edges = [edge for edge in map_file.edges() if edge.has_position]
    tracked = {end for edge in edges for end in (edge.source, edge.target)}
    placed = (pose.id for pose in map_file.poses() if pose.T_odom_body is not None or pose.id in tracked)
    sizes = {keyframe.session_id: keyframe.number + 1 for keyframe in placed}
    frames = {session: rank for rank, session in enumerate(sizes, 1)}
    for join in {(edge.source.session_id, edge.target.session_id) for edge in edges}:
        if set(join) <= frames.keys():
            older, newer = sorted(frames[session] for session in join)
            frames = {session: older if frame == newer else frame for session, frame in frames.items()}
    owner = owner_of_map(sizes, frames)
    return {session: 0 if owner and frame == frames[owner] else frame for session, frame in frames.items()}
