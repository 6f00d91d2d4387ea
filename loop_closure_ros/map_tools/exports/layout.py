"""What all files of one export have to agree on."""

from dataclasses import dataclass

from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.graph.stage import PoseGraphStage
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions, map_poses, solved_graph
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, SessionId, ViewId


@dataclass(frozen=True)
class Layout:
    map: MapFile
    placed: dict[KeyframeId, Pose]  # T_map_body.
    by_time: list[KeyframePose]  # The placed keyframes.
    parts: dict[SessionId, int]  # Joined sessions have one number. That of the map's frame is 0.
    graph: PoseGraphStage  # For its edges, and for each keyframe's unit of length.
    image_names: dict[ViewId, str]

    @property
    def views(self) -> list[KeyframePose]:
        """Those of the placed keyframes, by time."""
        return [view for pose in self.by_time for view in self.map.view_poses(pose.id)]

    @classmethod
    def of(cls, map_file: MapFile) -> "Layout":
        placed = map_poses(map_file)
        parts = frames_of_sessions(map_file)
        keyframes = map_file.poses()
        by_time = [pose for pose in keyframes if pose.id in placed and pose.id.session_id in parts]
        by_time.sort(key=lambda pose: pose.stamp)
        image_names = {
            view.view_id: f"{row:06d}_camera{view.view}.jpg" if view.view else f"{row:06d}.jpg"
            for row, pose in enumerate(keyframes)
            for view in map_file.view_poses(pose.id)
        }
        placed = {pose.id: placed[pose.id] for pose in by_time}
        return cls(map_file, placed, by_time, parts, solved_graph(map_file, placed), image_names)
