"""Whether a loop that is not in the graph yet can be true."""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.graph.fit import Fit
from loop_closure_ros.graph.loop import Loop
from loop_closure_ros.graph.stacks import chi_squared

GATE = 40.0  # Chi-squared. Wider than any table gives, since covariances are only roughly right.
# The largest corrections: a share of the way that odometry covered, and radians.
LONE_DRIFT = (0.1, 0.3)
SUPPORTED_DRIFT = (0.3, 2.0)


class Opinion(NamedTuple):
    doubt: str  # Empty if the loop can be true.
    decisive: bool  # It would move the map by more than its own noise.


def judge(loop: Loop, fit: Fit, quorum: int) -> Opinion:
    """Compare a loop with a fit that watched it. A group of `quorum` loops overrules the noise model."""
    solution, (source, target) = fit.solution, fit.rows[loop]
    axes = solution.problem.axes
    (error,), (noise,) = fit.links([loop], [loop.measured()]).misfit(solution.poses, axes)
    if chi_squared(error, noise) < GATE:
        return Opinion("", decisive=False)

    metres, radians = np.linalg.norm(error[axes < 3]), np.linalg.norm(error[axes >= 3])
    misfit = f"it is {metres:.2f} m and {np.degrees(radians):.1f} degrees off" if loop.metric else "it is off"
    share, turn = SUPPORTED_DRIFT if loop.group.support > 1 or loop.proven else LONE_DRIFT
    way = solution.path_length(source, target)
    drift = np.diag(np.repeat([share * way, turn], 3)[axes] ** 2 / GATE)
    if np.isfinite(way) and chi_squared(error, noise + drift) > GATE:
        return Opinion(f"{misfit}, more than odometry can drift in {way:.1f} m", decisive=True)
    if loop.group.support < quorum and chi_squared(error, noise + solution.relative_covariance(source, target)) > GATE:
        return Opinion(f"{misfit}, against the odometry and the other loops", decisive=True)
    return Opinion("", decisive=True)
