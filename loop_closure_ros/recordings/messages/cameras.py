"""Frames from one camera's messages, live or in a bag."""

from functools import partial
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import MILLIMETRES
from loop_closure_ros.recordings.files.side_files import given_calibration
from loop_closure_ros.recordings.frames import OPTICAL_FRAME, Source, make_frame, size_of
from loop_closure_ros.recordings.messages.images import depth_from_message, grey_from_message
from loop_closure_ros.recordings.messages.reading import calibration_from_info, frame_of, stamp_of
from loop_closure_ros.recordings.messages.topics import Topics, names_rectified, without_transport, words
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.rig import Calibration, ImageSizeNeeded, Size
from loop_closure_ros.records.inputs import Frame
from loop_closure_ros.warning_log import WarningLog


class CameraMessages:
    """Keeps the latest good calibration. Files named in `options` overrule CameraInfo messages."""

    def __init__(
        self,
        topics: Topics,
        warnings: WarningLog,
        options: RecordingOptions | None = None,
        image_size: Size | None = None,
    ) -> None:
        options = options or RecordingOptions()
        self._topics = topics
        self._warnings = warnings
        self._rectified = names_rectified(topics.image) if options.rectified is None else options.rectified
        self._is_left = "left" not in words(topics.right) or "left" in words(topics.image)
        self._infos = {False: Calibration(), True: Calibration()}  # By whether it is the right camera's.
        self._info_frames = {False: "", True: ""}
        self._read_files = partial(
            given_calibration, options, rectified=self._rectified, topic=without_transport(topics.image)
        )
        self._files = Calibration(depth_scale=options.depth_scale)
        self._files_need_size = False  # A node learns it from the first image.
        try:
            self._files = self._read_files(image_size)
        except ImageSizeNeeded:
            self._files_need_size = True

    @property
    def calibration(self) -> Calibration:
        return self._files.over(self._infos[False].with_right(self._infos[True], self._is_left))

    def add_info(self, message: Any, right: bool = False) -> None:
        try:
            self._infos[right] = calibration_from_info(message, self._rectified)
            self._info_frames[right] = frame_of(message)
        except InputError as error:
            if not (self._files.right_camera if right else self._files.camera):
                topic = self._topics.right_camera_info if right else self._topics.camera_info
                self._warnings.report("bad calibration", f"{topic} is refused: {error}")

    def frame(self, image: Any, depth: Any = None, right: Any = None) -> Frame:
        """Nothing is decoded or checked until the frame is loaded."""
        source = Source(self._topics.image, partial(grey_from_message, image))
        if self._files_need_size:
            self._read_files_for(source)
        calibration = self.calibration
        optical_frame = self.optical_frame(image)
        depth_source = right_source = None
        right_frame = ""
        if depth is not None:
            if frame_of(depth) not in ("", optical_frame):
                self._warnings.report(
                    "depth in another frame",
                    f"{self._topics.depth} is in the frame '{frame_of(depth)}' and {self._topics.image} in "
                    f"'{optical_frame}'; depth must be registered to the camera, pixel for pixel",
                )
            read = partial(depth_from_message, depth, calibration.depth_scale or MILLIMETRES)
            depth_source = Source(self._topics.depth, read)
        if right is not None:
            right_source = Source(self._topics.right, partial(grey_from_message, right))
            right_frame = frame_of(right) or self._info_frames[True]
        return make_frame(
            stamp_of(image), calibration, self._warnings, source, depth_source, right_source, optical_frame, right_frame
        )

    def optical_frame(self, image: Any) -> str:
        return frame_of(image) or self._info_frames[False] or OPTICAL_FRAME

    def _read_files_for(self, image: Source) -> None:
        size = size_of(image)
        if size is None:
            return
        self._files_need_size = False
        try:
            self._files = self._read_files(size)
        except InputError as error:
            self._warnings.report("bad calibration", str(error))
