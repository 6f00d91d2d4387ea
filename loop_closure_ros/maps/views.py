"""Stored views, with all the inverse depths that they can have."""

from functools import partial

from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.records.keyframes import KeyframeId, View
from loop_closure_ros.tracking.visual_odometry import triangulated


def view_with_depths(map_file: MapFile, keyframe: KeyframeId, number: int | None = None) -> View:
    """A keyframe that tracking gave no inverse depths, as after a conversion, gets them from its neighbours."""
    view = map_file.view(keyframe, number)
    if view.camera is None or view.features.inverse_depths is not None or view.pose.T_odom_body is None:
        return view
    around = (keyframe._replace(number=keyframe.number + step) for step in (1, -1, 2, -2))
    poses = (pose for each in around if each in map_file for pose in map_file.view_poses(each))
    read = partial(map_file.view, view=view.pose.view)
    neighbours = (map_file.unless_damaged(read, pose.id) for pose in poses if pose.view == view.pose.view)
    view = triangulated(view, filter(None, neighbours))
    map_file.remember(view)
    return view


def sound_view(map_file: MapFile, keyframe: KeyframeId, number: int | None = None) -> View | None:
    """As `view_with_depths`, but None if the keyframe is damaged."""
    return map_file.unless_damaged(partial(view_with_depths, map_file, number=number), keyframe)
