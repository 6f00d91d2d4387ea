"""Checks the odometry, and the frames that join it to the camera."""

from collections import Counter
from collections.abc import Sequence

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import distance
from loop_closure_ros.intake.frame_tree import FrameTree
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.recordings.messages.discovery import Discovery, parents
from loop_closure_ros.recordings.messages.reading import odometry_from_message, transforms_from_message
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.recordings.messages.topics import Topics, words
from loop_closure_ros.recordings.options import NONE, RecordingOptions
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.tools.doctor.map_frame import check_map_frame
from loop_closure_ros.warning_log import WarningLog

UPRIGHT = 0.95  # Cosine between the camera frame's z and the body's, above which the frame is unlikely to be optical.


def sampled_tree(diagnosis: Diagnosis, trees: Sequence[Topic]) -> FrameTree:
    """Every edge as last sampled, held still."""
    tree = FrameTree()
    warnings = WarningLog(Counter())
    for message in (message for topic in trees for message in topic.samples):
        for edge in transforms_from_message(message, True, warnings):
            try:
                tree.add(edge)
            except InputError as error:
                warnings.report("cycle", str(error))
    if trees:
        diagnosis.found("frames", f"{len(parents(trees))} transforms on {', '.join(topic.name for topic in trees)}")
    for fault in warnings.current():
        diagnosis.fault("frames", fault)
    return tree


def check_motion(
    diagnosis: Diagnosis,
    discovery: Discovery,
    topics: Topics,
    options: RecordingOptions,
    tree: FrameTree,
    optical_frame: str,
) -> None:
    if options.odometry:
        diagnosis.note("odometry", f"{options.odometry} serves `run` and `play`; the nodes need a topic or TF")
        return
    trees = discovery.transforms(topics.image)
    if topics.odometry:
        body = _from_topic(diagnosis, discovery.published[topics.odometry], trees)
    elif options.odometry_topic == NONE:
        diagnosis.parameters["odometry.source"] = "none"
        return
    else:
        body = _from_tf(diagnosis, trees, tree, optical_frame)
    if body and optical_frame:
        _check_mount(diagnosis, tree, body, optical_frame)


def _from_topic(diagnosis: Diagnosis, topic: Topic, trees: Sequence[Topic]) -> str:
    diagnosis.parameters["topics.odometry"] = topic.name
    try:
        if not topic.samples:
            raise InputError("no message can be read")
        odometry = odometry_from_message(topic.samples[-1])
    except InputError as error:
        diagnosis.fault("odometry", f"{topic.name}: {error}")
        return ""
    body = odometry.body_frame or OdometryParameters().body_frame
    diagnosis.found("odometry", f"{topic.name}: {topic.count} poses of '{body}' in '{odometry.odom_frame}'")
    if not odometry.body_frame:
        diagnosis.note(
            "odometry", f"its messages name no moving frame; if that is not '{body}', set odometry.body_frame"
        )
        diagnosis.parameters["odometry.body_frame"] = body
    check_map_frame(diagnosis, trees, odometry.odom_frame)
    return body


def _from_tf(diagnosis: Diagnosis, trees: Sequence[Topic], tree: FrameTree, optical_frame: str) -> str:
    moving = parents([topic for topic in trees if not topic.static])
    above = [frame for frame in reversed(tree.ancestry(optical_frame)) if frame in moving]
    named = [frame for frame in (*above, *moving) if "odom" in words(moving[frame])]
    body = next(iter(named or above), "")
    if not body:
        diagnosis.note("odometry", "missing, so there is no corrected pose, and one camera gives loops no scale")
        return ""
    diagnosis.found("odometry", f"on TF, from '{moving[body]}' to '{body}'")
    diagnosis.parameters |= {"odometry.source": "tf", "odometry.odom_frame": moving[body]}
    check_map_frame(diagnosis, trees, moving[body])
    return body


def _check_mount(diagnosis: Diagnosis, tree: FrameTree, body: str, optical_frame: str) -> None:
    T_body_camera = tree.lookup(body, optical_frame, 0, hold=True)
    if T_body_camera is None:
        diagnosis.fault("frames", f"no transform joins '{body}' and '{optical_frame}'. Publish it on /tf_static")
    elif body != optical_frame:
        diagnosis.found("frames", f"'{optical_frame}' is {distance(T_body_camera):.2f} m from '{body}'")
        if T_body_camera[2, 2] > UPRIGHT and "optical" not in words(optical_frame) and "base" in words(body):
            diagnosis.fault(
                "frames",
                f"the z axis of '{optical_frame}' points up. Unless the camera faces the ceiling, its images need "
                "an optical frame: z ahead, x right, y down",
            )
