"""Runs every check on the topics that would be read."""

from collections.abc import Sequence
from pathlib import Path

from loop_closure_ros.intake.frame_tree import FrameTree
from loop_closure_ros.recordings.messages.discovery import Discovery
from loop_closure_ros.recordings.messages.rig_discovery import FoundCamera, discover_rig
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.recordings.options import RecordingOptions, flag
from loop_closure_ros.tools.doctor.cameras import check_cameras, list_images
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.tools.doctor.motion import check_motion, sampled_tree
from loop_closure_ros.tools.doctor.rig import check_further_camera, with_found_rig
from loop_closure_ros.tools.doctor.transport import check_transport


def diagnose(survey: Sequence[Topic], options: RecordingOptions, live: bool) -> Diagnosis:
    diagnosis = Diagnosis()

    def take_first(option: str, names: list[str]) -> str:
        diagnosis.fault("choice", f"{', '.join(names)} all fit. The first is used; choose with {flag(option)}")
        return names[0]

    list_images(diagnosis, Discovery(survey, options))
    first, *others = rig = discover_rig(survey, with_found_rig(diagnosis, survey, options), settle=take_first)
    _, options, discovery, topics = first
    trees = discovery.transforms(topics.image)
    tree = sampled_tree(diagnosis, trees)
    optical_frame = _check_camera(diagnosis, first, tree)
    if options.depth_scale:
        diagnosis.parameters["topics.depth_scale"] = options.depth_scale
    check_motion(diagnosis, discovery, topics, options, tree, optical_frame)
    for camera in others:
        own = Diagnosis()
        own_frame = _check_camera(own, camera, tree)
        check_further_camera(diagnosis, own, camera.view, tree, optical_frame, own_frame)
    names = {name for camera in rig for name in vars(camera.topics).values()}
    used = [topic for topic in survey if topic.name in names] + trees
    check_transport(diagnosis, survey, used, topics, live)
    return diagnosis


def _check_camera(diagnosis: Diagnosis, camera: FoundCamera, tree: FrameTree) -> str:
    """Returns the optical frame, or nothing if no image could be read."""
    _, options, discovery, topics = camera
    optical_frame = ""
    if topics.image:
        diagnosis.parameters["topics.image"] = topics.image
        optical_frame = check_cameras(diagnosis, discovery, topics, options, tree)
    else:
        diagnosis.fault("camera", "there is no camera image")
    if options.camera:
        diagnosis.parameters["calibration"] = str(Path(options.camera).resolve())
    return optical_frame
