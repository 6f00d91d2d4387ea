"""Which topics of a survey make up one camera and its odometry."""

import re
from collections.abc import Callable, Collection, Sequence

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.messages.images import encoding_of
from loop_closure_ros.recordings.messages.reading import frame_of
from loop_closure_ros.recordings.messages.survey import Kind, Topic
from loop_closure_ros.recordings.messages.topics import TF, Topics, without_transport, words
from loop_closure_ros.recordings.options import NONE, RecordingOptions, flag
from loop_closure_ros.records.inputs import frame_name

Settle = Callable[[str, list[str]], str]  # Picks among the names that an option could take.

RIGHT_NAMES = (
    (r"(?<![a-z])left(?![a-z])", "right"),
    (r"(?<=cam)0(?!\d)", "1"),
    (r"(?<=infra)1(?!\d)", "2"),
    (r"(?<=fisheye)1(?!\d)", "2"),
    (r"/([^/]+)$", r"/right/\1"),
)
VIDEO_WORTH = 0.5  # Of a message in another form of the same stream: video is lossy, and needs a decoder.
NOT_CAMERAS = {"disparity", "confidence"}
NOT_ODOMETRY = {"goal", "initialpose", "amcl", "setpoint", "target", "truth", "groundtruth", "gt"}


def refuse(option: str, names: list[str]) -> str:
    choice = "one, or each camera of a rig," if option == "image_topic" else "one"
    raise InputError(f"several topics fit; choose {choice} with {flag(option)}: {', '.join(names)}")


