"""What the place stage keeps of a robot's current session."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loop_closure_ros.consistency.judge import Judge
from loop_closure_ros.localisation.monitor import Monitor
from loop_closure_ros.maps.culling import Culling
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.views import sound_view
from loop_closure_ros.places.cascade.light import LightWatch
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, Lag, SessionId
from loop_closure_ros.tracking.rig import RigTracker


@dataclass
class Session:
    id: SessionId
    tracker: RigTracker
    judge: Judge
    monitor: Monitor
    culling: Culling = field(default_factory=Culling)
    light: LightWatch = field(default_factory=LightWatch)
    newest: int = 0
    step_overlap: float = 1.0  # The newest keyframe's.
    has_odometry: bool = False  # The same.
    predicted: KeyframeId | None = None  # The candidate that should match the newest keyframe.

    def resume(self, map_file: MapFile, poses: Sequence[KeyframePose]) -> None:
        """A session that outlasts the stage, as when the place node restarts, goes on from its last stored keyframe."""
        stored = [each.id for each in map_file.poses() if each.id.session_id == self.id and each.id < poses[0].id]
        if not stored:
            return
        mounts = {pose.view: pose.T_body_camera for pose in poses}
        views = []
        for pose in map_file.view_poses(max(stored)):
            view = sound_view(map_file, *pose.view_id)
            if view is None:
                return
            mount = mounts.get(pose.view, pose.T_body_camera)
            if not np.allclose(pose.T_body_camera, mount):  # Mended or moved: only odometry is safe.
                view = replace(view, pose=replace(pose, T_body_camera=mount), features=view.features.select(slice(0)))
            views.append(view)
        self.tracker.track(views, [Lag()] * len(views))
