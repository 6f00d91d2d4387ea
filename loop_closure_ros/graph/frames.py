"""Which session's frame is the map's."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TypeVar

from loop_closure_ros.records.keyframes import SessionId

Group = TypeVar("Group", bound=Hashable)

STUB_KEYFRAMES = 10  # Fewer are what an odometry leaves that resets while it initialises.


def owner_of_map(sizes: Mapping[SessionId, int], groups: Mapping[SessionId, Group]) -> SessionId | None:
    """The oldest session that is no stub, in the oldest group of joined sessions that is none. Or else the oldest.

    `sizes` counts the keyframes of each session, the oldest first.
    """
    totals: Counter[Group] = Counter()
    for session, size in sizes.items():
        totals[groups[session]] += size
    members = [session for session in sizes if totals[groups[session]] >= STUB_KEYFRAMES] or list(sizes)
    members = [session for session in members if groups[session] == groups[members[0]]]
    return next((session for session in members if sizes[session] >= STUB_KEYFRAMES), members[0] if members else None)