class Discovery:
    """An option that names a topic is obeyed. Otherwise the one topic that fits is taken, and `settle` breaks ties."""

    def __init__(
        self, survey: Sequence[Topic], options: RecordingOptions, settle: Settle = refuse, taken: Collection[str] = ()
    ) -> None:
        self.published = {topic.name: topic for topic in sorted(survey, key=lambda topic: topic.name) if topic.count}
        self._options = options
        self._settle = settle
        self._taken = set(map(without_transport, taken))  # The images of a rig's other cameras.

    def topics(self, sensor: str = "auto", odometry: str | None = None) -> Topics:
        """With an empty `image` if there is no camera. `odometry` is given if it has been chosen already."""
        image = self._choose("image_topic", self.lefts(), Kind.IMAGE)
        camera_info = depth = right = right_camera_info = ""
        if image:
            camera_info = self._info("camera_info_topic", image, len(self.cameras()) == 1, self._options.camera)
            if sensor == "rgbd" or (sensor == "auto" and self._options.right_topic in (None, NONE)):
                depth = self._choose("depth_topic", self.registered_to(image), Kind.IMAGE)
            if sensor in ("auto", "stereo") and not depth:
                partners = [topic for topic in self._free_cameras() if topic.name == self._right_of(image)]
                right = self._choose("right_topic", partners, Kind.IMAGE)
        if image and image in (depth, right):
            raise InputError(f"{image} cannot be both the camera and its {'depth' if depth else 'right image'}")
        if right:
            right_camera_info = self._info("right_camera_info_topic", right, False, self._options.camera, camera_info)
        if odometry is None:
            odometry = "" if self._options.odometry else self._odometry()
        return Topics(image, camera_info, depth, right, right_camera_info, odometry)

    def named_image(self) -> str:
        """The image topic that an option or a parameter names, if there is one."""
        return self._choose("image_topic", [], Kind.IMAGE)

    def lefts(self) -> list[Topic]:
        """The cameras that are not the right one of a pair."""
        rights = {self._options.right_topic, *(self._right_of(topic.name) for topic in self.cameras())}
        return [topic for topic in self._free_cameras() if topic.name not in rights]

    def of_kind(self, *kinds: Kind) -> list[Topic]:
        return [topic for topic in self.published.values() if topic.kind in kinds]

    def cameras(self) -> list[Topic]:
        return [topic for topic in self._images() if not self._is_depth(topic)]

    def depths(self) -> list[Topic]:
        return [topic for topic in self._images() if self._is_depth(topic)]

    def registered_to(self, image: str) -> list[Topic]:
        """Depth in another frame is seen from another place."""
        frames = _frames(self.published[image])
        return [topic for topic in self.depths() if _frames(topic) & frames]

    def transforms(self, image: str) -> list[Topic]:
        """The TF topics, without those of other robots' namespaces."""
        trees = [topic for topic in self.of_kind(Kind.TRANSFORMS) if topic.static or topic.name.endswith(TF)]
        return [topic for topic in trees if image.startswith(_namespace(topic.name) + "/")] or trees

    def _free_cameras(self) -> list[Topic]:
        return [topic for topic in self.cameras() if without_transport(topic.name) not in self._taken]

    def _choose(self, option: str, fitting: list[Topic], *kinds: Kind) -> str:
        wanted = getattr(self._options, option)
        possible = [topic.name for topic in self.of_kind(*kinds)]
        if wanted is None:
            names = [topic.name for topic in fitting]
            preferred = _named(self._options.preferred.get(option, ""), possible)
            if preferred:
                return preferred
            if len(names) > 1:
                return self._settle(option, names)
            return names[0] if names else ""
        if wanted == NONE:
            return ""
        name = _named(wanted, possible)
        if name:
            return name
        raise InputError(
            f"{flag(option)} {wanted}: no {kinds[0].value} message is on that topic; "
            + (f"choose from {', '.join(possible)}" if possible else "no topic has any")
        )

    def _images(self) -> list[Topic]:
        """Each stream once: of its raw and compressed forms, the fullest, or else the least altered."""
        streams: dict[str, Topic] = {}
        for topic in sorted(self.of_kind(Kind.IMAGE), key=_preference):
            if not NOT_CAMERAS & set(words(topic.name)):
                streams.setdefault(without_transport(topic.name), topic)
        return [streams[name] for name in sorted(streams)]

    def _is_depth(self, topic: Topic) -> bool:
        encodings = {encoding_of(message) for message in topic.samples}
        if encodings & {"32fc1", "64fc1"} or topic.name.endswith("/compressedDepth"):
            return True
        if "depth" in words(topic.name):  # But Gazebo's colour images are /depth_camera/image_raw.
            return bool(encodings & {"16uc1", "mono16"}) or bool(re.search(r"/depth(_registered)?(/|$)", topic.name))
        return (
            "16uc1" in encodings
            and not {"ir", "infra", "thermal"} & set(words(topic.name))
            and any(encoding_of(message) != "16uc1" for other in self._images() for message in other.samples)
        )

    def _right_of(self, left: str) -> str | None:
        cameras = {without_transport(topic.name): topic.name for topic in self.cameras() if topic.name != left}
        names = (re.sub(pattern, right, without_transport(left)) for pattern, right in RIGHT_NAMES)
        return next((cameras[name] for name in names if name in cameras), None)

    def _info(self, option: str, image: str, only_camera: bool, file: object, taken: str = "") -> str:
        """The CameraInfo beside the image, or else in its frame, or else the only one there is."""
        infos = [topic for topic in self.of_kind(Kind.CAMERA_INFO) if topic.name != taken]
        stream = without_transport(image)
        for namespace in (stream, _namespace(stream)):
            beside = [topic for topic in infos if topic.name == f"{namespace}/camera_info"]
            if beside:
                return self._choose(option, beside, Kind.CAMERA_INFO)
        in_frame = [topic for topic in infos if _frames(topic) & _frames(self.published[image]) - {""}]
        only = infos if only_camera and len(infos) == 1 and not self.depths() else []
        return self._choose(option, [] if file else in_frame or only, Kind.CAMERA_INFO)

    def _odometry(self) -> str:
        """Odometry messages, or else TF, for which the name is empty, or else poses."""
        odometry, poses = (
            [topic for topic in self.of_kind(kind) if not NOT_ODOMETRY & set(words(topic.name))]
            for kind in (Kind.ODOMETRY, Kind.POSE)
        )
        moving = [topic for topic in self.of_kind(Kind.TRANSFORMS) if not topic.static]
        on_tf = any("odom" in words(frame) for frame in parents(moving).values())
        fitting = odometry if odometry or on_tf else poses
        name = self._choose("odometry_topic", fitting, Kind.ODOMETRY, Kind.POSE, Kind.TRANSFORMS)
        return "" if name in (topic.name for topic in moving) else name


def parents(trees: Sequence[Topic]) -> dict[str, str]:
    """Each frame's parent, as far as the samples of these TF topics show."""
    edges = (edge for tree in trees for message in tree.samples for edge in message.transforms)
    return {frame_name(edge.child_frame_id): frame_of(edge) for edge in edges}


def _preference(topic: Topic) -> tuple[float, int]:
    """Least for the best form of a stream."""
    worth = VIDEO_WORTH if topic.is_video else 1
    return -worth * topic.count, len(topic.name)


def _named(wanted: str, names: list[str]) -> str:
    """The leading slash and the transport may be left out."""
    spellings = ((name, spell(name)) for spell in (str, without_transport) for name in names)
    return next((name for name, spelling in spellings if spelling.strip("/") == wanted.strip("/")), "")


def _namespace(topic: str) -> str:
    return topic.rpartition("/")[0]


def _frames(topic: Topic) -> set[str]:
    return {frame_of(message) for message in topic.samples}
