"""Recordings that are ROS 1 or ROS 2 bags.

Only the storage files are read, so a bag that lost its metadata.yaml reads like any other.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.events import BagCamera, BagEvents
from loop_closure_ros.recordings.bags.storage import BagFile, open_bag_file
from loop_closure_ros.recordings.bags.storages.base import Channel
from loop_closure_ros.recordings.files.side_files import BODY_FRAME, OdometryFile
from loop_closure_ros.recordings.frames import Source, choose_sensor, size_of
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.discovery import Discovery, parents
from loop_closure_ros.recordings.messages.images import grey_from_message
from loop_closure_ros.recordings.messages.reading import transforms_from_message
from loop_closure_ros.recordings.messages.rig_discovery import FoundCamera, discover_rig
from loop_closure_ros.recordings.messages.survey import BAG_KINDS, Topic
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.recordings.messages.video import NO_DECODER, VideoDecoder
from loop_closure_ros.recordings.options import NONE, RecordingOptions
from loop_closure_ros.recordings.recording import Recording, Stream
from loop_closure_ros.records.inputs import Event, Transform, frame_name
from loop_closure_ros.warning_log import WarningLog

logger = logging.getLogger(__name__)

MAX_SURVEYED = 1000  # Messages of one channel. Video may start long before its first keyframe.


class Bag:
    """The files of one bag, and a survey of their topics."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files: list[Path] = []
        self._damaged: set[Path] = set()
        self._topics: dict[str, Topic] = {}
        faults = []
        for path in files:
            try:
                with open_bag_file(path) as file:
                    self._survey(file)
                self._files.append(path)
            except InputError as error:
                faults.append(error)
        if not self._files:
            raise faults[0]
        for fault in faults:
            logger.warning("%s. The bag's other files are read", fault)

    @property
    def survey(self) -> list[Topic]:
        return list(self._topics.values())

    def messages(self, names: set[str]) -> Iterator[tuple[Topic, Any]]:
        """Those of the named topics, in order. An InputError stands for an unreadable message."""
        decoders: defaultdict[str, VideoDecoder] = defaultdict(VideoDecoder)
        for path in self._files:
            with open_bag_file(path) as file:
                channels = [each for each in file.channels if each.topic in names and self._belongs(each)]
                for channel, _, stored in file.messages(channels):
                    for message in decoders[channel.topic].decode(stored):
                        yield self._topics[channel.topic], message
                self._note_damage(file)
        for name, decoder in decoders.items():
            for picture in decoder.finish():
                yield self._topics[name], picture

    def _survey(self, file: BagFile) -> None:
        for channel in file.channels:
            if channel.type in BAG_KINDS:
                self._topics.setdefault(channel.topic, Topic(channel.topic, channel.type, channel.reliable))
            if self._belongs(channel):
                _sample(file, channel, self._topics[channel.topic])
        self._note_damage(file)

    def _belongs(self, channel: Channel) -> bool:
        return channel.topic in self._topics and BAG_KINDS.get(channel.type) is self._topics[channel.topic].kind

    def _note_damage(self, file: BagFile) -> None:
        if file.damaged and file.path not in self._damaged:
            self._damaged.add(file.path)
            logger.warning("%s is cut off or damaged; it is read up to that point", file.path)


def _sample(file: BagFile, channel: Channel, topic: Topic) -> None:
    """Give the topic the channel's first messages, and the count of all."""
    total = topic.count + channel.messages
    if not topic.is_sampled:
        for _, arrival, message in islice(file.messages([channel]), min(channel.messages, MAX_SURVEYED)):
            if not isinstance(message, InputError):
                topic.add(arrival, message)
            if topic.is_sampled:
                break
    topic.count = total


