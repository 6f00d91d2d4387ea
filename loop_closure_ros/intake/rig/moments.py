"""Sorting the frames of a rig's cameras, each at its own rate and stamps, into moments.

A moment is a frame of the leading camera, with each other camera's frame that is nearest in time. The camera with the
lowest number leads, and the next one takes over wherever it has no frames.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from loop_closure_ros.intake.backlog import MIN_OVERTAKERS
from loop_closure_ros.intake.clocks import ImageClock
from loop_closure_ros.intake.rig.reports import report_camera
from loop_closure_ros.records.inputs import NANOSECONDS, Frame
from loop_closure_ros.warning_log import WarningLog

MAX_LAG = NANOSECONDS // 4  # Between the frames of one moment. Odometry bridges it.
PATIENCE = NANOSECONDS  # For a camera whose frames come later than the others'.
ABSENCE = 5 * NANOSECONDS // 2  # From the moments, after which a camera is reported.
OTHER_CLOCK = 5 * NANOSECONDS  # A frame so far behind those of a camera that could lead is dropped.
MAX_FRAMES = 128  # Of one camera.

Moment = tuple[Frame, ...]  # The leading frame comes first.


@dataclass
class _Overtaking:
    since: int  # In the overtaking camera's own time, which may be on another clock.
    until: int = 0
    frames: int = 0


class _Stream:
    """One camera's recent frames."""

    def __init__(self, warnings: WarningLog) -> None:
        self.clock = ImageClock(warnings)
        self.frames: deque[Frame] = deque(maxlen=MAX_FRAMES)
        self.optical_frame = ""
        self.is_far_ahead = False  # Its clock is, so it may not lead.
        self.last_used: int | None = None  # The stamp of its last frame in a moment.
        self.last_present: int | None = None  # That of the moment, or of the first one that lacked it.
        self.overtaken: dict[int, _Overtaking] = {}  # By each other camera, since this one's last frame.

    @property
    def is_silent(self) -> bool:
        return any(
            each.frames > MIN_OVERTAKERS and each.until - each.since >= PATIENCE for each in self.overtaken.values()
        )

    def first_unused(self, after: int) -> Frame | None:
        if self.is_far_ahead:
            return None
        after = max(after, self.last_used or after)
        return next((frame for frame in self.frames if frame.stamp > after), None)

    def has_passed(self, stamp: int) -> bool:
        return bool(self.frames) and self.frames[-1].stamp >= stamp

    def is_far_past(self, stamp: int) -> bool:
        later = sum(frame.stamp > stamp for frame in self.frames)
        return later > MIN_OVERTAKERS and self.has_passed(stamp + PATIENCE)

    def nearest(self, stamp: int) -> Frame | None:
        near = [frame for frame in self.frames if abs(frame.stamp - stamp) <= MAX_LAG]
        return min(near, key=lambda frame: abs(frame.stamp - stamp), default=None)


class Moments:
    """Time is read from the stamps, so the order in which the cameras' frames arrive changes nothing."""

    def __init__(self, rig: tuple[int, ...], warnings: WarningLog) -> None:
        self.rig = rig
        self._warnings = warnings
        self._streams = {view: _Stream(warnings) for view in sorted(rig)}
        self._leader = min(rig)
        self._latest = -1  # The stamp of the last moment.

    def add(self, frame: Frame) -> Iterator[Moment]:
        """The moments that this frame completes."""
        stream = self._streams[frame.view]
        rewinds = stream.clock.rewinds
        if not stream.clock.accept(frame.stamp):
            return
        if stream.clock.stopped:  # Without stamps, nothing can be paired.
            if frame.view == self._leader:
                yield (frame,)
            return
        if stream.clock.rewinds != rewinds:
            self._rewind(frame.view)
        stream.frames.append(frame)
        stream.optical_frame = frame.optical_frame
        for other in self._streams.values():
            overtaking = other.overtaken.setdefault(frame.view, _Overtaking(stream.clock.elapsed))
            overtaking.until = stream.clock.elapsed
            overtaking.frames += 1
        stream.overtaken.clear()
        yield from self.complete(may_wait=True)

    def complete(self, may_wait: bool) -> Iterator[Moment]:
        while lead := self._next_lead(may_wait):
            others = [stream for view, stream in self._streams.items() if view != lead.view]
            is_awaited = any(not (stream.has_passed(lead.stamp) or stream.is_silent) for stream in others)
            if may_wait and is_awaited and not self._streams[lead.view].is_far_past(lead.stamp):
                return
            moment = lead, *filter(None, (stream.nearest(lead.stamp) for stream in others))
            self._note(moment)
            yield moment

    def _next_lead(self, may_wait: bool) -> Frame | None:
        heads = {view: stream.first_unused(self._latest) for view, stream in self._streams.items()}
        earliest = min(filter(None, heads.values()), key=lambda frame: frame.stamp, default=None)
        if earliest is None:
            return None
        for view, head in heads.items():
            if head is None:
                if may_wait and not (self._streams[view].is_silent or self._streams[view].is_far_ahead):
                    return None
            elif head.stamp <= earliest.stamp + MAX_LAG:
                return head
            elif head.stamp > earliest.stamp + OTHER_CLOCK:
                self._streams[earliest.view].frames.remove(earliest)
                return self._next_lead(may_wait)
        return None

    def _note(self, moment: Moment) -> None:
        self._leader = moment[0].view
        self._latest = stamp = moment[0].stamp
        for frame in moment:
            self._streams[frame.view].last_used = frame.stamp
            self._streams[frame.view].last_present = stamp
        for view, stream in self._streams.items():
            while len(stream.frames) > 1 and stream.frames[1].stamp <= stamp:
                stream.frames.popleft()
            if stream.last_present is None:
                stream.last_present = stamp
            is_absent = stamp - stream.last_present > ABSENCE
            stream.is_far_ahead = is_absent and stream.has_passed(stamp + OTHER_CLOCK)
            if is_absent:
                problem = "gives no image near the stamps of the others, so it is dead or on another clock"
                report_camera(self._warnings, view, stream.optical_frame, problem)

    def _rewind(self, view: int) -> None:
        self._streams[view].frames.clear()
        self._streams[view].last_used = None
        self._streams[view].is_far_ahead = False
        if view == self._leader:
            self._latest = -1
            for stream in self._streams.values():
                stream.last_present = None
