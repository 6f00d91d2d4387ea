"""Watching the stamps: repeats, jumps, and odometry on another clock."""

from collections import deque
from statistics import median

from loop_closure_ros.intake.timeline import MIN_REWIND
from loop_closure_ros.records.inputs import NANOSECONDS, Odometry
from loop_closure_ros.warning_log import WarningLog

MAX_OFFSET = NANOSECONDS  # Transport alone does not keep two topics this far apart.
OFFSET_SAMPLES = 12


class ImageClock:
    def __init__(self, warnings: WarningLog) -> None:
        self._warnings = warnings
        self._zeros = 0  # Stamps in a row that were zero.
        self.latest: int | None = None
        self.rewinds = 0
        self.elapsed = 0  # Nanoseconds of forward time, which no jump takes back.

    @property
    def stopped(self) -> bool:
        """Whether the driver leaves its stamps at zero. Two zeros may be a simulation's first image, sent twice."""
        return self._zeros > 2

    def accept(self, stamp: int) -> bool:
        """Follow an image's stamp, and say whether the image is a new one."""
        self._zeros = self._zeros + 1 if stamp == 0 else 0
        if self.stopped:
            self._warnings.report("zero stamps", "the images' stamps are all zero, so no odometry can be matched")
            return True
        if self.latest is not None:
            step = stamp - self.latest
            if step == 0:
                self._warnings.report("repeated stamps", "images repeat the stamp before them; repeats are ignored")
                return False
            if -MIN_REWIND < step < 0:
                self._warnings.report("images out of order", "images arrive out of order; the late ones are ignored")
                return False
            if step < 0:
                self.rewinds += 1
                message = f"the images' time jumped back by {-step / NANOSECONDS:.1f} s; a new session starts"
                self._warnings.report("time jumps", message)
            self.elapsed += max(0, step)
        self.latest = stamp
        return True


class OffsetWatch:
    """Compares the newest stamps of images and odometry, each time that one follows the other in."""

    def __init__(self, warnings: WarningLog) -> None:
        self._warnings = warnings
        self._offsets: deque[int] = deque(maxlen=OFFSET_SAMPLES)
        self._image_was_last = False
        self._odometry: Odometry | None = None

    def compare(self, image_stamp: int | None, odometry: Odometry | None) -> None:
        is_image = odometry is self._odometry
        switched = is_image != self._image_was_last
        self._odometry = odometry
        self._image_was_last = is_image
        if not switched or odometry is None or image_stamp is None:
            return
        self._offsets.append(odometry.stamp - image_stamp)
        if len(self._offsets) < OFFSET_SAMPLES:
            return
        if min(self._offsets) > MAX_OFFSET or max(self._offsets) < -MAX_OFFSET:
            offset = median(self._offsets) / NANOSECONDS
            self._warnings.report(
                "clock offset",
                f"the stamps of {odometry.source} are {abs(offset):.1f} s {'ahead of' if offset > 0 else 'behind'} "
                "those of the images; put both on one clock, and check use_sim_time",
            )
