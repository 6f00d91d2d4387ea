"""The calibration and trajectory files that go with a recording."""

import logging
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.recordings.calibration import read_calibration
from loop_closure_ros.recordings.files.trajectories import Trajectory, read_odometry, seconds_text
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.rig import Calibration, Size
from loop_closure_ros.records.inputs import NANOSECONDS, Event, Frame, Odometry, Transform, frame_name

logger = logging.getLogger(__name__)

SIDE_FILES = {"camera": "camera.yaml", "odometry": "odometry.txt"}
BODY_FRAME = "body"
ROUNDING = 100_000  # Nanoseconds. A row this close to a frame has that frame's stamp, printed with fewer digits.
MAX_LATE_START = 60 * NANOSECONDS  # Visual odometry may need a while after the first image.


def with_side_files(options: RecordingOptions, folder: Path) -> RecordingOptions:
    """Fill in the files that lie in the recording's folder."""
    found = {name: folder / file for name, file in SIDE_FILES.items() if (folder / file).is_file()}
    odometry = None if options.odometry_topic else found.get("odometry")
    camera = None if options.camera_info_topic else found.get("camera")
    return replace(options, camera=options.camera or camera, odometry=options.odometry or odometry)


def given_calibration(options: RecordingOptions, size: Size | None, rectified: bool, topic: str = "") -> Calibration:
    """What `options` and the files that they name say about the cameras."""
    given = read_calibration(options.camera, size, rectified, topic) if options.camera else Calibration()
    if options.right_camera:
        if not options.camera:
            raise InputError("--right-camera needs --camera, the left camera's file")
        given = given.with_right(read_calibration(options.right_camera, size, rectified))
    return replace(given, depth_scale=options.depth_scale or given.depth_scale)


@dataclass(frozen=True)
class OdometryFile:
    """Odometry from a trajectory file. It moves the body of the calibration, a frame of TF, or else the camera."""

    source: str
    trajectory: Trajectory
    body_frame: str | None
    T_body_camera: Pose | None
    named_frame: str  # The child frame of an exported topic.

    @classmethod
    def open(
        cls, options: RecordingOptions, calibration: Calibration, frames: int, tf_frames: Collection[str] = ()
    ) -> "OdometryFile | None":
        if not options.odometry:
            return None
        trajectory, child_frame = read_odometry(Path(options.odometry))
        if trajectory.stamps is None and len(trajectory.poses) != frames:
            raise InputError(
                f"{options.odometry} has no time stamps, so it needs one row for each of the {frames} images, "
                f"but it has {len(trajectory.poses)}"
            )
        named_frame = frame_name(child_frame)
        body_frame = options.body_frame
        if calibration.T_body_camera is not None:
            logger.info("%s is taken to move the body frame of the calibration, not the camera", options.odometry)
        elif not body_frame and named_frame in tf_frames:
            body_frame = named_frame
        return cls(str(options.odometry), trajectory, body_frame, calibration.T_body_camera, named_frame)

    def merge(self, events: Iterable[Event]) -> Iterator[Event]:
        """Put before each frame the rows that reach up to its stamp."""
        stamps, poses = self.trajectory
        body = ""
        row = 0
        previous_stamps: dict[int, int] = {}  # By camera.
        for event in events:
            if isinstance(event, Frame) and (event.view == event.rig[0] or (body and stamps is not None)):
                if not body:
                    self._check_clock(event.stamp)
                    body = self._moving_frame(event.optical_frame)
                    if self.T_body_camera is not None:
                        yield Transform(event.stamp, body, event.optical_frame, self.T_body_camera)
                if stamps is None:
                    yield Odometry(event.stamp, poses[row], body_frame=body, source=self.source)
                    row += 1
                else:
                    end = min(len(stamps), bisect_left(stamps, event.stamp - ROUNDING) + 1)
                    start = max(0, end - 2) if event.stamp < previous_stamps.get(event.view, 0) else row
                    for index in range(start, end):
                        stamp = event.stamp if abs(stamps[index] - event.stamp) <= ROUNDING else stamps[index]
                        yield Odometry(stamp, poses[index], body_frame=body, source=self.source)
                    row = max(start, end)
                    previous_stamps[event.view] = event.stamp
            yield event

    def _moving_frame(self, optical_frame: str) -> str:
        if self.body_frame:
            return self.body_frame
        if self.T_body_camera is not None:
            return BODY_FRAME
        if self.named_frame not in ("", optical_frame):
            logger.warning(
                "%s holds poses of '%s', which neither TF nor the calibration joins to the camera, so they are taken "
                "as those of the camera's optical frame. If they are not, add T_BS to the calibration file",
                self.source,
                self.named_frame,
            )
        return optical_frame

    def _check_clock(self, first_image: int) -> None:
        stamps = self.trajectory.stamps
        if stamps and not stamps[0] - MAX_LATE_START <= first_image <= stamps[-1] + ROUNDING:
            logger.warning(
                "the stamps of %s run from %s to %s s, but the images start at %s s; put both on one clock",
                self.source,
                *map(seconds_text, (stamps[0], stamps[-1], first_image)),
            )
