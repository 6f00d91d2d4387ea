"""What a user can say about a recording, and the command-line arguments that say it."""

import argparse
import math
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.parameters.camera import MAX_CAMERAS
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.live import TopicParameters

NONE = "none"  # As a topic: use none, although the bag has one.
OF_EACH_CAMERA = (  # Given several times, they go to the cameras of a rig in turn.
    "image_topic",
    "camera",
    "camera_info_topic",
    "depth_topic",
    "right_topic",
    "right_camera",
    "right_camera_info_topic",
)


def _option(text: str, **argument: Any) -> Any:
    return field(default=None, metadata={"help": text, **argument})


@dataclass(frozen=True)
class RecordingOptions:
    """Whatever is left at None is found in the recording."""

    camera: Path | str | None = _option("calibration file: ROS, Kalibr, OpenCV, VINS and others", metavar="FILE")
    right_camera: Path | str | None = _option("the right camera's calibration, if in a file of its own", metavar="FILE")
    odometry: Path | str | None = _option("trajectory file: TUM, KITTI, EuRoC or an exported topic", metavar="FILE")
    rectified: bool | None = _option(
        "the images are already rectified (default: if their topic's name says 'rect' or 'undistorted')",
        action=argparse.BooleanOptionalAction,
    )
    depth_scale: float | None = _option(
        "units per metre of 16-bit depth (default: 5000 in TUM folders, else 1000)", type=float, metavar="UNITS"
    )
    image_topic: str | None = _option(
        "the camera, or the left one of a stereo pair; repeat it for a rig", metavar="TOPIC"
    )
    camera_info_topic: str | None = _option(f"its calibration, or '{NONE}'", metavar="TOPIC")
    depth_topic: str | None = _option(f"depth registered to the camera, or '{NONE}'", metavar="TOPIC")
    right_topic: str | None = _option(f"the right camera, or '{NONE}'", metavar="TOPIC")
    right_camera_info_topic: str | None = _option("the right camera's calibration", metavar="TOPIC")
    odometry_topic: str | None = _option(f"Odometry, PoseStamped or TF messages, or '{NONE}'", metavar="TOPIC")
    body_frame: str | None = _option("the frame that the trajectory file moves (default: the camera)", metavar="FRAME")
    preferred: dict[str, str] = field(default_factory=dict)  # Topics by option, taken if the bag has them.
    others: dict[int, "RecordingOptions"] = field(default_factory=dict)  # A rig's further cameras, by number.

    def __post_init__(self) -> None:
        if self.depth_scale is not None and not 0 < self.depth_scale < math.inf:
            raise InputError(f"--depth-scale must be a positive number, not {self.depth_scale}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add every option. The command adds its own INPUT argument."""
    group = parser.add_argument_group("reading the recording")
    for option in _arguments():
        repeated = {"action": "append"} if option.name in OF_EACH_CAMERA else {}
        group.add_argument(flag(option.name), **{**option.metadata, **repeated})


def from_arguments(args: argparse.Namespace, config: Config | None = None) -> RecordingOptions:
    """With `config`, the topics, calibration file and depth scale that it gives the nodes serve the recording too."""
    views = (0,) if config is None else config.cameras
    if args.image_topic:
        views = tuple(range(len(args.image_topic)))
    if len(views) > MAX_CAMERAS:
        raise InputError(f"--image-topic is given {len(views)} times, but a rig has at most {MAX_CAMERAS} cameras")
    for name in OF_EACH_CAMERA:
        if len(getattr(args, name) or ()) > len(views):
            raise InputError(f"{flag(name)} is given more often than there are cameras; each takes an --image-topic")
    cameras = {view: _of_camera(args, position) for position, view in enumerate(views)}
    if config is not None:
        cameras = {view: _with_parameters(options, config.of_camera(view)) for view, options in cameras.items()}
    return replace(cameras.pop(0), others=cameras)


def _of_camera(args: argparse.Namespace, position: int) -> RecordingOptions:
    given = {option.name: getattr(args, option.name) for option in _arguments()}
    for name in OF_EACH_CAMERA:
        values = given[name] or ()
        given[name] = values[position] if position < len(values) else None
    return RecordingOptions(**given)


def _with_parameters(options: RecordingOptions, config: Config) -> RecordingOptions:
    changed = vars(config.topics).items() - vars(TopicParameters()).items()
    preferred = {f"{name.removesuffix('_image')}_topic": topic for name, topic in changed if topic}
    camera = options.camera or config.calibration or None
    depth_scale = options.depth_scale or config.topics.depth_scale or None
    return replace(options, camera=camera, depth_scale=depth_scale, preferred=preferred)


def _arguments() -> list[Field[Any]]:
    return [option for option in fields(RecordingOptions) if option.metadata]


def flag(name: str) -> str:
    """The command line's spelling of an option."""
    return "--" + name.replace("_", "-")
