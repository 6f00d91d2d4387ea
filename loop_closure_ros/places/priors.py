"""Where the query should be relative to a candidate, going by odometry and the latest loops."""

import math
from collections import defaultdict, deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import Pose, between, inverse
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Kind, LoopConstraint, Prior

Route = tuple[str, int]

LATEST_LOOPS = 30
UNSTORED_KEYFRAMES = 16
UNKNOWN_MOTION = 1e6  # Across keyframes that the map has dropped, which may be whole laps.


class Mileage(NamedTuple):
    """A keyframe's odometry, with the motion since its session began."""

    pose: KeyframePose
    T_odom_body: Pose
    travelled: float
    turned: float


class Bridge(NamedTuple):
    id: str
    match: Mileage
    query: Mileage
    T_match_query: Pose


class Priors:
    def __init__(self) -> None:
        self._stored: dict[KeyframeId, Mileage] = {}
        self._latest: defaultdict[Route, deque[Mileage]] = defaultdict(lambda: deque(maxlen=UNSTORED_KEYFRAMES))
        self._bridges: defaultdict[tuple[Route, Route], deque[Bridge]] = defaultdict(lambda: deque(maxlen=LATEST_LOOPS))
        self._closed: dict[KeyframeId, Bridge] = {}  # By the keyframe that closed it.

    def add(self, pose: KeyframePose) -> None:
        if mileage := self.advance(pose):
            self._stored[pose.id] = mileage

    def advance(self, pose: KeyframePose) -> Mileage | None:
        """Follow a session to this keyframe, whether or not it will be stored."""
        if pose.T_odom_body is None:
            return None
        latest, travelled, turned = self._latest[pose.id.route], 0.0, 0.0
        if latest:
            last = latest[-1]
            if pose.id.number <= last.pose.id.number:
                return self._find(pose.id)
            gap = UNKNOWN_MOTION * (pose.id.number > last.pose.id.number + 1)
            cosine = (np.vdot(last.T_odom_body[:3, :3], pose.T_odom_body[:3, :3]) - 1) / 2
            travelled = last.travelled + gap + math.dist(last.T_odom_body[:3, 3], pose.T_odom_body[:3, 3])
            turned = last.turned + gap + math.acos(max(-1.0, min(1.0, cosine)))
        latest.append(Mileage(pose, pose.T_odom_body, travelled, turned))
        return latest[-1]

    def add_loop(self, loop: LoopConstraint) -> None:
        match, query = self._find(loop.match.id), self._find(loop.query.id)
        if loop.kind is Kind.METRIC and match and query:
            bridge = Bridge(loop.id, match, query, loop.T_match_query)
            self._bridges[loop.query.id.route, loop.match.id.route].append(bridge)
            if loop.query.id in self._stored:
                self._closed[loop.query.id] = bridge

    def retract(self, constraint_id: str) -> None:
        self._closed = {keyframe: bridge for keyframe, bridge in self._closed.items() if bridge.id != constraint_id}
        for bridges in self._bridges.values():
            kept = [bridge for bridge in bridges if bridge.id != constraint_id]
            bridges.clear()
            bridges.extend(kept)

    def prior(self, match_id: KeyframeId, query_id: KeyframeId) -> Prior | None:
        """By the shortest way from one to the other, which may begin with the loop that the match itself closed."""
        found = [self._over_one_loop(match_id, query_id)]
        if (own := self._closed.get(match_id)) and (older := self._over_one_loop(own.match.pose.id, query_id)):
            found.append(replace(older, T_match_query=between(own.T_match_query, older.T_match_query)))
        return min(filter(None, found), key=lambda prior: prior.travelled, default=None)

    def _over_one_loop(self, match_id: KeyframeId, query_id: KeyframeId) -> Prior | None:
        """Or along odometry alone, if that is shorter."""
        match, query = self._find(match_id), self._find(query_id)
        if match is None or query is None:
            return None
        ways = list(self._bridges.get((query_id.route, match_id.route), ()))
        if match_id.route == query_id.route:
            ways.append(Bridge("", match, match, np.eye(4)))
        if not ways:
            return None

        def travelled(way: Bridge) -> float:
            return abs(way.match.travelled - match.travelled) + abs(query.travelled - way.query.travelled)

        way = min(ways, key=travelled)
        before = between(match.T_odom_body, way.match.T_odom_body)
        after = inverse(way.query.T_odom_body) @ query.T_odom_body
        turned = abs(way.match.turned - match.turned) + abs(query.turned - way.query.turned)
        return Prior(before @ way.T_match_query @ after, travelled(way), turned)

    def _find(self, keyframe: KeyframeId) -> Mileage | None:
        if keyframe in self._stored:
            return self._stored[keyframe]
        recent = (mileage for mileage in reversed(self._latest[keyframe.route]) if mileage.pose.id == keyframe)
        return next(recent, None)
