"""The pose graph stage: keyframes and loops in, corrected poses and retractions out."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose
from loop_closure_ros.graph.edges import Edge
from loop_closure_ros.graph.groups import Groups
from loop_closure_ros.graph.loop import Loop, State, usable_covariance
from loop_closure_ros.graph.network import Network
from loop_closure_ros.graph.noise import NoiseModel
from loop_closure_ros.graph.route import Name, Route
from loop_closure_ros.graph.screening import Screening
from loop_closure_ros.graph.stacks import FREE_AXES
from loop_closure_ros.graph.uncertainty import Uncertainty
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Kind, LoopConstraint, Retraction

logger = logging.getLogger(__name__)

PATIENCE = 30  # Keyframes for which a refused loop waits for others to support it.
# The whole graph is reviewed when the keyframes and loops since the last review have paid for it, so that the mean
# cost of a keyframe does not grow with the map. The unit is what one loop adds to a review.
KEYFRAME_COST = 0.1
INCOME = 4.0
MAX_METRES = 1e8  # From the odometry's origin. Further off than the Earth is large, it is no measurement.
HISTORY = 2000  # Keyframes that localisation remembers at least; at twice as many, the older half goes.


class PoseGraphStage:
    """Not thread-safe. With `map.read_only` the oldest new keyframes are forgotten, unless `keep_history` is set."""

    def __init__(self, config: Config, keep_history: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self._read_only = config.map.read_only
        self._forgets = config.map.read_only and not keep_history
        self._network = Network(NoiseModel(config.odometry, FREE_AXES[config.graph.dof]))
        self._groups = Groups()
        self._screening = Screening(self._network)
        self._uncertainty = Uncertainty(self._network)
        self._loops: dict[str, Loop] = {}
        self._new: list[Loop] = []
        self._retracted: set[str] = set()
        self._movable = 0  # Keyframes that are not fixed.
        self._savings = 0.0

    def configure(self, config: Config) -> None:
        self._network.model.parameters = config.odometry

    @property
    def revision(self) -> int:
        """Rises whenever earlier poses may have moved."""
        return self._network.revision

    def restore(
        self,
        keyframes: Iterable[KeyframePose],
        constraints: Iterable[LoopConstraint],
        corrected: Mapping[KeyframeId, Pose] | None = None,
    ) -> None:
        """Rebuild a stored map, before anything else is added. Its `corrected` poses save most of the work."""
        for keyframe in keyframes:
            self.add_keyframe(keyframe)
        for constraint in constraints:
            self.add_loop(constraint)
        network, loops, corrected = self._network, self._take_new(), corrected or {}
        self._screening.readmit(loops)
        for route in {route for loop in loops for route, _ in loop.ends}:  # The others are where odometry puts them.
            route.start_from(corrected)
        if loops and not (self._read_only and all(keyframe.id in corrected for keyframe in self.keyframes())):
            self._review()
        if self._read_only:
            network.fix()
            self._screening, self._movable = Screening(network), 0
        self.counts.clear()
        for loop in loops:
            loop.arrival = 0

    def add_keyframe(self, keyframe: KeyframePose) -> None:
        """Keyframes may come in any order, and more than once. Those without odometry have no place in the graph."""
        if not _has_odometry(keyframe) or self._route_with(keyframe.id):
            return
        if keyframe.id.route not in self._network.routes:
            self._network.routes[keyframe.id.route] = Route(self._network.model)
        route = self._network.routes[keyframe.id.route]
        route.insert(keyframe)
        self._movable += not route.fixed
        self._savings += INCOME
        self.counts["keyframes"] += 1

    def add_loop(self, constraint: LoopConstraint) -> None:
        """Hand in a loop, and with it its two keyframes. It takes effect in `optimise`."""
        ends = constraint.match, constraint.query
        if constraint.id in self._loops or constraint.id in self._retracted:
            return
        if constraint.kind is Kind.PLACE or not all(map(_has_odometry, ends)):
            self.counts["loops_unusable"] += 1
            return
        covariance = usable_covariance(constraint)
        for end in ends:
            self.add_keyframe(end)
        source, target = (self._network.routes[end.id.route] for end in ends)
        if not target.fixed:
            loop = self._loops[constraint.id] = Loop(constraint, source, target, covariance, self.counts["keyframes"])
            self._new.append(loop)
            self._savings += INCOME
            self.counts["loops"] += 1

    def retract(self, constraint_id: str, reason: str) -> list[Retraction]:
        """Take a loop back; the poses follow in `optimise`. Gives nothing for one that is unknown or gone already."""
        loop = self._loops.get(constraint_id)
        self._retracted.add(constraint_id)
        if loop is None or loop.target.fixed:
            return []
        if loop in self._new:
            self._new.remove(loop)
        self._screening.urgent |= loop.state is State.ACCEPTED
        loop.group.support -= 1
        loop.doubt = reason
        return self._retract([loop])

    def optimise(self) -> list[Retraction]:
        """Screen the new loops and update the poses. Gives the loops that have been given up."""
        for loop in self._take_new():
            self._screening.admit(loop)
        cost = len(self._network.loops) + KEYFRAME_COST * self._movable
        if self._screening.urgent or (self._screening.pending and self._savings >= cost):
            self._review()
        last_arrival = self.counts["keyframes"] - PATIENCE
        retractions = self._retract(
            [loop for loop in self._screening.held if loop.doubt and loop.arrival < last_arrival]
        )
        if self._forgets and self._movable > 2 * HISTORY:
            self._forget()
        return retractions

    def converge(self) -> list[Retraction]:
        """As `optimise`, but to the optimum of the whole graph whatever that costs."""
        retractions = self.optimise()
        if self._movable and (self._network.loops or self._screening.held):
            self._screening.urgent = True
            self._review()
            self._network.polish()
        return retractions

    def finish(self) -> list[Retraction]:
        """The input has ended: converge, and give up the loops that are still in doubt."""
        return self.converge() + self._retract([loop for loop in self._screening.held if loop.doubt])

    def correction(self, route: Name) -> Pose:
        """T_map_odom at the route's newest keyframe."""
        return self._network.routes[route].correction() if route in self._network.routes else IDENTITY.copy()

    def anchored(self, route: Name) -> bool:
        """Whether the route is in the map's frame. Until a loop joins it to that, it has a frame of its own."""
        routes = self._network.routes
        return route in routes and (routes[route].root.fixed or routes[route].root is next(iter(routes.values())))

    def pose(self, keyframe: KeyframeId) -> Pose | None:
        """T_map_body."""
        route = self._route_with(keyframe)
        return route.pose(keyframe.number).copy() if route else None

    def covariance(self, keyframe: KeyframeId) -> Array | None:
        """Of `pose`, in ROS order and on the right."""
        route = self._route_with(keyframe)
        return self._uncertainty.covariance(route, keyframe.number) if route else None

    def keyframes(self) -> list[KeyframePose]:
        return [keyframe for route in self._network.routes.values() for keyframe in route.keyframes]

    def poses(self) -> dict[KeyframeId, Pose]:
        """T_map_body of every keyframe. The arrays are the graph's own: do not write to them."""
        return dict(pair for route in self._network.routes.values() for pair in route.by_id())

    def trajectory(self, route: Name, stamps: Array, odometry: Array) -> Array:
        """T_map_body (N, 4, 4) for any of a route's frames, from their stamps and T_odom_body."""
        if route not in self._network.routes or not len(stamps):
            return odometry
        return self._network.routes[route].trajectory(stamps, odometry)

    def edges(self) -> list[Edge]:
        """Odometry, less its steady errors, and then the accepted loops from match to query."""
        edges = [edge for route in self._network.routes.values() for edge in route.edges()]
        return edges + [
            loop.edge() for loop in self._loops.values() if loop.state is State.ACCEPTED and loop.in_one_frame
        ]

    def _route_with(self, keyframe: KeyframeId) -> Route | None:
        route = self._network.routes.get(keyframe.route)
        return route if route and keyframe.number in route else None

    def _take_new(self) -> list[Loop]:
        loops, self._new = sorted(self._new, key=lambda loop: loop.constraint.query.stamp), []
        self._groups.add(loops, self._network.model)
        return loops

    def _review(self) -> None:
        self._screening.review()
        self._savings = 0
        self.counts["reviews"] += 1

    def _retract(self, loops: Sequence[Loop]) -> list[Retraction]:
        retractions = [Retraction(loop.constraint.id, loop.doubt) for loop in loops]
        self._screening.drop(loops)
        for retraction in retractions:
            logger.info("retracted the loop %s: %s", retraction.constraint_id, retraction.reason)
            del self._loops[retraction.constraint_id]
            self._retracted.add(retraction.constraint_id)
            self.counts["retracted"] += 1
        return retractions

    def _forget(self) -> None:
        """Drop the older half of the new keyframes, with their loops. Each robot's newest loop keeps it in the map."""
        routes = [route for route in self._network.routes.values() if not route.fixed]
        newest = {loop.constraint.query.id.robot: loop for loop in self._network.loops if loop.metric}
        keyframes = [keyframe for route in routes for keyframe in route.keyframes]
        kept = {keyframe.id for keyframe in keyframes[-HISTORY:]}
        kept |= {loop.constraint.query.id for loop in newest.values()}
        gone = {keyframe.id for keyframe in keyframes} - kept
        loops = [loop for loop in self._loops.values() if {loop.constraint.match.id, loop.constraint.query.id} & gone]
        self._screening.drop(loops)
        for loop in loops:
            del self._loops[loop.constraint.id]
        for route in routes:
            if indices := [index for index, keyframe in enumerate(route.keyframes) if keyframe.id in kept]:
                route.retain(indices)
            else:
                self._network.forget(route)
        self._groups.retain(self._loops.values())
        self._retracted.clear()
        self._movable = len(kept)
        self._review()


def _has_odometry(keyframe: KeyframePose) -> bool:
    return keyframe.T_odom_body is not None and bool(np.abs(keyframe.T_odom_body).max() < MAX_METRES)
