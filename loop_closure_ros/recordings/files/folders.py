"""Recordings that are folders of image files."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import MILLIMETRES, read_depth
from loop_closure_ros.recordings.files.layouts import Images, find_layout, grey_source
from loop_closure_ros.recordings.files.side_files import OdometryFile, given_calibration
from loop_closure_ros.recordings.frames import Source, choose_sensor, make_frame
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.pairing import TOLERANCE, nearest
from loop_closure_ros.recordings.recording import Recording, Stream
from loop_closure_ros.records.inputs import NANOSECONDS, Event
from loop_closure_ros.warning_log import WarningLog

logger = logging.getLogger(__name__)

NOMINAL_PERIOD = NANOSECONDS  # Between images that have no stamps.


def open_folder(folder: Path, options: RecordingOptions, sensor: str) -> Recording:
    layout = find_layout(folder)
    files = layout.images.files
    calibration = given_calibration(options, layout.images.size(), bool(options.rectified)).over(layout.calibration)
    odometry = OdometryFile.open(options, calibration, len(files))
    stamps = layout.images.stamps or _stamps_for(len(files), odometry, options)
    has_right = bool(layout.right.files) and calibration.T_camera_right is not None
    sensor = choose_sensor(sensor, bool(layout.depth.files), has_right, folder)
    partners: list[Path | None] = [None] * len(files)
    if sensor != "mono":
        partners = _pair(stamps, layout.depth if sensor == "rgbd" else layout.right, TOLERANCE[sensor])
        alone = partners.count(None)
        if alone:
            kind = "depth" if sensor == "rgbd" else "right image"
            logger.warning("%d of %d images have no %s close to their stamp", alone, len(files), kind)

    def frames() -> Iterator[Event]:
        warnings = WarningLog(Counter())
        scale = calibration.depth_scale or MILLIMETRES
        for stamp, file, partner in zip(stamps, files, partners, strict=True):
            depth = Source(str(partner), partial(read_depth, partner, scale)) if partner and sensor == "rgbd" else None
            right = grey_source(partner) if partner and sensor == "stereo" else None
            yield make_frame(stamp, calibration, warnings, grey_source(file), depth, right)

    return Stream(len(files), lambda: odometry.merge(frames()) if odometry else frames())


def _stamps_for(count: int, odometry: OdometryFile | None, options: RecordingOptions) -> list[int]:
    """Images without stamps take those of the odometry, row by row."""
    if not odometry or odometry.trajectory.stamps is None:
        return [(1 + index) * NOMINAL_PERIOD for index in range(count)]
    if len(odometry.trajectory.stamps) != count:
        raise InputError(
            f"{options.odometry} has {len(odometry.trajectory.stamps)} rows for {count} images that have no time "
            "stamps; give one row for each image, name the images by their stamps, or list those in times.txt"
        )
    return odometry.trajectory.stamps


def _pair(stamps: list[int], partners: Images, tolerance: int) -> list[Path | None]:
    if partners.stamps is None:
        return list(partners.files)
    ordered = sorted(zip(partners.stamps, partners.files, strict=True))
    times = [stamp for stamp, _ in ordered]
    indices = [nearest(times, stamp, tolerance) for stamp in stamps]
    return [None if index is None else ordered[index][1] for index in indices]
