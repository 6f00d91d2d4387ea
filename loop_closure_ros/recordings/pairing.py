"""Which depth or right image belongs to an image."""

from bisect import bisect_left
from collections.abc import Sequence

# Nanoseconds between the stamps of a pair, by sensor. Stereo is stricter: motion between its shots reads as depth.
TOLERANCE = {"rgbd": 25_000_000, "stereo": 10_000_000}


def nearest(stamps: Sequence[int], stamp: int, tolerance: int) -> int | None:
    """The index of the closest of the sorted `stamps`, if it is close enough."""
    after = bisect_left(stamps, stamp)
    around = [index for index in (after - 1, after) if 0 <= index < len(stamps)]
    best = min(around, key=lambda index: abs(stamps[index] - stamp), default=None)
    return best if best is not None and abs(stamps[best] - stamp) <= tolerance else None
