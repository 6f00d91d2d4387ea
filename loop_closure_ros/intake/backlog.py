"""The frames that wait, for their odometry or for room downstream."""

from collections import deque
from dataclasses import dataclass, replace

from loop_closure_ros.records.inputs import NANOSECONDS, Frame

MAX_IMAGES = 64
MAX_ENTRIES = 4096
MIN_IMAGES = 8  # Kept whatever their age, so that a sparse recording can be played fast.
MIN_OVERTAKERS = 4  # For the same reason, a frame waits at least until so many later ones have come.
MAX_LAG = NANOSECONDS  # On top of the wait for odometry.


@dataclass
class Waiting:
    number: int
    stamp: int
    optical_frame: str
    rewinds: int  # Jumps back in time before this frame.
    elapsed: int
    stamped: bool
    view: int
    frames: tuple[Frame, ...]  # Its own, then a rig's others. None at all if only its pose is still wanted.
    preceding: tuple[tuple[int, tuple[Frame, ...]], ...]  # With their numbers.


class Backlog:
    """Time is read from the stamps, never from a clock, so a replay at any speed decides as the live run did."""

    def __init__(self) -> None:
        self.entries: deque[Waiting] = deque()
        self._images = 0
        self._released = -1  # Frames up to this number wait no longer.

    def append(self, entry: Waiting, wait: int) -> int:
        """Add a frame, and return how many older ones were dropped to make room."""
        self.entries.append(entry)
        self._images += bool(entry.frames)
        dropped = 0
        while (
            self._images > MAX_IMAGES
            or len(self.entries) > MAX_ENTRIES
            or (self._images > MIN_IMAGES and self._age_at(-2) > wait + MAX_LAG)  # A gap is no lag.
        ):
            dropped += bool(self.take().frames)
        return dropped

    def take(self) -> Waiting:
        entry = self.entries.popleft()
        self._images -= bool(entry.frames)
        return entry

    def may_wait(self, wait: int) -> bool:
        """Whether the oldest frame may go on waiting for what it lacks."""
        full = self._images >= MAX_IMAGES or len(self.entries) >= MAX_ENTRIES
        overdue = self._age_at(-1) >= wait and len(self.entries) > MIN_OVERTAKERS
        return wait > 0 and not (full or overdue) and self.entries[0].number > self._released

    def release(self) -> None:
        if self.entries:
            self._released = self.entries[-1].number

    def calibrate(self, later: Frame) -> None:
        """Give a calibration that came late to the frames before it."""
        for entry in self.entries:
            entry.frames = tuple(_calibrated(frame, later) for frame in entry.frames)

    def _age_at(self, position: int) -> int:
        """The age of the oldest frame when the one at `position` came."""
        return self.entries[position].elapsed - self.entries[0].elapsed


def _calibrated(frame: Frame, later: Frame) -> Frame:
    if (frame.view, frame.optical_frame) != (later.view, later.optical_frame):
        return frame
    return replace(
        frame,
        camera=frame.camera or later.camera,
        right_camera=frame.right_camera or later.right_camera,
        T_camera_right=later.T_camera_right if frame.T_camera_right is None else frame.T_camera_right,
    )
