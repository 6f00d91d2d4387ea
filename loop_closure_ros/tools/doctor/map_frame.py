"""Checks that map→odom can be published."""

from collections.abc import Sequence

from loop_closure_ros.intake.frame_conflicts import describe_renaming, describe_rival, map_frame_above
from loop_closure_ros.parameters.live import FrameParameters
from loop_closure_ros.recordings.messages.discovery import parents
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.tools.doctor.findings import Diagnosis

OWN_NODE = "/camera_node"


def check_map_frame(diagnosis: Diagnosis, trees: Sequence[Topic], odom_frame: str) -> None:
    map_frame = map_frame_above(odom_frame, FrameParameters().map)
    if map_frame != FrameParameters().map:
        diagnosis.note("map frame", describe_renaming(odom_frame, map_frame))
        diagnosis.parameters["frames.map"] = map_frame

    parent = parents(trees).get(odom_frame)
    if parent is None:
        return
    senders = {sender for topic in trees for sender in topic.senders.get(odom_frame, ())}
    others = {sender for sender in senders if not sender.endswith(OWN_NODE)}
    if others:
        diagnosis.fault("map frame", describe_rival(parent, odom_frame, others))
    elif not senders:  # A bag does not say who published, and `run` reads it all the same.
        diagnosis.note("map frame", f"on the robot, {describe_rival(parent, odom_frame, ())}")
