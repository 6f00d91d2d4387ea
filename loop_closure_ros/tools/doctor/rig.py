"""Finds the cameras that make up a rig, and checks that each is placed against the first."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from loop_closure_ros.geometry.poses import Pose, distance
from loop_closure_ros.intake.frame_tree import FrameTree
from loop_closure_ros.parameters.camera import MAX_CAMERAS, OdometryParameters
from loop_closure_ros.recordings.messages.discovery import Discovery
from loop_closure_ros.recordings.messages.reading import frame_of
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.recordings.messages.topics import names_rectified
from loop_closure_ros.recordings.options import OF_EACH_CAMERA, RecordingOptions
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.tools.doctor.motion import sampled_tree

MIN_TURN_DEGREES = 20  # Between optical axes. Streams that look the same way are forms or parts of one camera.
RIG_NAMES = {"topics.image", "topics.camera_info", "topics.depth", "topics.right_image", "calibration"}


def with_found_rig(diagnosis: Diagnosis, survey: Sequence[Topic], options: RecordingOptions) -> RecordingOptions:
    """Unless a camera is named: those that TF joins and that look different ways, the front one first."""
    discovery = Discovery(survey, options)
    cameras = [topic for topic in discovery.lefts() if topic.samples]
    if options.image_topic or len(cameras) < 2:
        return options

    tree = sampled_tree(Diagnosis(), discovery.transforms(cameras[0].name))

    def preference(topic: Topic) -> tuple[float, bool, bool]:
        T_body_camera = tree.lookup(OdometryParameters.body_frame, frame_of(topic.samples[-1]), 0, hold=True)
        ahead = 0 if T_body_camera is None else round(T_body_camera[0, 2], 1)
        return -ahead, not discovery.registered_to(topic.name), names_rectified(topic.name)

    cameras.sort(key=preference)
    rig = {cameras[0].name: frame_of(cameras[0].samples[-1])}
    for topic in cameras[1:]:
        frame = frame_of(topic.samples[-1])
        poses = [tree.lookup(other, frame, 0, hold=True) for other in rig.values()]
        if all(pose is not None and _turn_degrees(pose) > MIN_TURN_DEGREES for pose in poses):
            rig[topic.name] = frame
    if len(rig) < 2:
        return options

    first, *others = chosen = list(rig)[:MAX_CAMERAS]
    diagnosis.found("rig", f"{len(chosen)} cameras look different ways: {', '.join(chosen)}")
    unused = [topic.name for topic in cameras if topic.name not in chosen]
    if unused:
        diagnosis.note("rig", f"left out: {', '.join(unused)}. To choose others, name each with --image-topic")
    unset: dict[str, Any] = dict.fromkeys(OF_EACH_CAMERA)
    shared = replace(options, **unset)
    further = {view: replace(shared, image_topic=name) for view, name in enumerate(others, 1)}
    return replace(options, image_topic=first, others=further)


def check_further_camera(
    diagnosis: Diagnosis, own: Diagnosis, view: int, tree: FrameTree, first_frame: str, own_frame: str
) -> None:
    """Take over what was found of a camera by itself, and check its mount."""
    name = f"camera{view}"
    diagnosis.findings += [finding._replace(text=f"{name}: {finding.text}") for finding in own.findings]
    for parameter, value in own.parameters.items():
        if parameter in RIG_NAMES:
            diagnosis.parameters[f"rig.{name}.{parameter.removeprefix('topics.')}"] = value
    if diagnosis.parameters.get("sensor") == "mono" != own.parameters.get("sensor"):
        diagnosis.parameters["sensor"] = "auto"  # Since mono would hold for every camera.

    if not first_frame or not own_frame:
        return
    T_first_own = tree.lookup(first_frame, own_frame, 0, hold=True)
    if T_first_own is None or own_frame == first_frame:
        remedy = f"Give it a frame of its own on /tf_static, or set rig.{name}.mount"
        diagnosis.fault("rig", f"no transform places {name}, in '{own_frame}', against '{first_frame}'. {remedy}")
    else:
        place = f"{distance(T_first_own):.2f} m from '{first_frame}', and turned by {_turn_degrees(T_first_own):.0f}"
        diagnosis.found("rig", f"{name}, in '{own_frame}', is {place} degrees")


def _turn_degrees(T_a_b: Pose) -> float:
    """Between the optical axes."""
    return math.degrees(math.atan2(math.hypot(*T_a_b[:2, 2]), T_a_b[2, 2]))
