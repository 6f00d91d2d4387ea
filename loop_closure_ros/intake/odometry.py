"""The odometry buffer: recent poses, split wherever the odometry breaks."""

from collections import deque
from dataclasses import dataclass

from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.intake.jumps import Step, is_detour, is_motion
from loop_closure_ros.intake.timeline import MIN_REWIND, Timeline
from loop_closure_ros.records.inputs import NANOSECONDS, Odometry
from loop_closure_ros.warning_log import WarningLog

MAX_SAMPLES = 20_000  # Of one stretch, while no image asks for them.
MAX_STRETCHES = 64
RECENT_STEPS = 5
LOOK_BACK = MIN_REWIND * 4 // 5  # Enough for a trigger, and too little to serve an image from after a jump in time.


@dataclass(eq=False)
class Stretch:
    """Unbroken odometry."""

    odom_frame: str
    body_frame: str
    timeline: Timeline

    @property
    def newest(self) -> Odometry:
        return Odometry(self.timeline.stamps[-1], self.timeline.poses[-1], self.odom_frame, self.body_frame)


class OdometryBuffer:
    def __init__(self, first: Odometry, warnings: WarningLog, metric: bool) -> None:
        self._metric = metric
        self._warnings = warnings
        self._stretches: deque[Stretch] = deque(maxlen=MAX_STRETCHES)
        self._steps: deque[Step] = deque(maxlen=RECENT_STEPS)
        self._doubtful: Step | None = None  # Too large for the speed so far. The next sample tells what it was.
        self.newest = first
        self._begin(first)

    @property
    def newest_stretch(self) -> Stretch:
        """It lacks a sample that may be a stray one."""
        return self._stretches[-1]

    def add(self, sample: Odometry) -> None:
        previous = self.newest
        source = sample.source
        if -MIN_REWIND < sample.stamp - previous.stamp <= 0:
            self._warnings.report("odometry out of order", f"{source} repeats stamps or sends them out of order")
            return
        self.newest = sample
        if sample.stamp < previous.stamp:
            self._begin(sample)
        elif (sample.odom_frame, sample.body_frame) != (previous.odom_frame, previous.body_frame):
            frames = f"{sample.odom_frame} -> {sample.body_frame}"
            self._warnings.report("odometry jumps", f"{source} changed its frames to {frames}; a new session starts")
            self._begin(sample)
        elif self._doubtful is None:
            self._consider(Step.of(previous, sample))
        else:
            self._settle(self._doubtful, Step.of(previous, sample))

    def at(self, stamp: int) -> tuple[Stretch, Pose] | None:
        """The stretch that covers `stamp`, and `T_odom_body` then."""
        for stretch in self._stretches:
            pose = stretch.timeline.at(stamp)
            if pose is not None:
                return stretch, pose
        return None

    def advance(self, stretch: Stretch, stamp: int) -> None:
        """The images have reached `stamp` in `stretch`, so what lies before is no longer needed."""
        while self._stretches[0] is not stretch:
            self._stretches.popleft()
        stretch.timeline.forget_before(stamp - LOOK_BACK)

    def finish(self) -> None:
        """No further sample will explain a doubtful step."""
        if self._doubtful is not None:
            self._jump(self._doubtful)

    def _consider(self, step: Step) -> None:
        if is_motion(step, self._steps, self._metric):
            self._extend(step)
        else:
            self._doubtful = step

    def _settle(self, doubtful: Step, following: Step) -> None:
        self._doubtful = None
        bypass = Step.of(doubtful.before, following.after)
        if is_detour(following, bypass):
            self._warnings.report("odometry outliers", f"{following.after.source} sent a stray pose; it is ignored")
            self._consider(bypass)
            return
        if is_motion(doubtful, [*self._steps, following], self._metric):
            self._extend(doubtful)
        else:
            self._jump(doubtful)
        self._consider(following)

    def _extend(self, step: Step) -> None:
        self._steps.append(step)
        timeline = self._stretches[-1].timeline
        timeline.append(step.after.stamp, step.after.T_odom_body)
        if len(timeline.stamps) > MAX_SAMPLES:
            timeline.forget_before(timeline.stamps[MAX_SAMPLES // 10])

    def _jump(self, step: Step) -> None:
        metres, radians = step.size
        self._warnings.report(
            "odometry jumps",
            f"{step.after.source} jumped by {metres:.2f} m and {radians:.2f} rad within {step.seconds:.2f} s, at "
            f"{step.after.stamp / NANOSECONDS:.3f}; a new session starts",
        )
        self._begin(step.after)

    def _begin(self, sample: Odometry) -> None:
        self._doubtful = None
        self._stretches.append(
            Stretch(sample.odom_frame, sample.body_frame, Timeline(sample.stamp, sample.T_odom_body))
        )
