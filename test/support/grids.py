"""An occupancy grid against the simulator's exact surfaces."""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import between
from loop_closure_ros.occupancy.grid import FREE, OCCUPIED


class GridScore(NamedTuple):
    on_surface: float  # Share of the occupied cells that lie within two cells of one.
    occupied: int
    route_occupied: int
    route_free: float


def score_grid(occupancy, simulation, frames=None):
    """The map's frame is that of the first pose. The scene's panels are parallel to the axes."""
    route = simulation.truth[:frames]
    rows, columns = np.nonzero(occupancy.cells == OCCUPIED)
    centres = (np.column_stack([columns, rows]) + 0.5) * occupancy.resolution + occupancy.origin
    centres = centres @ route[0][:2, :2].T + route[0][:2, 3]
    distances = np.full(len(centres), np.inf)
    for panel in simulation.scenario.scene.panels:
        low, high = np.sort([panel.corner, np.sum([panel.corner, panel.across, panel.down], axis=0)], axis=0)
        if high[2] > 0.15 and low[2] < 1.5:
            distances = np.minimum(distances, np.hypot(*(centres - centres.clip(low[:2], high[:2])).T))

    spots = np.array([between(route[0], pose)[:2, 3] for pose in route])
    driven = np.linspace(spots[:-1], spots[1:], 40).reshape(-1, 2)
    cells = np.unique(np.floor((driven - occupancy.origin) / occupancy.resolution).astype(int), axis=0)
    cells = cells[((cells >= 0) & (cells < occupancy.cells.shape[::-1])).all(axis=1)]
    on_route = occupancy.cells[cells[:, 1], cells[:, 0]]
    on_surface = np.mean(distances <= 2 * occupancy.resolution)
    return GridScore(on_surface, len(centres), np.sum(on_route == OCCUPIED), np.mean(on_route == FREE))
