"""What the place stage keeps of a robot's current session."""

from dataclasses import dataclass, field, replace

import numpy as np

from loop_closure_ros.consistency.judge import Judge
from loop_closure_ros.maps.culling import Culling
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.views import sound_view
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, SessionId
from loop_closure_ros.tracking.tracker import Tracker


@dataclass
class Session:
    id: SessionId
    tracker: Tracker
    judge: Judge
    culling: Culling = field(default_factory=Culling)
    newest: int = 0
    step_overlap: float = 1.0  # The newest keyframe's.
    predicted: KeyframeId | None = None  # The candidate that should match the newest keyframe.

    def resume(self, map_file: MapFile, pose: KeyframePose) -> None:
        """A session that outlasts the stage, as when the place node restarts, goes on from its last stored keyframe."""
        stored = [each.id for each in map_file.poses() if each.id.session_id == self.id and each.id < pose.id]
        view = sound_view(map_file, max(stored)) if stored else None
        if view is None:
            return
        if not np.allclose(view.pose.T_body_camera, pose.T_body_camera):  # Mended or moved: only odometry is safe.
            view = replace(view, pose=replace(view.pose, T_body_camera=pose.T_body_camera))
            view = replace(view, features=view.features.select(slice(0)))
        self.tracker.track(view)
