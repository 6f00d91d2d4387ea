"""The occupancy grid as the image and the YAML file that Nav2's map server loads."""

import logging
from pathlib import Path

import cv2
import numpy as np
import yaml

from loop_closure_ros.map_tools.exports.layout import Layout
from loop_closure_ros.maps.progress import progress
from loop_closure_ros.occupancy.grid import FREE, OCCUPIED, GridTooLargeError
from loop_closure_ros.occupancy.mapping import GridMapper
from loop_closure_ros.parameters.grid import GridParameters

BLACK, GREY, WHITE = 0, 205, 254  # Occupied, unknown and free, as Nav2's own map saver writes them.
OCCUPIED_THRESHOLD = 0.65
FREE_THRESHOLD = 0.196  # Just below 1 - GREY / 255. With the usual 0.25, unknown cells would load as free.

log = logging.getLogger(__name__)


def write_occupancy(description: Path, layout: Layout, parameters: GridParameters) -> None:
    """Of the sessions in the map's frame, unless they have no depth or stereo."""
    mapper = GridMapper(layout.map, parameters)
    in_map_frame = [keyframe for keyframe in layout.placed if layout.parts[keyframe.session_id] == 0]
    try:
        for keyframe in progress(in_map_frame, "occupancy grid"):
            mapper.place(keyframe, layout.placed[keyframe])
    except GridTooLargeError as error:
        log.warning("%s is left out: %s", description.name, error)
        return
    occupancy = mapper.grid.occupancy()
    if occupancy is None:
        return

    image = np.full(occupancy.cells.shape, GREY, np.uint8)
    image[occupancy.cells == FREE] = WHITE
    image[occupancy.cells == OCCUPIED] = BLACK
    image_file = description.with_suffix(".pgm")
    image_file.write_bytes(cv2.imencode(".pgm", image[::-1])[1].tobytes())  # Its first row has the greatest y.
    fields = {
        "image": image_file.name,
        "mode": "trinary",
        "resolution": occupancy.resolution,
        "origin": [*(round(metres, 6) for metres in occupancy.origin), 0.0],
        "negate": 0,
        "occupied_thresh": OCCUPIED_THRESHOLD,
        "free_thresh": FREE_THRESHOLD,
    }
    description.write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None), encoding="utf-8")
