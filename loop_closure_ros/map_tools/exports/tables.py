"""poses.csv, views.csv and places.csv."""

from pathlib import Path

import numpy as np

from loop_closure_ros.geometry.poses import Array, to_row
from loop_closure_ros.map_tools.exports.layout import Layout
from loop_closure_ros.outputs.tables import date_text, spreadsheet_text, write_table
from loop_closure_ros.recordings.files.trajectories import seconds_text

POSE_COLUMNS = ("tx", "ty", "tz", "qx", "qy", "qz", "qw")


def write_poses(path: Path, layout: Layout) -> None:
    poses = to_row(np.array([layout.placed[keyframe.id] for keyframe in layout.by_time]))
    rows = (
        [
            spreadsheet_text(str(keyframe.id)),
            seconds_text(keyframe.stamp),
            date_text(keyframe.stamp),
            layout.parts[keyframe.id.session_id],
            *_texts(pose),
            layout.image_names[keyframe.view_id],
        ]
        for keyframe, pose in zip(layout.by_time, poses, strict=True)
    )
    write_table(path, ["id", "stamp", "date", "part", *POSE_COLUMNS, "image"], rows)


def write_views(path: Path, layout: Layout) -> None:
    """Where each camera was, if there is a rig."""
    views = layout.views
    if not any(view.view for view in views):
        return
    rows = (
        [
            spreadsheet_text(str(view.id)),
            view.view,
            *_texts(to_row(layout.placed[view.id] @ view.T_body_camera)),
            layout.image_names[view.view_id],
        ]
        for view in views
    )
    write_table(path, ["id", "camera", *POSE_COLUMNS, "image"], rows)


def write_places(path: Path, layout: Layout) -> None:
    rows = [
        [
            spreadsheet_text(place.name),
            spreadsheet_text(str(place.keyframe)),
            layout.parts[place.keyframe.session_id],
            *_texts(to_row(layout.placed[place.keyframe] @ place.T_body_place)),
        ]
        for place in layout.map.places()
        if place.keyframe in layout.placed
    ]
    if rows:
        write_table(path, ["name", "keyframe", "part", *POSE_COLUMNS], rows)


def _texts(pose: Array) -> list[str]:
    return [f"{value:.9f}" for value in pose]
