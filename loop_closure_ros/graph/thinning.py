"""Keeping the graph small where a route is driven again and again.

Stretches of later passes leave the optimisation, and ride on the keyframe that they matched.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from loop_closure_ros.geometry.poses import inverse
from loop_closure_ros.graph.loop import Loop
from loop_closure_ros.graph.route import Route

STRETCH = 25  # Keyframes.
ENOUGH_VISITS = 6  # Stretches that tie into one stretch. A pass usually makes two.
FRESH_STRETCHES = 2  # At the end of a route; these always stay.

Stretch = tuple[Route, int]


@contextmanager
def thinned(loops: Sequence[Loop], watched: Sequence[Loop]) -> Iterator[list[Loop]]:
    """Give the loops to optimise, then move what rides along. What any loop matches stays in."""
    visits: defaultdict[Stretch, list[Loop]] = defaultdict(list)
    for loop in loops:
        visits[loop.target, loop.query // STRETCH].append(loop)
    visitors = {(loop.source, loop.match // STRETCH): 0 for loop in (*loops, *watched)}
    joined: set[tuple[Route, Route]] = set()
    kept, riders = [], []
    for (route, stretch), own in visits.items():
        hosts = {(loop.source, loop.match // STRETCH) for loop in own}
        if (
            (route, stretch) not in visitors
            and stretch <= route.numbers[-1] // STRETCH - FRESH_STRETCHES
            and all(visitors[host] >= ENOUGH_VISITS for host in hosts)
            and all(loop.obeyed and (route, loop.source) in joined for loop in own)
        ):
            start, anchor = route.index(stretch * STRETCH), own[len(own) // 2]
            poses = route.poses(start, route.index((stretch + 1) * STRETCH))
            riders.append((route, start, anchor, inverse(anchor.source.pose(anchor.match)) @ poses))
        else:
            kept += own
            joined |= {(route, loop.source) for loop in own}
            for host in hosts:
                visitors[host] += 1
    yield kept
    for route, start, anchor, relative in riders:
        route.replace(anchor.source.pose(anchor.match) @ relative, start)
