"""Runs every check on the topics that would be read."""

from collections.abc import Sequence
from pathlib import Path

from loop_closure_ros.recordings.messages.discovery import Discovery
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.recordings.options import RecordingOptions, flag
from loop_closure_ros.tools.doctor.cameras import check_cameras, list_images
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.tools.doctor.motion import check_motion, sampled_tree
from loop_closure_ros.tools.doctor.transport import check_transport


def diagnose(survey: Sequence[Topic], options: RecordingOptions, live: bool) -> Diagnosis:
    diagnosis = Diagnosis()

    def take_first(option: str, names: list[str]) -> str:
        diagnosis.fault("choice", f"{', '.join(names)} all fit. The first is used; choose with {flag(option)}")
        return names[0]

    discovery = Discovery(survey, options, take_first)
    list_images(diagnosis, discovery)
    topics = discovery.topics()
    trees = discovery.transforms(topics.image)
    tree = sampled_tree(diagnosis, trees)
    optical_frame = ""
    if topics.image:
        diagnosis.parameters["topics.image"] = topics.image
        optical_frame = check_cameras(diagnosis, discovery, topics, options, tree)
    else:
        diagnosis.fault("camera", "there is no camera image")
    if options.camera:
        diagnosis.parameters["calibration"] = str(Path(options.camera).resolve())
    if options.depth_scale:
        diagnosis.parameters["topics.depth_scale"] = options.depth_scale
    check_motion(diagnosis, discovery, topics, options, tree, optical_frame)
    used = [topic for topic in survey if topic.name in vars(topics).values()] + trees
    check_transport(diagnosis, survey, used, topics, live)
    return diagnosis
