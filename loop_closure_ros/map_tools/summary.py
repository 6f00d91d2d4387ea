"""What a map holds, in figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions, map_poses
from loop_closure_ros.outputs.tables import date_text
from loop_closure_ros.records.keyframes import KeyframePose, SessionId


def summarise_map(map_file: MapFile) -> dict[str, Any]:
    properties = map_file.properties()
    frames = frames_of_sessions(map_file)
    loops = map_file.loops()
    standing = [loop for loop, retraction in loops if retraction is None]
    places = map_file.places()
    sessions: dict[SessionId, list[KeyframePose]] = {}
    for pose in map_file.poses():
        sessions.setdefault(pose.id.session_id, []).append(pose)
    return {
        "format": map_file.format_version,
        "megabytes": round(map_file.size() / 1e6, 1),
        "backend": properties.get("backend"),
        "features": properties.get("features"),
        "keyframes": len(map_file),
        "views": sum(len(map_file.view_poses(pose.id)) for pose in map_file.poses()),
        **dates_of(map_file.poses()),
        "extent": _extent(map_file, frames),
        "loops": len(standing),
        "loops_between_sessions": sum(loop.query.id.session_id != loop.match.id.session_id for loop in standing),
        "loops_between_robots": sum(loop.query.id.robot != loop.match.id.robot for loop in standing),
        "retracted_loops": len(loops) - len(standing),
        "places": len(places),
        "aligned_by": [place.name for place in places if place.T_world_place is not None],
        "sessions": [
            {
                "robot": robot,
                "session": session,
                "keyframes": len(poses),
                "frame": frames.get((robot, session)),
                **dates_of(poses),
            }
            for (robot, session), poses in sessions.items()
        ],
    }


def dates_of(poses: Sequence[KeyframePose]) -> dict[str, str | None]:
    if not poses:
        return {"first_date": None, "last_date": None}
    stamps = [pose.stamp for pose in poses]
    return {"first_date": date_text(min(stamps)), "last_date": date_text(max(stamps))}


def _extent(map_file: MapFile, frames: dict[SessionId, int]) -> dict[str, list[float]] | None:
    """The least and the greatest coordinate of the keyframes in the map's frame, by axis."""
    placed = map_poses(map_file)
    positions = np.array([pose[:3, 3] for keyframe, pose in placed.items() if frames.get(keyframe.session_id) == 0])
    if not len(positions):
        return None
    bounds = np.column_stack([positions.min(axis=0), positions.max(axis=0)]).round(2) + 0.0
    return dict(zip("xyz", bounds.tolist(), strict=True))
