"""One moving frame's poses over time."""

from bisect import bisect_left

from loop_closure_ros.geometry.poses import Pose, interpolate
from loop_closure_ros.records.inputs import NANOSECONDS

SAME_STAMP = NANOSECONDS // 1000  # Text files round their stamps.
MAX_REACH = NANOSECONDS // 2  # A pose further than this from both samples would be a guess.
MIN_REWIND = NANOSECONDS // 2  # A stamp this far back is a jump in time; a nearer one is a message out of order.


class Timeline:
    """Poses in the order of their stamps."""

    def __init__(self, stamp: int, pose: Pose) -> None:
        self.stamps = [stamp]
        self.poses = [pose]

    def append(self, stamp: int, pose: Pose) -> None:
        self.stamps.append(stamp)
        self.poses.append(pose)

    def at(self, stamp: int) -> Pose | None:
        """The pose at `stamp`, or None. Later samples never change a pose once given, so nothing is extrapolated."""
        after = bisect_left(self.stamps, stamp - SAME_STAMP)
        if after == len(self.stamps):
            return None
        end = self.stamps[after]
        if end <= stamp + SAME_STAMP:
            return self.poses[after]
        if after == 0:
            return None
        start = self.stamps[after - 1]
        if min(end - stamp, stamp - start) > MAX_REACH:
            return None
        return interpolate(self.poses[after - 1], self.poses[after], (stamp - start) / (end - start))

    def forget_before(self, stamp: int) -> None:
        """Keep only what `at` needs from `stamp` on."""
        unneeded = max(0, bisect_left(self.stamps, stamp) - 1)
        del self.stamps[:unneeded], self.poses[:unneeded]
