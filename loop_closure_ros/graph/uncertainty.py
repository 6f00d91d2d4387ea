"""The covariance of a corrected pose, relative to the origin of its frame."""

from bisect import bisect_right

import numpy as np

from loop_closure_ros.geometry.drift import MIN_SIGMA_METRES
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.graph.fit import Fit
from loop_closure_ros.graph.network import Network
from loop_closure_ros.graph.noise import BIAS_SIZE
from loop_closure_ros.graph.route import Route
from loop_closure_ros.graph.stacks import carried, levers, to_map_axes, transposed

SIZE = 6 + BIAS_SIZE  # A belief is the joint covariance of a pose, along the map's axes, and its route's bias.
UNCORRECTED_SIGMA = 0.02  # Metres and radians, for the axes that are left to the odometry.


class Uncertainty:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._newest: dict[Route, tuple[int, Array]] = {}  # So that following a robot costs one step a keyframe.
        self._revision = network.revision

    def covariance(self, route: Route, number: int) -> Array:
        """In ROS order, on the right."""
        if self._revision != self.network.revision:
            self._revision, self._newest = self.network.revision, {}
        fit, loop = self.network.local.get(route, (None, None))
        if fit and loop and number >= fit.numbers[route][0]:  # A local fit takes the map around it as exact.
            lever = levers(route.pose(number)[:3, 3] - loop.source.pose(loop.match)[:3, 3])
            inherited = carried(lever, self._in_fit(self.network.whole, loop.source, loop.match, remember=False))
            covariance = self._in_fit(fit, route, number, remember=True) + inherited
        else:
            covariance = self._in_fit(self.network.whole, route, number, remember=True)

        floors = np.full(6, UNCORRECTED_SIGMA)
        floors[self.network.model.axes] = MIN_SIGMA_METRES
        covariance = covariance + np.diag(floors**2)
        if not route.root.fixed:  # No loop reveals a wrong scale that the whole map shares.
            away = route.pose(number)[:3, 3] - route.root.pose(route.root.numbers[0])[:3, 3]
            covariance[:3, :3] += self.network.model.parameters.translation_drift**2 * np.outer(away, away)
        return carried(transposed(to_map_axes(route.pose(number))), covariance)

    def _in_fit(self, fit: Fit | None, route: Route, number: int, *, remember: bool) -> Array:
        if route.fixed:
            return np.zeros((6, 6))
        start, belief = _nearest_belief(fit, route, number)
        if remember and start <= self._newest.get(route, (-1,))[0] <= number:
            start, belief = self._newest[route]
        belief = _propagated(route, start, number, belief)
        if remember:
            self._newest[route] = number, belief
        return belief[:6, :6]


def _nearest_belief(fit: Fit | None, route: Route, number: int) -> tuple[int, Array]:
    """The number of the keyframe at or before `number` that the fit knows best, and the belief there."""
    belief = np.zeros((SIZE, SIZE))
    numbers = fit.numbers.get(route, []) if fit else []
    if fit is None or not numbers or number < numbers[0]:
        belief[6:, 6:] = route.bias_covariance
        return route.numbers[0], belief
    row, joint = fit.solution.covariance_with_bias(fit.first_rows[route] + bisect_right(numbers, number) - 1)
    free = np.append(route.model.axes, np.arange(6, SIZE))
    belief[np.ix_(free, free)] = joint
    return numbers[row - fit.first_rows[route]], belief


def _propagated(route: Route, start: int, end: int, belief: Array) -> Array:
    if start == end:
        return belief
    first, stop = route.index(start), route.index(end) + 1
    poses, steps = route.poses(first, stop), route.model.steps(route.keyframes[first:stop])
    to_end = levers(poses[-1, :3, 3] - poses[:, :3, 3])
    jacobians = to_end[:, :, route.model.axes] @ to_map_axes(poses)[:, route.model.axes]
    transition = np.eye(SIZE)
    transition[:6] = np.hstack([to_end[0], (jacobians @ steps.sensitivities).sum(axis=0)])
    belief = carried(transition, belief)
    belief[:6, :6] += carried(jacobians, steps.covariances)[1:].sum(axis=0)
    return belief
