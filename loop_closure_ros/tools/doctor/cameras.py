"""Checks the images, their calibration, and the depth or right image, by reading the samples as a run would."""

from collections import Counter
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import distance
from loop_closure_ros.intake.frame_tree import FrameTree
from loop_closure_ros.intake.working_size import fitted_camera, fitted_depth, to_working_size
from loop_closure_ros.recordings.bags.reading import surveyed_camera
from loop_closure_ros.recordings.messages.discovery import Discovery
from loop_closure_ros.recordings.messages.images import is_compressed
from loop_closure_ros.recordings.messages.reading import frame_of
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.rig import MIN_BASELINE_METRES
from loop_closure_ros.records.inputs import Frame, Pixels
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.warning_log import WarningLog


def list_images(diagnosis: Diagnosis, discovery: Discovery) -> None:
    for subject, topics in (("camera", discovery.cameras()), ("depth", discovery.depths())):
        for topic in topics:
            diagnosis.found(subject, f"{topic.name} ({topic.count}){_description(topic)}")


def check_cameras(
    diagnosis: Diagnosis, discovery: Discovery, topics: Topics, options: RecordingOptions, tree: FrameTree
) -> str:
    """Returns the optical frame, or nothing if no image could be read."""
    warnings = WarningLog(Counter())
    camera = surveyed_camera(discovery, topics, options, warnings)
    diagnosis.parameters["sensor"] = "mono"
    optical_frame = ""
    try:
        images = discovery.published[topics.image].samples
        if not images:
            raise InputError(f"no message on {topics.image} can be read")
        frame = camera.frame(images[-1], _last(discovery, topics.depth), _last(discovery, topics.right))
        pixels = frame.load()
        optical_frame = frame.optical_frame
        to_working_size(pixels.image)
        if _check_calibration(diagnosis, topics, options, frame, pixels):
            _check_depth(diagnosis, discovery, topics, pixels)
            _check_stereo(diagnosis, topics, frame, pixels, tree)
    except InputError as error:
        diagnosis.fault("camera", str(error))
    for message in warnings.current():
        diagnosis.fault("camera", message)
    return optical_frame


def _check_calibration(
    diagnosis: Diagnosis, topics: Topics, options: RecordingOptions, frame: Frame, pixels: Pixels
) -> bool:
    if topics.camera_info:
        diagnosis.parameters["topics.camera_info"] = topics.camera_info
    camera = frame.camera
    if camera is None:
        diagnosis.note("calibration", "missing, so loops carry no pose. Publish CameraInfo, or give --camera FILE")
        return False
    diagnosis.found(
        "calibration",
        f"{options.camera or topics.camera_info}: {camera.model}, {camera.width} x {camera.height}, "
        f"focal length {camera.focal:.0f} pixels",
    )
    fitted_camera(camera, pixels.image, pixels.image)
    return True


def _check_depth(diagnosis: Diagnosis, discovery: Discovery, topics: Topics, pixels: Pixels) -> None:
    if pixels.depth is not None:
        known = (fitted_depth(pixels.depth, pixels.image, pixels.image) > 0).mean()
        diagnosis.found("depth", f"{topics.depth} is used; {known:.0%} of its pixels hold a range")
        diagnosis.parameters |= {"sensor": "rgbd", "topics.depth": topics.depth}
    elif discovery.depths() and not topics.depth and not topics.right:
        diagnosis.note(
            "depth", "none is in the camera's frame, so none is used. Have the driver align it to the camera"
        )


def _check_stereo(diagnosis: Diagnosis, topics: Topics, frame: Frame, pixels: Pixels, tree: FrameTree) -> None:
    if pixels.right is None:
        return
    if frame.right_camera is None:
        raise InputError(f"{topics.right} has no calibration, so one camera is used")
    T_camera_right = frame.T_camera_right
    if T_camera_right is None:
        T_camera_right = tree.lookup(frame.optical_frame, frame.right_frame, frame.stamp, hold=True)
    if T_camera_right is None or distance(T_camera_right) < MIN_BASELINE_METRES:
        raise InputError(f"neither the calibration nor TF gives the baseline to {topics.right}, so one camera is used")
    diagnosis.found("stereo", f"{topics.right} is the right camera, {distance(T_camera_right):.3f} m from the left")
    diagnosis.parameters |= {"sensor": "stereo", "topics.right_image": topics.right}
    if topics.right_camera_info:
        diagnosis.parameters["topics.right_camera_info"] = topics.right_camera_info


def _last(discovery: Discovery, name: str) -> Any:
    return next(reversed(discovery.published[name].samples), None) if name else None


def _description(topic: Topic) -> str:
    if not topic.samples:
        return ""
    image = topic.samples[-1]
    form = image.format.strip() if is_compressed(image) else f"{image.encoding}, {image.width} x {image.height}"
    return f": {form}, in '{frame_of(image)}'"
