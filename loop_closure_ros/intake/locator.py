"""Where the robot and its camera were when an image was taken."""

from dataclasses import dataclass, field, replace

import numpy as np

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.geometry.poses import IDENTITY, Pose, between, from_row
from loop_closure_ros.intake.frame_tree import FrameTree
from loop_closure_ros.intake.odometry import OdometryBuffer, Stretch
from loop_closure_ros.parameters.camera import MAX_CAMERAS
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.inputs import Odometry, Transform, frame_name
from loop_closure_ros.warning_log import WarningLog

MAX_METRES = 1e8  # Beyond any Earth-centred frame.
MAX_ROTATION_ERROR = 1e-3


@dataclass(frozen=True)
class Location:
    odom_frame: str
    body_frame: str
    T_body_camera: Pose = field(default_factory=lambda: np.eye(4))
    T_odom_body: Pose | None = None
    stretch: Stretch | None = None
    lack: str = ""  # Why there is no odometry, where some was to be expected.
    is_unmounted: bool = False  # It is placed by the name of a frame that another camera has too.


class Locator:
    """Joins odometry, from its own messages or from TF, to the camera through the frame tree."""

    def __init__(self, config: Config, warnings: WarningLog) -> None:
        self.tree = FrameTree()
        self._parameters = config.odometry
        self._warnings = warnings
        self._mounts = [_given_mount(config.of_camera(view).odometry.mount, view) for view in range(MAX_CAMERAS)]
        self._views: dict[str, int] = {}  # The first camera that was placed by each optical frame.
        self._first_camera: tuple[int, str] | None = None  # Its number and optical frame.
        self._buffers: dict[str | None, OdometryBuffer] = {}  # From TF by child frame, and from messages under None.

    def add_odometry(self, odometry: Odometry) -> None:
        if self._parameters.source in ("auto", "topic"):
            _check(odometry.T_odom_body, odometry.source)
            body = frame_name(odometry.body_frame or self._parameters.body_frame)
            self._buffer(None, replace(odometry, odom_frame=frame_name(odometry.odom_frame), body_frame=body))

    def add_transform(self, transform: Transform) -> None:
        parent = frame_name(transform.parent)
        child = frame_name(transform.child)
        source = f"the transform {parent} -> {child}"
        _check(transform.T_parent_child, source)
        self.tree.add(replace(transform, parent=parent, child=child))
        is_odometry = not transform.static and parent == frame_name(self._parameters.odom_frame)
        if is_odometry and (self._parameters.source == "tf" or self.expects_messages):
            self._buffer(child, Odometry(transform.stamp, transform.T_parent_child, parent, child, source))

    @property
    def expects_messages(self) -> bool:
        """Whether odometry messages, which are preferred to TF, may still turn up."""
        return self._parameters.source == "auto" and None not in self._buffers

    def newest(self, optical_frame: str) -> Odometry | None:
        buffer = self._chosen(optical_frame)
        return None if buffer is None else buffer.newest

    def newest_stretch(self, optical_frame: str) -> Stretch | None:
        buffer = self._chosen(optical_frame)
        return None if buffer is None else buffer.newest_stretch

    def locate(self, stamp: int | None, optical_frame: str, hold: bool, view: int = 0) -> Location:
        """Without a transform to the body, the camera itself is the body and has no odometry."""
        location = self._located(stamp, optical_frame, hold, view)
        if self._mounts[view] is None and self._views.setdefault(optical_frame, view) != view:
            return replace(location, is_unmounted=True)
        return location

    def advance(self, location: Location, stamp: int, optical_frame: str) -> None:
        """Let go of the odometry from before an image that has been dealt with."""
        if location.stretch and (buffer := self._chosen(optical_frame)):
            buffer.advance(location.stretch, stamp)

    def finish(self) -> None:
        for buffer in self._buffers.values():
            buffer.finish()

    def _located(self, stamp: int | None, optical_frame: str, hold: bool, view: int) -> Location:
        if stamp is None or (buffer := self._chosen(optical_frame)) is None:
            return self._on_first_camera(stamp, optical_frame, view)
        stretch, T_odom_body = buffer.at(stamp) or (None, None)
        names = stretch or buffer.newest
        body_frame = self._body_frame(names.odom_frame, names.body_frame, optical_frame)
        T_body_camera = self._mounts[view]
        if T_body_camera is None:
            T_body_camera = self.tree.lookup(body_frame, optical_frame, stamp, hold)
        if T_body_camera is None:
            lack = f"no transform joins the odometry's frame '{body_frame}' to the camera's '{optical_frame}'"
            return replace(self._on_first_camera(stamp, optical_frame, view), lack=lack)
        lack = "" if stretch else f"{buffer.newest.source} has no pose at the stamps of some images"
        return Location(names.odom_frame, body_frame, T_body_camera, T_odom_body, stretch, lack)

    def _on_first_camera(self, stamp: int | None, optical_frame: str, view: int) -> Location:
        """A rig without odometry has the camera that came first as its body."""
        self._first_camera = self._first_camera or (view, optical_frame)
        first_view, first_frame = self._first_camera
        T_first_camera = None
        if view != first_view:
            first, own = (
                IDENTITY if each == 0 and self._mounts[0] is None else self._mounts[each] for each in (first_view, view)
            )
            if first is not None and own is not None:
                T_first_camera = between(first, own)
            else:
                T_first_camera = self.tree.lookup(first_frame, optical_frame, stamp or 0, hold=True)
        if T_first_camera is None:
            return Location(self._parameters.odom_frame, optical_frame)
        return Location(self._parameters.odom_frame, first_frame, T_first_camera)

    def _body_frame(self, odom_frame: str, named: str, optical_frame: str) -> str:
        """Odometry that gives both its frames one name moves the child of that frame which carries the camera."""
        if named != odom_frame:
            return named
        ancestry = self.tree.ancestry(optical_frame)
        if odom_frame in ancestry[1:]:
            return ancestry[ancestry.index(odom_frame) - 1]
        return frame_name(self._parameters.body_frame)

    def _chosen(self, optical_frame: str) -> OdometryBuffer | None:
        """Failing the frame that carries the camera, any other serves to say which transform is missing."""
        keys = (None, *self.tree.ancestry(optical_frame), *self._buffers)
        return next((self._buffers[key] for key in keys if key in self._buffers), None)

    def _buffer(self, key: str | None, sample: Odometry) -> None:
        if key in self._buffers:
            self._buffers[key].add(sample)
        else:
            self._buffers[key] = OdometryBuffer(sample, self._warnings, self._parameters.metric)


def _given_mount(text: str, view: int) -> Pose | None:
    if not text:
        return None
    try:
        x, y, z, qx, qy, qz, qw = map(float, text.replace(",", " ").split())
        return from_row((x, y, z, qx, qy, qz, qw))
    except (ValueError, InputError) as error:
        name = f"rig.camera{view}.mount" if view else "odometry.mount"
        raise ParameterError(f"parameter {name} must be 'x y z qx qy qz qw', not {text!r}: {error}") from None


def _check(pose: Pose, source: str) -> None:
    if pose.shape != (4, 4) or not np.abs(pose).max() < MAX_METRES:
        raise InputError(f"{source} holds a pose that is not a finite 4 x 4 matrix within {MAX_METRES:g} m")
    if np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() > MAX_ROTATION_ERROR:
        raise InputError(f"{source} holds a pose whose rotation is none")
