"""Recordings that are video files."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import check_size
from loop_closure_ros.recordings.files.side_files import OdometryFile, given_calibration
from loop_closure_ros.recordings.frames import Source, choose_sensor, make_frame
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.recording import Recording, Stream
from loop_closure_ros.records.inputs import NANOSECONDS, Event
from loop_closure_ros.warning_log import WarningLog

NOMINAL_RATE = 30.0  # For a file that states none.


def open_video(path: Path, options: RecordingOptions, sensor: str) -> Recording:
    choose_sensor(sensor, False, False, path)
    capture = _capture(path)
    size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    check_size(*size)
    rate = capture.get(cv2.CAP_PROP_FPS)
    period = round(NANOSECONDS / (rate if rate > 0 else NOMINAL_RATE))
    total = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    if options.odometry or total < 1:  # The header's count is an estimate, and rows must fit exactly.
        total = sum(1 for _ in iter(capture.grab, False))
    capture.release()
    calibration = given_calibration(options, size, bool(options.rectified))
    odometry = OdometryFile.open(options, calibration, total)
    rows = odometry.trajectory.stamps if odometry else None
    if rows and len(rows) != total and rows[0] > total * period:
        raise InputError(
            f"{options.odometry} has {len(rows)} rows for the {total} images of {path}; give one row for each image, "
            "or stamps in seconds from the video's start"
        )

    def frames() -> Iterator[Event]:
        capture = _capture(path)
        warnings = WarningLog(Counter())
        stamp = -period
        for index in count():
            found, colour = capture.read()
            if not found:
                break
            shown = round(capture.get(cv2.CAP_PROP_POS_MSEC) * NANOSECONDS / 1000)
            if rows and len(rows) == total:
                stamp = rows[index]
            elif shown > stamp:
                stamp = shown
            else:
                stamp += period
            grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
            yield make_frame(stamp, calibration, warnings, Source(str(path), grey.view))

    return Stream(total, lambda: odometry.merge(frames()) if odometry else frames())


def _capture(path: Path) -> cv2.VideoCapture:
    with path.open("rb") as file:  # OpenCV takes some names for patterns or addresses, and crashes on others.
        capture = cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise InputError(f"{path} is damaged, or is a kind of video that OpenCV cannot decode")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Turn the frames as a player does. The default differs by version.
    return capture
