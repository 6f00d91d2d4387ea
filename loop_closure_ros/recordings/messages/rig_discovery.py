"""Which topics of a survey belong to each camera of a rig."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.messages.discovery import Discovery, Settle, refuse
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.recordings.options import RecordingOptions

logger = logging.getLogger(__name__)


class FoundCamera(NamedTuple):
    view: int
    options: RecordingOptions
    discovery: Discovery
    topics: Topics


def discover_rig(
    survey: Sequence[Topic], options: RecordingOptions, sensor: str = "auto", settle: Settle = refuse
) -> list[FoundCamera]:
    """At least one, though its `topics.image` is empty if there is no camera. All have the same odometry."""
    cameras = {0: options, **options.others}
    named = {view: Discovery(survey, own).named_image() for view, own in cameras.items()}
    images = list(filter(None, named.values()))
    for image in images:
        if images.count(image) > 1:
            raise InputError(f"{image} is named for two cameras of the rig")

    found: list[FoundCamera] = []
    for view, own in cameras.items():
        discovery = Discovery(survey, own, settle, taken=[image for image in images if image != named[view]])
        if not named[view] and (view or (images and "image_topic" in own.preferred)):
            logger.warning("camera%d has no image on %s, and is left out", view, own.preferred.get("image_topic"))
            continue
        own_sensor = "auto" if view and sensor != "mono" else sensor
        topics = discovery.topics(own_sensor, found[0].topics.odometry if found else None)
        found.append(FoundCamera(view, own, discovery, topics))
    return found
