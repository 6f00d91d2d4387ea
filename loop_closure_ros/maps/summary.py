"""What a map holds, in figures."""

from collections import Counter
from typing import Any

from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions


def summarise_map(map_file: MapFile) -> dict[str, Any]:
    properties, frames, standing = map_file.properties(), frames_of_sessions(map_file), map_file.constraints()
    sizes = Counter(pose.id.session_id for pose in map_file.poses())
    return {
        "format": map_file.format_version,
        "megabytes": round(map_file.size() / 1e6, 1),
        "backend": properties.get("backend"),
        "features": properties.get("features"),
        "keyframes": len(map_file),
        "loops": len(standing),
        "loops_between_sessions": sum(loop.query.id.session_id != loop.match.id.session_id for loop in standing),
        "loops_between_robots": sum(loop.query.id.robot != loop.match.id.robot for loop in standing),
        "retracted_loops": len(map_file.loops()) - len(standing),
        "sessions": [
            {"robot": robot, "session": session, "keyframes": size, "frame": frames.get((robot, session))}
            for (robot, session), size in sizes.items()
        ],
    }
