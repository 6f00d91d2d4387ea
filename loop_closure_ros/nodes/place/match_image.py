"""A picture of a loop: the old image beside the new, with a line for each inlier."""

import cv2
import numpy as np
from sensor_msgs.msg import Image

from loop_closure_ros.features.correspondences import matched_pixels
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.nodes.conversion.basics import header, packed
from loop_closure_ros.places.stage import Prepared
from loop_closure_ros.records.loops import LoopConstraint

GREEN = (80, 255, 80)


def match_image(map_file: MapFile, loop: LoopConstraint, query: Prepared) -> Image:
    shown = next((index for index, view in enumerate(query.views) if view.pose.view == loop.query.view), 0)
    old = map_file.image(*loop.match.view_id)
    new = query.keyframe.views[shown].image
    grey = np.zeros((max(len(old), len(new)), old.shape[1] + new.shape[1]), np.uint8)
    grey[: len(old), : old.shape[1]], grey[: len(new), old.shape[1] :] = old, new
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    views = map_file.view(*loop.match.view_id), query.views[shown]
    if query.again is not None:
        for candidate in query.again.candidates:
            if candidate.view.pose.view_id == loop.match.view_id:
                views = candidate.view, query.again.query_of(candidate)
    starts, ends = matched_pixels(*views)
    lines = np.stack([starts, np.add(ends, (old.shape[1], 0))], axis=1).round().astype(np.int32)
    cv2.polylines(picture, list(lines), False, GREEN, 1, cv2.LINE_AA)
    caption = f"{loop.match.frame} - {loop.query.frame}: {loop.kind.value}, {loop.inliers} inliers"
    cv2.putText(picture, caption, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    height, width = grey.shape
    layout = {"height": height, "width": width, "step": 3 * width, "encoding": "bgr8"}
    return Image(header=header(loop.query.stamp, loop.query.body_frame), data=packed(picture, "B"), **layout)
