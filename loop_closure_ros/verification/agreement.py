"""Agreement between the matches of consecutive keyframes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.records.loops import Kind, LoopConstraint, Verdict
from loop_closure_ros.verification.relative_pose import UNPOSED

MOST_CARRIED = 2.0  # Times the score that confirms a loop: how long a good past excuses a poor present.
MOST_MISSES = 4
MISS_COST = 0.15  # Of that score, for each keyframe in between.
MIN_CONTRIBUTION = 0.3  # Of that score, for an earlier match to be published with the one that confirms it.
STRENGTH = {Kind.PLACE: 0, Kind.DIRECTION: 1, Kind.METRIC: 2}
MAX_RADIANS = math.radians(4)
MAX_SIGMAS = 5
MAX_DRIFT = 0.1  # Of the motion between the two matches.


def predecessor(
    loop: LoopConstraint, recent: Sequence[Verdict], enough: float, weakest: Kind
) -> tuple[LoopConstraint | None, float]:
    """The earlier match that agrees with `loop` and hands on the most evidence, and that evidence.

    A weaker kind than `loop`'s cannot check its pose, so it may follow from `loop` but not confirm it.
    """
    best, most = None, 0.0
    for verdict in reversed(recent):
        misses = loop.query.id.number - verdict.query.number - 1
        for earlier in verdict.matches if 0 <= misses <= MOST_MISSES else ():
            carried = min(earlier.score, MOST_CARRIED * enough) - misses * MISS_COST * enough
            if carried > most and STRENGTH[earlier.kind] >= STRENGTH[weakest] and _agree(earlier, loop):
                best, most = earlier, carried
    return best, most


def led_up_to(loop: LoopConstraint, recent: Sequence[Verdict], enough: float) -> list[LoopConstraint]:
    """The unpublished matches that helped to confirm `loop`, and that it confirms in turn, oldest first."""
    closed = {earlier.query.id for verdict in recent for earlier in verdict.loops}
    chain: list[LoopConstraint] = []
    while True:
        earlier, carried = predecessor(loop, recent, enough, Kind.PLACE)
        if earlier is None or earlier.query.id in closed or carried < MIN_CONTRIBUTION * enough:
            return chain
        checked = STRENGTH[loop.kind] >= STRENGTH[earlier.kind]
        unposed = replace(earlier, kind=Kind.PLACE, T_match_query=UNPOSED.T_match_query, covariance=UNPOSED.covariance)
        chain.insert(0, loop := earlier if checked else unposed)  # A weaker kind confirms the place, not the pose.


def resumes(match: LoopConstraint, recent: Sequence[Verdict]) -> bool:
    """Whether the match lies about as far along the old route as the robot has come since a recent loop."""
    for loop in (verdict.loops[-1] for verdict in recent if verdict.loops):
        steps, along = match.query.id.number - loop.query.id.number, match.match.id.number - loop.match.id.number
        if loop.match.id.route == match.match.id.route and abs(along - steps) <= 2 + steps:
            return True
    return False


def _agree(earlier: LoopConstraint, loop: LoopConstraint) -> bool:
    steps = loop.query.id.number - earlier.query.id.number
    if earlier.match.id.route != loop.match.id.route:
        return False
    nearby = abs(loop.match.id.number - earlier.match.id.number) <= 2 + 2 * steps
    old_a, old_b = earlier.match.T_odom_body, loop.match.T_odom_body
    new_a, new_b = earlier.query.T_odom_body, loop.query.T_odom_body
    if old_a is None or old_b is None or new_a is None or new_b is None or Kind.PLACE in (earlier.kind, loop.kind):
        return nearby
    old, new = between(old_b, old_a), between(new_a, new_b)
    error = between(old @ earlier.T_match_query @ new, loop.T_match_query)
    if angle(error) > MAX_RADIANS + MAX_DRIFT * (angle(old) + angle(new)) / 2:
        return False
    if Kind.DIRECTION in (earlier.kind, loop.kind):
        return nearby
    sigma = math.sqrt((earlier.covariance + loop.covariance)[:3, :3].trace())
    return distance(error) <= MAX_SIGMAS * sigma + MAX_DRIFT * (distance(old) + distance(new))
