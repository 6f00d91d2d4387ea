"""Agreement between the matches of consecutive keyframes."""

import math
from collections.abc import Sequence

from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.records.loops import Kind, LoopConstraint, Verdict

DECAY = 0.85  # Of earlier evidence, for each keyframe since.
MAX_RADIANS = math.radians(4)
MAX_SIGMAS = 5
MAX_DRIFT = 0.1  # Of the motion between the two matches.


def predecessor(loop: LoopConstraint, recent: Sequence[Verdict]) -> LoopConstraint | None:
    """The earlier match that agrees with `loop` and carries the most evidence."""
    agreeing = (earlier for verdict in recent for earlier in verdict.matches if _agree(earlier, loop))
    return max(agreeing, key=lambda earlier: carried(earlier, loop), default=None)


def carried(earlier: LoopConstraint, loop: LoopConstraint) -> float:
    return earlier.score * DECAY ** (loop.query.id.number - earlier.query.id.number)


def unpublished_before(loop: LoopConstraint, recent: Sequence[Verdict]) -> list[LoopConstraint]:
    """The chain of earlier matches that led up to `loop` and that it now confirms, oldest first."""
    published = {earlier.id for verdict in recent for earlier in verdict.loops}
    chain: list[LoopConstraint] = []
    while (earlier := predecessor(loop, recent)) and earlier.id not in published:
        chain.insert(0, loop := earlier)
    return chain


def _agree(earlier: LoopConstraint, loop: LoopConstraint) -> bool:
    steps = loop.query.id.number - earlier.query.id.number
    if steps <= 0 or earlier.match.id.route != loop.match.id.route:
        return False
    nearby = abs(loop.match.id.number - earlier.match.id.number) <= 2 + 2 * steps
    old_a, old_b = earlier.match.T_odom_body, loop.match.T_odom_body
    new_a, new_b = earlier.query.T_odom_body, loop.query.T_odom_body
    if old_a is None or old_b is None or new_a is None or new_b is None or loop.kind is Kind.PLACE:
        return nearby
    if earlier.kind is Kind.PLACE or (loop.kind is Kind.METRIC and earlier.kind is not Kind.METRIC):
        return False  # Nothing has checked the pose.
    old, new = between(old_b, old_a), between(new_a, new_b)
    error = between(old @ earlier.T_match_query @ new, loop.T_match_query)
    if angle(error) > MAX_RADIANS + MAX_DRIFT * (angle(old) + angle(new)) / 2:
        return False
    if loop.kind is not Kind.METRIC:
        return nearby
    sigma = math.sqrt((earlier.covariance + loop.covariance)[:3, :3].trace())
    return distance(error) <= MAX_SIGMAS * sigma + MAX_DRIFT * (distance(old) + distance(new))