def open_bag(path: Path, files: Sequence[Path], options: RecordingOptions, sensor: str) -> Recording:
    bag = Bag(files)
    try:
        found = discover_rig(bag.survey, options, sensor)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    warnings = WarningLog(Counter())
    rig, cameras = zip(*(_checked(path, each, sensor, warnings) for each in found), strict=True)
    _, _, discovery, topics = rig[0]
    frames = discovery.published[topics.image].count
    trees = [tree for tree in discovery.transforms(topics.image) if tree.static or options.odometry_topic != NONE]
    edges = parents(trees)
    odometry = OdometryFile.open(options, cameras[0].calibration, frames, tf_frames={*edges, *edges.values()})
    names = {*(name for each in rig for name in vars(each.topics).values()), *(tree.name for tree in trees)}
    logger.info("Reading %s", ", ".join(sorted(names - {""})))
    static = _static_transforms(trees, warnings)
    for each, camera in zip(rig, cameras, strict=True):
        static += _mount(each, camera, in_rig=len(rig) > 1)

    def events() -> Iterator[Event]:
        yield from static
        readers = [
            BagCamera(topics, surveyed_camera(discovery, topics, own, warnings), warnings, view)
            for view, own, discovery, topics in rig
        ]
        yield from BagEvents(readers, warnings).convert(bag.messages(names))

    return Stream(frames, lambda: odometry.merge(events()) if odometry else events())


def _checked(path: Path, found: FoundCamera, sensor: str, warnings: WarningLog) -> tuple[FoundCamera, CameraMessages]:
    """With only those topics that its sensor needs."""
    view, options, discovery, topics = found
    if not topics.image:
        depths = ", ".join(topic.name for topic in discovery.depths())
        raise InputError(f"{path} has no camera image" + (f", only depth: {depths}" if depths else ""))
    if any(getattr(image, "fault", "") == NO_DECODER for image in discovery.published[topics.image].samples):
        raise InputError(f"{path}: {topics.image} is video. {NO_DECODER}")
    camera = surveyed_camera(discovery, topics, options, warnings)
    has_right = bool(topics.right and camera.calibration.right_camera)
    if choose_sensor("auto" if view else sensor, bool(topics.depth), has_right, path) != "stereo":
        topics = replace(topics, right="", right_camera_info="")
    return found._replace(topics=topics), camera


def surveyed_camera(
    discovery: Discovery, topics: Topics, options: RecordingOptions, warnings: WarningLog
) -> CameraMessages:
    """Starts from the first good calibration, which may have been sent after the first images."""
    images = discovery.published[topics.image].samples if options.camera else []
    sizes = (size_of(Source(topics.image, partial(grey_from_message, image))) for image in images)
    camera = CameraMessages(topics, warnings, options, next(filter(None, sizes), None))
    for name, right in ((topics.camera_info, False), (topics.right_camera_info, True)):
        for message in reversed(discovery.published[name].samples if name else []):
            camera.add_info(message, right)
    return camera


def _static_transforms(trees: list[Topic], warnings: WarningLog) -> list[Transform]:
    """Each edge as it was first sent, since a recorder may get them after the first images."""
    messages = [message for tree in trees if tree.static for message in reversed(tree.samples)]
    edges = (edge for message in messages for edge in transforms_from_message(message, True, warnings))
    return list({edge.child: edge for edge in edges}.values())


def _mount(found: FoundCamera, camera: CameraMessages, in_rig: bool) -> list[Transform]:
    """A calibration file's camera-to-body transform serves where TF does not place the camera."""
    _, options, discovery, topics = found
    T_body_camera = camera.calibration.T_body_camera
    images = discovery.published[topics.image].samples
    odometry = discovery.published[topics.odometry].samples if topics.odometry else []
    if T_body_camera is None or not images or not (odometry or in_rig):
        return []
    body = frame_name(getattr(odometry[0], "child_frame_id", "") if odometry else options.body_frame or BODY_FRAME)
    optical = camera.optical_frame(images[0])
    if body in ("", optical) or optical in parents(discovery.transforms(topics.image)):
        return []
    logger.warning("TF does not place '%s', so '%s' is taken to be the calibration file's body frame", optical, body)
    return [Transform(0, body, optical, T_body_camera)]
