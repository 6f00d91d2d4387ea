"""Stored views, with all the inverse depths that they can have."""

from functools import partial

from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.records.keyframes import KeyframeId, View
from loop_closure_ros.tracking.visual_odometry import triangulated


def view_with_depths(map_file: MapFile, keyframe: KeyframeId) -> View:
    """A keyframe that tracking gave no inverse depths, as after a conversion, gets them from its neighbours."""
    view = map_file.view(keyframe)
    if view.camera is None or view.features.inverse_depths is not None or view.pose.T_odom_body is None:
        return view
    around = (keyframe._replace(number=keyframe.number + step) for step in (1, -1, 2, -2))
    neighbours = (map_file.unless_damaged(map_file.view, each) for each in around if each in map_file)
    view = triangulated(view, filter(None, neighbours))
    map_file.remember(view)
    return view


def sound_view(map_file: MapFile, keyframe: KeyframeId) -> View | None:
    """As `view_with_depths`, but None if the keyframe is damaged."""
    return map_file.unless_damaged(partial(view_with_depths, map_file), keyframe)
