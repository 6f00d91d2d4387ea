"""Messages from events, for bags and for playing a recording to the nodes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose, to_row
from loop_closure_ros.parameters.camera import MAX_CAMERAS
from loop_closure_ros.recordings.messages.topics import TF, TF_STATIC, Topics
from loop_closure_ros.records.inputs import NANOSECONDS, Event, Frame, Odometry, Pixels, Transform
from loop_closure_ros.warning_log import WarningLog

Make = Callable[..., Any]  # make("std_msgs/msg/Header", **fields). Arrays are passed as numpy arrays.

TOPICS = Topics()
RIG_TOPICS = [Topics.of_camera(view) for view in range(MAX_CAMERAS)]
TYPES = {
    **{name: "sensor_msgs/msg/Image" for own in RIG_TOPICS for name in (own.image, own.depth, own.right)},
    **{name: "sensor_msgs/msg/CameraInfo" for own in RIG_TOPICS for name in (own.camera_info, own.right_camera_info)},
    TOPICS.odometry: "nav_msgs/msg/Odometry",
    **dict.fromkeys([TF, TF_STATIC], "tf2_msgs/msg/TFMessage"),
}
PLUMB_BOB_COEFFICIENTS = 5


class Outgoing(NamedTuple):
    topic: str
    type: str
    stamp: int
    message: Any


def to_messages(events: Iterable[Event], make: Make) -> Iterator[Outgoing]:
    """A frame's image comes after its calibration, depth and right image. A bad frame becomes an empty image."""
    writer = _Writer(make)
    for event in events:
        for topic, message in writer.convert(event):
            yield Outgoing(topic, TYPES[topic], event.stamp, message)


class _Writer:
    def __init__(self, make: Make) -> None:
        self._make = make
        self._static: dict[str, Transform] = {}
        self._warnings = WarningLog(Counter())

    def convert(self, event: Event) -> Iterator[tuple[str, Any]]:
        if isinstance(event, Frame):
            yield from self._frame(event)
        elif isinstance(event, Odometry):
            yield TOPICS.odometry, self._odometry(event)
        elif event.static:  # A late subscriber gets only the last message, so each holds every edge.
            self._static[event.child] = event
            yield TF_STATIC, self._transforms(self._static.values())
        else:
            yield TF, self._transforms([event])

    def _frame(self, frame: Frame) -> Iterator[tuple[str, Any]]:
        try:
            pixels = frame.load()
        except InputError as error:
            self._warnings.report("bad image", str(error))
            pixels = Pixels(np.zeros((0, 0), np.uint8))
        topics = RIG_TOPICS[frame.view]
        header = self._header(frame.stamp, frame.optical_frame)
        if frame.camera:
            yield topics.camera_info, self._info(header, frame.camera)
        if pixels.depth is not None:
            yield topics.depth, self._image(header, pixels.depth.astype("<f4"), "32FC1")
        if pixels.right is not None and frame.right_camera:
            name = frame.right_frame
            if name in ("", frame.optical_frame):
                name = f"right_camera{frame.view or ''}"
            known = self._static.get(name)
            if frame.T_camera_right is not None and not (
                known and np.allclose(known.T_parent_child, frame.T_camera_right)
            ):
                yield from self.convert(Transform(frame.stamp, frame.optical_frame, name, frame.T_camera_right))
            right_header = self._header(frame.stamp, name)
            yield topics.right_camera_info, self._info(right_header, frame.right_camera)
            yield topics.right, self._image(right_header, pixels.right, "mono8")
        yield topics.image, self._image(header, pixels.image, "mono8")

    def _header(self, stamp: int, frame: str) -> Any:
        sec, nanosec = divmod(int(stamp), NANOSECONDS)
        time = self._make("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
        return self._make("std_msgs/msg/Header", stamp=time, frame_id=frame)

    def _image(self, header: Any, image: Array, encoding: str) -> Any:
        height, width = image.shape
        layout = {"height": height, "width": width, "step": width * image.itemsize, "is_bigendian": 0}
        data = image.ravel().view(np.uint8)
        return self._make(TYPES[TOPICS.image], header=header, encoding=encoding, data=data, **layout)

    def _info(self, header: Any, camera: Camera) -> Any:
        model = camera.model
        distortion = camera.distortion
        if model == "pinhole":
            model = "plumb_bob"
            distortion = (0.0,) * PLUMB_BOB_COEFFICIENTS
        whole = dict.fromkeys(["x_offset", "y_offset", "height", "width"], 0)
        return self._make(
            TYPES[TOPICS.camera_info],
            header=header,
            height=camera.height,
            width=camera.width,
            distortion_model=model,
            d=np.array(distortion, dtype=float),
            k=camera.matrix.ravel(),
            r=np.eye(3).ravel(),
            p=(camera.matrix @ np.eye(3, 4)).ravel(),
            binning_x=0,
            binning_y=0,
            roi=self._make("sensor_msgs/msg/RegionOfInterest", **whole, do_rectify=False),
        )

    def _odometry(self, odometry: Odometry) -> Any:
        position, orientation = self._parts(odometry.T_odom_body, "Point")
        pose = self._geometry("Pose", position=position, orientation=orientation)
        still = self._geometry("Vector3", x=0.0, y=0.0, z=0.0)
        twist = self._geometry("Twist", linear=still, angular=still)
        return self._make(
            TYPES[TOPICS.odometry],
            header=self._header(odometry.stamp, odometry.odom_frame),
            child_frame_id=odometry.body_frame,
            pose=self._geometry("PoseWithCovariance", pose=pose, covariance=np.zeros(36)),
            twist=self._geometry("TwistWithCovariance", twist=twist, covariance=np.zeros(36)),
        )

    def _transforms(self, edges: Iterable[Transform]) -> Any:
        stamped = []
        for edge in edges:
            translation, rotation = self._parts(edge.T_parent_child, "Vector3")
            transform = self._geometry("Transform", translation=translation, rotation=rotation)
            header = self._header(edge.stamp, edge.parent)
            stamped.append(
                self._geometry("TransformStamped", header=header, child_frame_id=edge.child, transform=transform)
            )
        return self._make(TYPES[TF], transforms=stamped)

    def _parts(self, pose: Pose, vector: str) -> tuple[Any, Any]:
        x, y, z, qx, qy, qz, qw = to_row(pose).tolist()
        return self._geometry(vector, x=x, y=y, z=z), self._geometry("Quaternion", x=qx, y=qy, z=qz, w=qw)

    def _geometry(self, name: str, **fields: Any) -> Any:
        return self._make(f"geometry_msgs/msg/{name}", **fields)
